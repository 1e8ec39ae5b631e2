"""Acting with other weights in each env."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import Live, Step, live
from benchsuite.compile.gpu.cuda import download
from benchsuite.learning.context import Context
from benchsuite.nn.policy import Policy


class Members(Live):
    """The policy's own networks take on each env's weights in turn, so they may be of any kind, a user's too."""

    def __init__(self, context: Context, policy: Policy, parameters: list[Tensor], weights: NDArray[Any]) -> None:
        """`weights` has a row of flat `parameters` for each env, and is read afresh at each step."""
        self._policy = policy
        self._parameters = parameters
        self._weights = weights
        self._device = context.setup.settings.device
        self._center = torch.zeros(weights.shape[1], device=self._device)
        self._observations = policy.observations.zeros(len(weights))
        self._actions = torch.zeros(len(weights), policy.actions.size, device=self._device)
        self._env = np.zeros(1, np.int64)
        self._set_aside = Step("setting the weights aside", self._copy_center, context.compiler)
        self._act = Step("the population", self._act_in_next_env, context.compiler)
        self._put_back = Step("putting the weights back", self._take_center, context.compiler)

    def center(self) -> NDArray[np.float32]:
        """The policy's own weights, flat. The next call overwrites them."""
        self._set_aside()
        return download(self._center)

    def decide(self, observations: NDArray[Any]) -> NDArray[np.float32]:
        """The most likely action of each env's member. The next call overwrites them."""
        self._observations[...] = observations
        self._env[0] = 0
        self._set_aside()
        self._act(times=len(observations))
        self._put_back()
        return download(self._actions)

    def _act_in_next_env(self) -> None:
        env = live(self._env)
        self._take(live(self._weights), env)
        observation = live(self._observations).index_select(0, env).to(self._device)
        action = self._policy.choose(observation, torch.zeros(1, self._policy.actor.noise_size, device=self._device))
        self._actions.index_copy_(0, env.to(self._device), action.float())
        env.add_(1)

    def _copy_center(self) -> None:
        self._center.copy_(torch.cat([parameter.detach().reshape(-1) for parameter in self._parameters]))

    def _take_center(self) -> None:
        self._take(self._center[None], torch.zeros(1, dtype=torch.long, device=self._device))

    def _take(self, weights: Tensor, row: Tensor) -> None:
        columns = weights.split([parameter.numel() for parameter in self._parameters], 1)
        for parameter, values in zip(self._parameters, columns):
            parameter.detach().copy_(values.index_select(0, row).view_as(parameter))
