"""Play the same steps on new envs, to see what the state that one layer gathered in training changes."""

import copy
import zlib
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

from benchsuite.envs.masks import MaskReader
from benchsuite.envs.statistics import holdings_of
from benchsuite.envs.wrappers import Env, layers, meter_of
from benchsuite.learning.randomness import fixed_globals

FEWEST_STEPS = 20
MOST_STEPS = 2000  # of a thorough trial, which plays two episodes


class Trace(NamedTuple):
    beneath: list[Any]  # the observations that the layer got
    observations: list[Any]
    rewards: list[str]


def play(
    make_env: Callable[[], Env], depth: int, state: dict[str, Any] | None, thorough: bool, is_masked: bool = False
) -> Trace:
    """`depth` counts from the innermost layer."""
    trace = Trace([], [], [])
    with fixed_globals(), closing(make_env()) as env:
        layer, meter = layers(env)[::-1][depth], meter_of(env)
        holdings = holdings_of(layer, env)
        env.reset(seed=1)  # a state from mid-episode may count on there having been one
        if state:
            holdings.restore(state)
        if depth:
            _record_observations(layer.env, trace.beneath)
        actions = copy.deepcopy(env.action_space)
        actions.seed(0)
        masks = MaskReader(env) if is_masked else None
        observation, info = env.reset(seed=0)
        trace.observations.append(_digest(observation))
        episodes = 0
        for step in range(MOST_STEPS):
            if step >= FEWEST_STEPS and (episodes >= 2 or not thorough):
                break
            action = masks.made_legal(actions.sample(), observation, info) if masks else actions.sample()
            observation, reward, terminated, truncated, info = env.step(action)
            trace.observations.append(_digest(observation))
            trace.rewards.append(repr((meter.take() if meter else reward, terminated, truncated)))
            if terminated or truncated:
                episodes += 1
                observation, info = env.reset(seed=step + 2)
                trace.observations.append(_digest(observation))
    return trace


def _record_observations(env: Any, seen: list[Any]) -> None:
    def recording(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            result = method(*arguments, **options)
            seen.append(_digest(result[0]))
            return result

        return call

    env.reset, env.step = recording(env.reset), recording(env.step)


def _digest(observation: Any) -> Any:
    if isinstance(observation, dict | tuple):
        return [_digest(part) for part in (observation.values() if isinstance(observation, dict) else observation)]
    return zlib.crc32(observation.tobytes()) if hasattr(observation, "tobytes") else repr(observation)
