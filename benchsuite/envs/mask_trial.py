"""Check that an action which the agent's mask allows is still legal once the wrappers have passed it on."""

import copy
from itertools import pairwise
from typing import Any

from gymnasium import spaces

from benchsuite.envs.masks import METHOD, MaskReader
from benchsuite.envs.wrappers import Env, layers
from benchsuite.errors import BadInput

TRIAL_STEPS = 100


def try_masks_beneath_wrappers(env: Env) -> None:
    """It leaves the env watched, so give it one that is then closed."""
    if len(layers(env)) == 1:
        return
    for wrapper, layer in pairwise(layers(env)):
        if callable(getattr(wrapper, METHOD, None)):
            break  # this wrapper says itself what is legal
        if isinstance(layer.action_space, spaces.Discrete | spaces.MultiDiscrete):
            _Guard(layer, type(wrapper).__name__)
    masks = MaskReader(env)
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    observation, info = env.reset(seed=0)
    for step in range(1, TRIAL_STEPS + 1):
        action = masks.made_legal(actions.sample(), observation, info)
        observation, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            observation, info = env.reset(seed=step)


class _Guard:
    """Takes over a layer's `reset` and `step`, and refuses an action that the layer's own mask forbids."""

    def __init__(self, layer: Any, wrapper_name: str) -> None:
        self._wrapper_name = wrapper_name
        self._reader = MaskReader(layer)
        self._latest: tuple[Any, Any, bool] | None = None  # the observation, its info, and whether it is terminal
        self._reset = layer.reset
        self._step = layer.step
        layer.reset = self.reset
        layer.step = self.step

    def reset(self, *arguments: Any, **options: Any) -> Any:
        observation, info = self._reset(*arguments, **options)
        self._latest = observation, info, False
        return observation, info

    def step(self, action: Any, *arguments: Any, **options: Any) -> Any:
        if not self._allows(action):
            raise BadInput(
                f"{self._wrapper_name} passed on the action {action}, which the mask beneath it forbids. A wrapper "
                f"that changes, repeats or delays actions must keep them legal, or publish the mask of its own "
                f"actions by a method {METHOD}()."
            )
        observation, reward, terminated, truncated, info = self._step(action, *arguments, **options)
        self._latest = observation, info, terminated
        return observation, reward, terminated, truncated, info

    def _allows(self, action: Any) -> bool:
        """The mask is read this late since a wrapper may change the game between steps, as for an opponent's move."""
        try:
            return self._latest is None or self._reader.layout.allows(self._reader(*self._latest), action)
        except BadInput:  # a wrapper further out makes or mends the mask
            return True
