"""A NormalizeObservation that is the last wrapper to change observations, so that a model can take it over."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from numpy.typing import NDArray

from benchsuite.envs.wrappers import Env, ReplacedLimit, RewardMeter, layers
from benchsuite.envs.wrapping import Wrapped

# Those whose `reset` and `step` pass observations on as they are.
TRANSPARENT = (
    gymnasium.Wrapper,
    gymnasium.ActionWrapper,
    gymnasium.RewardWrapper,
    wrappers.NormalizeReward,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
    ReplacedLimit,
    RewardMeter,
    Wrapped,
)


@dataclass(frozen=True)
class OuterNormalization:
    mean: NDArray[Any]
    deviation: NDArray[Any]


def outer_normalization(env: Env) -> OuterNormalization | None:
    outermost = next(layer for layer in layers(env) if not _is_transparent(layer))
    if type(outermost) is not wrappers.NormalizeObservation:
        return None
    moments = outermost.obs_rms
    return OuterNormalization(moments.mean.copy(), np.sqrt(moments.var + outermost.epsilon))


def _is_transparent(layer: Any) -> bool:
    methods = ("reset", "step")
    return all(any(getattr(type(layer), name) is getattr(kind, name) for kind in TRANSPARENT) for name in methods)
