"""Action masks: where envs publish them, and what makes one valid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from benchsuite.envs.spaces import Space
from benchsuite.envs.wrappers import Env, all_layers
from benchsuite.errors import BadInput

KEY = "action_mask"  # of a Dict observation, or of `info`
METHOD = "action_masks"
Mask = NDArray[np.bool_]


class MaskLayout:
    """A flat mask has a flag for each option of each choice. A Discrete action is one choice."""

    def __init__(self, space: Space) -> None:
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            raise BadInput(f"action_masks needs Discrete or MultiDiscrete actions, not {space}.")
        self.space = space
        self.sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(int)
        self.size = int(self.sizes.sum())
        self._firsts = np.cumsum(self.sizes) - self.sizes

    def flatten(self, mask: Any, is_terminal: bool = False) -> Mask:
        """Nothing is chosen at a terminal observation, so there a missing or empty mask stands for a full one."""
        if mask is None and is_terminal:
            return np.ones(self.size, bool)
        if mask is None:
            raise BadInput(
                f"action_masks is on, but the env gave no mask. Every reset and step must publish one: as the key "
                f"{KEY!r} of a Dict observation, by a method {METHOD}(), or as info[{KEY!r}]."
            )
        flags = _numbers(mask)
        if flags.size != self.size:
            raise BadInput(f"An action mask for {self.space} needs {self.size} flags, but this has {flags.size}.")
        if self.has_a_part_per_choice(mask) and [np.size(part) for part in mask] != self.sizes.tolist():
            raise BadInput(f"The parts of an action mask for {self.space} need {self.sizes.tolist()} flags, in order.")
        legal: Mask = flags == 1
        if not (legal | (flags == 0)).all():
            raise BadInput(f"An action mask holds 1 or True for legal actions and 0 or False for others, not {flags}.")
        if np.logical_or.reduceat(legal, self._firsts).all():
            return legal
        if is_terminal:
            return np.ones(self.size, bool)
        raise BadInput(
            f"The action mask {legal.astype(int)} leaves no legal action in {self.space}. Only an observation at "
            "which the episode has terminated may have such a mask."
        )

    def has_a_part_per_choice(self, mask: Any) -> bool:
        """Whether it is a tuple, as Gymnasium's masks for MultiDiscrete are."""
        return isinstance(self.space, spaces.MultiDiscrete) and isinstance(mask, tuple) and len(mask) == len(self.sizes)

    def allows(self, mask: NDArray[Any], action: Any) -> bool:
        """For a flat mask, and an action of the env's."""
        return bool(mask[self._firsts + np.ravel(action - self.space.start)].all())

    def made_legal(self, mask: Mask, action: Any) -> Any:
        """The action, with each illegal choice moved on to the next legal one."""
        choices = np.ravel(action - self.space.start).astype(int)
        for _ in range(self.sizes.max()):
            choices = np.where(mask[self._firsts + choices], choices, (choices + 1) % self.sizes)
        legal = choices.reshape(np.shape(action)) + self.space.start
        return int(legal) if isinstance(self.space, spaces.Discrete) else legal.astype(self.space.dtype)


def _numbers(mask: Any) -> NDArray[Any]:
    """Gymnasium's masks for MultiDiscrete are tuples, with an array for each choice."""
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_numbers(part) for part in mask])
    return np.ravel(mask)


def is_in_observations(space: Space) -> bool:
    return isinstance(space, spaces.Dict) and KEY in space.spaces


class MaskReader:
    """Of one env. The observation comes first, then the outermost method, then `info`."""

    def __init__(self, env: Env) -> None:
        self.layout = MaskLayout(env.action_space)
        self._is_in_observations = is_in_observations(env.observation_space)
        self._owner = next((layer for layer in all_layers(env) if callable(getattr(layer, METHOD, None))), None)

    def __call__(self, observation: Any, info: Mapping[str, Any], is_terminal: bool = False) -> Mask:
        if self._is_in_observations:
            mask = observation[KEY]
        elif self._owner is not None:
            mask = None if is_terminal else getattr(self._owner, METHOD)()  # a finished game may not answer
        else:
            mask = info.get(KEY)
        return self.layout.flatten(mask, is_terminal)

    def made_legal(self, action: Any, observation: Any, info: Mapping[str, Any]) -> Any:
        return self.layout.made_legal(self(observation, info), action)
