"""Atari with the standard preprocessing.

Rewards stay raw and episodes are whole games; `clip_rewards` acts only on learning.
"""

from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit

LONGEST_GAME = 27_000  # steps: 30 minutes of play


def make_atari(spec: EnvSpec, kwargs: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    """Up to 30 no-ops at the start, 4 frames a step with the last two pooled, 84 x 84 grey pixels, and 4 of those
    stacked.
    """
    game = gymnasium.make(spec, disable_env_checker=True, **{**kwargs, "frameskip": 1})
    return TimeLimit(FrameStackObservation(AtariPreprocessing(game), 4), LONGEST_GAME)
