"""Whether a dataset's steps mean what the env's do. Equal spaces don't show that."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise, starmap
from typing import Any

import gymnasium
import numpy as np

from benchsuite.datasets.recording import Origin
from benchsuite.datasets.source import DatasetSource
from benchsuite.datasets.store import Dataset, open_dataset
from benchsuite.envs.making import make_evaluation_simulator
from benchsuite.envs.simulator import Simulator
from benchsuite.envs.source import EnvSource
from benchsuite.envs.statistics import moments_of
from benchsuite.envs.wrappers import LEARNING_AIDS, Env, layers, may_change_rewards, meter_of
from benchsuite.errors import BadInput

REPLAYED_STEPS = 20  # few, since physics can drift apart between machines
SAMPLED_STEPS = 1000
TOLERANCE = 1e-3


def fitting_dataset(source: DatasetSource, env: EnvSource, settings: Any) -> tuple[Dataset, list[str]]:
    """With the doubts about it. One that is known not to fit is refused."""
    with closing(make_evaluation_simulator(env, 1, settings.env_kwargs, settings)) as simulator:
        made = simulator.envs[0]
        if moments_of(made):
            raise BadInput(
                "NormalizeObservation would change the env's observations, but not the dataset's. "
                "Use normalize_observations=True in its place, which changes both."
            )
        dataset = open_dataset(source, simulator.observations, simulator.actions)
        doubts = []
        parts = starmap(range, pairwise([*dataset.origins, len(dataset)]))
        for path, steps, origin in zip(source.paths, parts, dataset.origins.values()):
            for problem in _differences_in_wrappers(origin, made, settings.uses_rewards):
                raise BadInput(f"The dataset {path} can't be used: {problem}.")
            if doubt := next(_doubts(dataset, steps, origin, simulator, settings.uses_rewards), None):
                doubts.append(f"The dataset {path.name} {doubt}.")
        return dataset, doubts


def wrappers_in_trajectories(env: Env) -> list[str]:
    """Those whose whole effect playback records. It records the task's rewards, from beneath the meter."""
    unseen = [layer for layer in _above_meter(env) if _changes(type(layer)) == "rewards" or may_change_rewards(layer)]
    return [type(layer).__name__ for layer in layers(env)[:-1] if layer not in unseen]


def _above_meter(env: Env) -> list[Any]:
    meter = meter_of(env)
    return layers(env)[: layers(env).index(meter)] if meter else []


def _changes(kind: Any) -> str | None:
    """What a wrapper's class shows it to change."""
    bases = getattr(kind, "__mro__", ())
    if gymnasium.ObservationWrapper in bases or kind is gymnasium.wrappers.FrameStackObservation:
        return "observations"
    if gymnasium.ActionWrapper in bases:
        return "actions"
    is_aid = any(base.__name__ in LEARNING_AIDS for base in bases)
    return "rewards" if is_aid or gymnasium.RewardWrapper in bases else None


def _changing_wrappers(env: Env, uses_rewards: bool) -> list[type]:
    kinds = (type(layer) for layer in layers(env)[:-1])
    return [kind for kind in kinds if _changes(kind) and (uses_rewards or _changes(kind) != "rewards")]


def _differences_in_wrappers(origin: Origin, env: Env, uses_rewards: bool) -> Iterator[str]:
    if origin.wrappers is None:
        return
    theirs = Counter(origin.wrappers)
    ours = Counter(type(layer).__name__ for layer in layers(env))
    for kind in _changing_wrappers(env, uses_rewards):
        if kind.__name__ in ours - theirs:
            what = _changes(kind)
            advice = ". Use scale_rewards or clip_rewards, which change both" if what == "rewards" else ""
            yield f"{kind.__name__} changes the env's {what}, but the dataset's were recorded without it{advice}"
    for name in theirs - ours:
        what = _changes(getattr(gymnasium.wrappers, name, None))
        if what and (uses_rewards or what != "rewards"):
            yield f"its {what} were recorded through {name}, which this env lacks"


def _doubts(dataset: Dataset, steps: range, origin: Origin, simulator: Simulator, uses_rewards: bool) -> Iterator[str]:
    """About these steps, which came from one path. The weightiest is first."""
    env, layout = simulator.envs[0], simulator.observations
    if origin.seed is not None:
        if differing := _first_difference(dataset, steps.start, origin.seed, simulator, uses_rewards):
            made_on = f" It was recorded on {origin.env}." if origin.env else ""
            yield (
                f"may be of another task: from the same seed and actions, this env gives other {differing}.{made_on} "
                "Unless the env is not repeatable, look for other env_kwargs, wrappers or versions"
            )
    elif origin.wrappers is None:
        bounds: Any = gymnasium.spaces.flatten_space(layout.space)
        rows = dataset.rows[steps.start : steps.stop : len(steps) // SAMPLED_STEPS + 1]
        sample = dataset.frames[rows, : layout.own_size]
        if (sample < bounds.low - TOLERANCE).any() or (sample > bounds.high + TOLERANCE).any():
            yield f"has observations outside {layout.space}, so it may be of another env, or normalised"
        for kind in _changing_wrappers(env, uses_rewards):
            yield f"does not say how it was recorded. It is taken to show what {kind.__name__} does already"
    for layer in _above_meter(env) if uses_rewards else ():
        if may_change_rewards(layer) and type(layer).__name__ not in (origin.wrappers or ()):
            yield f"may leave out what {type(layer).__name__} does to rewards, if it does anything"


def _first_difference(dataset: Dataset, first: int, seed: int, simulator: Simulator, uses_rewards: bool) -> str | None:
    """Play the start of an episode again."""
    if not _are_close(simulator.reset([0], [seed])[0], dataset.frames[dataset.rows[first]]):
        return "observations"
    for step in range(first, first + REPLAYED_STEPS):
        action = simulator.actions.to_env(dataset.actions[step : step + 1])
        (reached,), (reward,), (terminated,), (truncated,) = simulator.step([0], action)
        if not _are_close(reached, dataset.frames[dataset.rows[step] + 1]):
            return "observations"
        if uses_rewards and not _are_close(reward, dataset.rewards[step]):
            return "rewards"
        if terminated != dataset.terminated[step]:
            return "terminations"
        if dataset.ended[step] or truncated:
            break
    return None


def _are_close(first: Any, second: Any) -> bool:
    return bool(np.allclose(np.asarray(first, float), np.asarray(second, float), TOLERANCE, TOLERANCE))
