"""What wrappers learn about observations in training. A policy needs it wherever it acts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation

from benchsuite.envs.wrappers import Env, RewardMeter, layers
from benchsuite.errors import BadInput
from benchsuite.saving.holdings import Holdings

Statistics = dict[str, dict[str, Any]]
"""By wrapper: the moments of a NormalizeObservation, or the captured attributes of another."""

STRUCTURE = ("env", "spec", "_cached_spec", "_saved_kwargs")  # attributes that say how an env is built


def named_wrappers(env: Env) -> dict[str, Any]:
    """By class and count, since evaluation may add or drop wrappers."""
    named = {}
    for layer in layers(env)[:-1]:
        name = type(layer).__name__
        while name in named:
            name += "'"
        if not isinstance(layer, RewardMeter):
            named[name] = layer
    return named


def holdings_of(layer: Any, env: Env) -> Holdings:
    return Holdings(layer, STRUCTURE, {f"layer {depth}": other for depth, other in enumerate(layers(env)[::-1])})


def moments_of(env: Env) -> Statistics:
    return {
        name: {"mean": layer.obs_rms.mean.copy(), "var": layer.obs_rms.var.copy(), "count": layer.obs_rms.count}
        for name, layer in named_wrappers(env).items()
        if isinstance(layer, NormalizeObservation)
    }


def pooled(parts: Sequence[Statistics]) -> Statistics:
    """The moments of all that several envs have seen."""
    statistics = {}
    for name, first in parts[0].items():
        counts, means, variances = (np.array([part[name][key] for part in parts]) for key in ("count", "mean", "var"))
        mean = np.average(means, 0, counts)
        variance = np.average(variances + (means - mean) ** 2, 0, counts)
        dtype = first["mean"].dtype
        statistics[name] = {"mean": np.array(mean, dtype), "var": np.array(variance, dtype), "count": counts.mean()}
    return statistics


def install(statistics: Mapping[str, Any], env: Env, frozen: bool = True, is_new: bool = True) -> None:
    """Give an env's wrappers what the training envs' learned.

    A new env may have been given other arguments on purpose. What those set in a wrapper of the user's then stays.
    """
    wrappers = named_wrappers(env)
    for name, wrapper in wrappers.items():
        if isinstance(wrapper, NormalizeObservation) and wrapper.update_running_mean and name not in statistics:
            raise BadInput(f"The policy has no statistics for this env's {name}, so it would get other observations.")
    for name, saved in statistics.items():
        wrapper = wrappers.get(name)
        if isinstance(wrapper, NormalizeObservation):
            moments = wrapper.obs_rms
            moments.mean, moments.var, moments.count = saved["mean"].copy(), saved["var"].copy(), float(saved["count"])
            wrapper.update_running_mean = wrapper.update_running_mean and not frozen
        elif wrapper is not None:
            holdings = holdings_of(wrapper, env)
            _install_attributes(_less_arguments(saved, holdings) if is_new else saved, holdings, frozen)
        elif "mean" in saved or not is_new:
            raise BadInput(f"The policy learned on observations from the wrapper {name}, which this env lacks.")


def _less_arguments(saved: dict[str, Any], holdings: Holdings) -> dict[str, Any]:
    """Without the numbers that began with another value here than in training."""
    own = vars(holdings.owner)
    given = {name for name, initial in saved["initial"].items() if own.get(name, initial) != initial}
    return saved | {"attributes": {name: item for name, item in saved["attributes"].items() if name not in given}}


def _install_attributes(saved: dict[str, Any], holdings: Holdings, frozen: bool) -> None:
    """A wrapper of the user's has no switch to stop its learning, so it is set back before each episode."""
    lost, _ = holdings.restore(saved)
    if lost:
        raise BadInput(f"The policy needs {lost[0]}, which could not be saved.")
    if frozen:
        reset = holdings.owner.reset

        def set_back_and_reset(**options: Any) -> Any:
            holdings.restore(saved)
            return reset(**options)

        holdings.owner.reset = set_back_and_reset
