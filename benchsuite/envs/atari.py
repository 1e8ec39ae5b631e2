"""Atari with the standard preprocessing.

Rewards stay raw and episodes are whole games; `clip_rewards` acts only on learning.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit, TransformObservation

from benchsuite.errors import BadInput

LONGEST_GAME = 108_000  # frames: 30 minutes of play
FRAMES_PER_STEP = 4


def is_preprocessed(spec: EnvSpec) -> bool:
    return any(wrapper.name == "AtariPreprocessing" for wrapper in spec.additional_wrappers)


def frames_per_step(spec: EnvSpec, kwargs: Mapping[str, Any]) -> Any:
    """An id that skips no frames, or a random number, leaves the skipping to the preprocessing."""
    own = spec.kwargs.get("frameskip")
    return kwargs.get("frameskip", own if type(own) is int and own > 1 else FRAMES_PER_STEP)


def make_atari(spec: EnvSpec, kwargs: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    """Pixels get no-ops at the start, pooling, 84 x 84 grey frames and a stack of 4. Memory is scaled to 0 to 1."""
    frames = frames_per_step(spec, kwargs)
    if type(frames) is not int or frames < 1:
        raise BadInput(f"env_kwargs.frameskip must be a whole number of frames per step, not {frames!r}.")
    longest = LONGEST_GAME
    if spec.max_episode_steps:  # of the id's own steps
        own_skip = spec.kwargs.get("frameskip")
        longest = min(longest, spec.max_episode_steps * (own_skip if type(own_skip) is int else FRAMES_PER_STEP))
        spec = replace(spec, max_episode_steps=None)
    env: gymnasium.Env[Any, Any]
    if {**spec.kwargs, **kwargs}.get("obs_type") == "ram":
        game = gymnasium.make(spec, disable_env_checker=True, **{**kwargs, "frameskip": frames})
        env = TransformObservation(game, _as_fractions, Box(0, 1, game.observation_space.shape))
    else:
        # The preprocessing reads the two screens that it needs from the console, and drops the game's observations.
        # So those are the cheapest kind, and the space only tells the screen's size.
        game = gymnasium.make(spec, disable_env_checker=True, **{**kwargs, "frameskip": 1, "obs_type": "ram"})
        game.observation_space = Box(0, 255, game.get_wrapper_attr("ale").getScreenDims(), np.uint8)
        env = FrameStackObservation(AtariPreprocessing(game, frame_skip=frames), 4)
    return TimeLimit(env, max(1, longest // frames))


def _as_fractions(memory: Any) -> Any:
    return memory / np.float32(255)
