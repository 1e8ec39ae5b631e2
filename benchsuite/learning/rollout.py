"""The steps that one rank's envs took since the last update."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.envs.vector import Transition


class Rollout:
    """Preallocated arrays of shape (steps, envs, ...)."""

    def __init__(self, steps: int, example: NDArray[Any], action_size: int) -> None:
        """`example` is like the observations of one step."""
        envs = len(example)
        self.observations, self.reached = np.zeros((2, steps, *example.shape), example.dtype)
        self.actions = np.zeros((steps, envs, action_size), np.float32)
        self.rewards = np.zeros((steps, envs))
        self.terminated, self.ended = np.zeros((2, steps, envs), bool)
        self.length = 0

    def add(self, observations: NDArray[Any], actions: NDArray[Any], transition: Transition) -> bool:
        """Store a step. Returns whether the rollout is now full; the next step then starts it anew."""
        step = self.length
        self.observations[step], self.actions[step] = observations, actions
        self.rewards[step], self.terminated[step], self.ended[step], self.reached[step], *_ = transition
        self.length = (step + 1) % len(self.rewards)
        return self.length == 0

    def open_ends(self) -> NDArray[np.bool_]:
        """The steps whose next value is not that of the next row: truncations, and the last step."""
        ends = self.ended & ~self.terminated
        ends[-1] = True
        return ends
