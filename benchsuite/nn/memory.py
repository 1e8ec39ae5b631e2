"""What a recurrent network carries from step to step, for each env."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.saving.state import Stateful

Array = NDArray[Any]


def context_size(action_features: int, feed_last: bool) -> int:
    """A step's context is a flag that its episode starts and then, if they are fed, the last action and reward."""
    return 1 + (action_features + 1) * feed_last


class Memory(Stateful):
    """The network clears `state` itself where the context says that an episode starts."""

    def __init__(
        self, envs: int, state_size: int, context_size: int, action_features: Callable[[Array], Array]
    ) -> None:
        self.state, self.context = np.zeros((envs, state_size), np.float32), np.zeros((envs, context_size), np.float32)
        self._action_features = action_features
        self.restart(slice(None))

    def restart(self, envs: Any) -> None:
        self.context[envs], self.context[envs, 0] = 0, 1

    def context_after(self, actions: Array, rewards: Array) -> Array:
        """The context of the next step in the same episode. Rewards are squashed, since their scale is unknown."""
        context = np.zeros((len(rewards), self.context.shape[1]), np.float32)
        if context.shape[1] > 1:
            context[:, 1:-1] = self._action_features(actions)
            context[:, -1] = np.sign(rewards) * np.log1p(np.abs(rewards))
        return context

    def advance(self, actions: Array, rewards: Array, ended: Any) -> None:
        self.context[:] = self.context_after(actions, rewards)
        self.restart(ended)
