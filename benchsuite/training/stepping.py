"""An epoch's env steps and updates."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

from benchsuite.algorithms.base import Algorithm
from benchsuite.algorithms.off_policy import OffPolicy
from benchsuite.algorithms.on_policy import OnPolicy
from benchsuite.envs.vector import VectorEnv
from benchsuite.scheduling import report

Times = dict[str, float]


def stepper(algorithm: Algorithm, envs: VectorEnv) -> Callable[[], Times]:
    """Each call takes an epoch's steps, and returns the seconds that its parts took."""
    if isinstance(algorithm, OnPolicy) and (collect := algorithm.collector(envs)):
        return partial(_by_rollouts, algorithm, collect)
    if isinstance(algorithm, OffPolicy) and algorithm.settings.is_offline:
        return partial(_by_updates, algorithm)
    return partial(_by_steps, algorithm, envs)


def _by_updates(algorithm: OffPolicy) -> Times:
    began = perf_counter()
    for _ in range(algorithm.settings.epoch_steps):
        algorithm.step_offline()
        report()
    return {"time/act": 0.0, "time/env": 0.0, "time/update": perf_counter() - began}


def _by_steps(algorithm: Algorithm, envs: VectorEnv) -> Times:
    acting = stepping = learning = 0.0
    learnt = perf_counter()
    for _ in range(algorithm.settings.epoch_steps // algorithm.settings.num_envs):
        observations = envs.observations
        actions = algorithm.act(observations)
        acted = perf_counter()
        transition = envs.step(actions)
        stepped = perf_counter()
        algorithm.observe(observations, actions, transition)
        acting += acted - learnt
        learnt = perf_counter()
        stepping += stepped - acted
        learning += learnt - stepped
        report()
    return {"time/act": acting, "time/env": stepping, "time/update": learning}


def _by_rollouts(algorithm: OnPolicy, collect: Callable[[], None]) -> Times:
    """Acting is a part of the program that steps the envs, and counts as their time."""
    stepping = learning = 0.0
    for _ in range(algorithm.settings.epoch_steps // algorithm.settings.update_steps):
        began = perf_counter()
        collect()
        stepped = perf_counter()
        algorithm.end_rollout()
        stepping += stepped - began
        learning += perf_counter() - stepped
        report()
    return {"time/act": 0.0, "time/env": stepping, "time/update": learning}
