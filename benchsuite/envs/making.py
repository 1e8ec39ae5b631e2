"""Choose and build the simulator for an env."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

from benchsuite.envs.fast import fast_simulator
from benchsuite.envs.masked_simulator import MaskedSimulator
from benchsuite.envs.native.batched import NativeSimulator, choose_stepping
from benchsuite.envs.native.single import OneOfVector
from benchsuite.envs.simulator import GymnasiumSimulator, Simulator
from benchsuite.envs.source import EnvSource
from benchsuite.envs.teams.env import TeamEnv, TeamSimulator
from benchsuite.envs.vector import VectorEnv
from benchsuite.envs.wrappers import Env
from benchsuite.envs.wrapping import play_whole_episodes


def make_simulator(
    source: EnvSource, count: int, kwargs: Mapping[str, Any], time_limit: int | None = None, fast: bool = True
) -> Simulator:
    """For training."""
    make = partial(source.make, kwargs, time_limit)
    first, limit = make()
    if source.is_masked or not isinstance(first, OneOfVector):
        return _of_separate_envs(source, _filled(first, make, count), limit, fast)
    stepping = choose_stepping(first, limit)
    simulator: Simulator
    if stepping.is_batched:
        simulator = NativeSimulator(first, count, limit, stepping.seeds_episodes)
    else:
        simulator = GymnasiumSimulator(_filled(first, make, count), limit)
    simulator.doubts = stepping.doubts
    return simulator


def make_evaluation_simulator(source: EnvSource, count: int, kwargs: Mapping[str, Any], settings: Any) -> Simulator:
    """Its envs step apart, each episode has its own seed, and episodes end where the task's do."""
    make = partial(source.make, kwargs, settings.max_episode_steps)
    first, limit = make()
    envs = _filled(first, make, count)
    for env in envs:
        play_whole_episodes(env, limit or settings.eval_step_limit)
    return _of_separate_envs(source, envs, limit, settings.fast_envs)


def _filled(first: Env, make: Callable[[], tuple[Env, int | None]], count: int) -> list[Env]:
    return [first, *(make()[0] for _ in range(count - 1))]


def _of_separate_envs(source: EnvSource, envs: list[Env], limit: int | None, fast: bool) -> Simulator:
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise ValueError(f"{source.name} returned the same env twice. It must make a new one at each call.")
    may_be_fast = fast and source.is_stock and getattr(envs[0].unwrapped, "render_mode", None) is None
    if isinstance(envs[0], TeamEnv):
        simulator = TeamSimulator(envs, limit)
        if may_be_fast and not source.is_masked:
            from benchsuite.envs.teams.mpe import step_directly  # it needs an extra

            step_directly(simulator)
        return simulator
    if source.is_masked:
        return MaskedSimulator(envs, limit)
    return (may_be_fast and fast_simulator(source.entry_point, envs, limit)) or GymnasiumSimulator(envs, limit)


def vectorize(
    simulator: Simulator,
    seed: int,
    first_env: int = 0,
    num_envs: int | None = None,
    info_names: Sequence[str] = (),
    hold_state: bool = False,
    episodes_per_seed: int = 1,
) -> VectorEnv:
    """The fastest `VectorEnv` for this simulator."""
    kind = resolve_name(simulator.vector_env) if simulator.vector_env and not hold_state else VectorEnv
    envs: VectorEnv = kind(simulator, seed, first_env, num_envs, info_names, hold_state, episodes_per_seed)
    return envs
