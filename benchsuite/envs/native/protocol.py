"""Make a user's vector env, and read its steps in the same way in every autoreset mode."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space, iterate

from benchsuite.annotations import signature
from benchsuite.envs.native.contents import examine_contents
from benchsuite.envs.wrappers import all_layers, is_a
from benchsuite.errors import BadInput


def is_vector(env: Any) -> bool:
    return hasattr(env, "single_action_space")


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    with suppress(TypeError, ValueError):  # functions in C may have no signature
        return signature(function).parameters
    return {}


def call_for_one(function: Callable[..., Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a function that may make an env or a vector env. Only the latter can't do without `num_envs`."""
    parameters = parameters_of(function)
    required = {name for name, item in parameters.items() if item.default is item.empty} - kwargs.keys()
    ours = {"num_envs": 1, "seed": 0} if "num_envs" in parameters else {}
    return function(**kwargs, **{name: value for name, value in ours.items() if name in required})


class VectorMaker:
    """The user's function, with what a first vector env from it has shown."""

    def __init__(self, function: Callable[..., Any], kwargs: Mapping[str, Any], first: Any) -> None:
        self.function, self.kwargs = function, kwargs
        core = all_layers(first)[-1]
        self.is_pool = is_a(core, {"EnvPoolMixin"})
        self._holds_plain_envs = isinstance(core, SyncVectorEnv | AsyncVectorEnv)
        self.mode = _autoreset_mode(first)
        parameters = parameters_of(function)
        takes_any = any(item.kind is item.VAR_KEYWORD for item in parameters.values())
        self.takes_seed = "seed" in parameters or (self.is_pool and takes_any)
        if "num_envs" not in parameters and not takes_any:
            raise BadInput("A function that makes a vector env must take num_envs, and make that many.")
        if self.is_pool and not self.takes_seed:
            raise BadInput("EnvPool is seeded only as it is made. Let your function take seed, and pass it on.")
        if given := kwargs.keys() & {"num_envs", "seed"}:
            raise BadInput(f"Each run gives a vector env its {min(given)}. Leave it out of env_kwargs.")
        self.doubts = examine_contents(first, self.mode)

    def fitted(self, seed: int) -> int:
        """Vector envs in C++, such as EnvPool's and Atari's, take only 31 bits."""
        return seed if self._holds_plain_envs else seed // 2

    def make(self, seeds: Sequence[int]) -> Any:
        """With an env per seed. EnvPool takes a seed for each."""
        fitted = [self.fitted(seed) for seed in seeds]
        arguments: dict[str, Any] = {"num_envs": len(seeds)}
        if self.takes_seed:
            arguments["seed"] = fitted if self.is_pool else fitted[0]
        vector = self.function(**self.kwargs, **arguments)
        if vector.num_envs != len(seeds):
            raise BadInput(f"The function was given num_envs={len(seeds)}, but it made {vector.num_envs} envs.")
        if self.is_pool:
            _check_pool(all_layers(vector)[-1], fitted)
        return vector

    def start(self, vector: Any, seeds: Sequence[int]) -> tuple[Any, Any, dict[str, Any]]:
        """Seed all envs and reset them. Returns the vector env, which may be a new one, with observations and info."""
        if self.takes_seed:
            vector.close()
            vector = self.make(seeds)
        observations, info = vector.reset() if self.is_pool else vector.reset(seed=self.fitted(seeds[0]))
        return vector, observations, info


def _autoreset_mode(vector: Any) -> AutoresetMode:
    """Some classes share their metadata between instances, so an attribute counts for more."""
    mode = getattr(all_layers(vector)[-1], "autoreset_mode", None) or vector.metadata.get("autoreset_mode")
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise BadInput(
            "The vector env does not say when it resets, so its final observations can't be told from first ones. "
            'Set metadata["autoreset_mode"] to a gymnasium.vector.AutoresetMode.'
        ) from None


def _check_pool(pool: Any, seeds: list[int]) -> None:
    if list(pool.config.get("env_seed", ())) != seeds:
        raise BadInput("The function must pass seed on to EnvPool as it is, or runs would share their episodes.")
    if pool.is_async or pool.config["max_num_players"] > 1:
        raise BadInput("EnvPool must step all its envs together, with one player each. Leave batch_size out.")


def split_observations(vector: Any, batch: Any) -> list[Any]:
    if isinstance(batch, dict | tuple):
        return list(iterate(batch_space(vector.single_observation_space, vector.num_envs), batch))
    return list(np.array(batch))  # a copy, since some envs write into the same array at every step


def final_observation(vector: Any, info: Mapping[str, Any], index: int) -> Any:
    """Of an env that has reset within the step."""
    if "final_obs" not in info:
        raise BadInput(
            'The vector env resets within a step, but gave no info["final_obs"], from which a value is bootstrapped.'
        )
    return split_observations(vector, info["final_obs"])[index]


def info_of(info: Mapping[str, Any], index: int) -> dict[str, Any]:
    """One env's part of a vector env's info. If it has reset within the step, that is the info from before."""
    own = {}
    for name, values in info.items():
        mask = info.get(f"_{name}")
        is_mask = name.startswith("_") and name[1:] in info
        if is_mask or name == "final_obs" or (mask is not None and not mask[index]):
            continue
        if isinstance(values, Mapping):
            own[name] = info_of(values, index)
        elif isinstance(values, list | tuple) or np.ndim(values):
            own[name] = values[index]
        else:
            own[name] = values
    final = own.pop("final_info", None)
    return own if final is None else dict(final)
