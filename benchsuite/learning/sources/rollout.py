"""The steps that were taken since the last update, as one batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import live
from benchsuite.envs.vector import Transition
from benchsuite.learning.context import Context
from benchsuite.learning.rewards import RewardTransform
from benchsuite.learning.sources.infos import info_arrays, store
from benchsuite.nn.normalizers import ObservationNormalizer

Array = NDArray[Any]


class Rollout:
    """Its arrays have the shape (steps, envs, ...). `own` are this rank's, and `joined` those of all."""

    def __init__(
        self,
        context: Context,
        steps: int,
        normalizer: ObservationNormalizer,
        rewards: RewardTransform,
        sizes: Mapping[str, int],
        info_fields: Sequence[str],
    ) -> None:
        """`sizes` are those of further fields, which the caller writes."""
        setup = context.setup
        length = setup.settings.sequence_length
        shape = steps, setup.ranks.local_envs
        self.steps = steps
        self.filled = 0
        self.own = {
            "observations": np.zeros((*shape, setup.observations.size), setup.observations.dtype),
            "next_observations": np.zeros((*shape, setup.observations.size), setup.observations.dtype),
            "actions": np.zeros((*shape, setup.actions.size), np.float32),
            "rewards": np.zeros(shape),
            "terminated": np.zeros(shape, bool),
            "ended": np.zeros(shape, bool),
            **{name: np.zeros((*shape, size), np.float32) for name, size in sizes.items()},
        }
        self.joined: dict[str, Array] = {}
        self.batch = context.table(steps * setup.ranks.num_envs // length, length)
        self._ranks = setup.ranks
        self._normalizer = normalizer
        self._rewards = rewards
        self._scales = setup.settings.scale_rewards
        self._info_fields = info_fields
        self._clipped = np.zeros((steps, setup.ranks.num_envs))
        # No built-in loss reads the next observations, which would double the memory.
        self._left_out = set() if context.compiler.checked else {"next_observations"}
        self._load = context.step("loading a rollout", self._fill_batch)

    def add(self, observations: Array, actions: Array, transition: Transition) -> bool:
        """Store a step. Returns whether the rollout is now full; the next step then starts it anew."""
        own, step = self.own, self.filled
        own["observations"][step] = observations
        own["next_observations"][step] = transition.reached
        own["actions"][step] = actions
        own["rewards"][step] = transition.rewards
        own["terminated"][step] = transition.terminated
        own["ended"][step] = transition.ended
        if self._info_fields:
            self._add_infos(transition)
        self.filled = (step + 1) % self.steps
        return self.filled == 0

    def _add_infos(self, transition: Transition) -> None:
        for name, values in info_arrays(self._info_fields, transition.infos).items():
            if name not in self.own:
                self.own[name] = np.zeros((self.steps, *values.shape), np.float32)
            store(self.own[name], self.filled, name, values)

    def load(self) -> None:
        """Put the steps of all ranks into `batch`."""
        for name, own in self.own.items():
            joined = self._ranks.joined(own)
            if self.joined.setdefault(name, joined) is not joined:
                self.joined[name][...] = joined  # in place, for the program
        self._clipped[...] = self._rewards.clipped(self.joined["rewards"])
        self._load()

    def _fill_batch(self) -> None:
        arrays = self.joined | {"rewards": self._clipped}
        fields = {name: self.by_sample(array) for name, array in arrays.items() if name not in self._left_out}
        fields |= {name: fields[name].float() for name in ("terminated", "ended")}
        self.batch.fill(**self._normalizer.of_fields(fields))

    def scale_rewards(self) -> None:
        if self._scales:
            own = self.by_step(self.batch.rewards)[:, self._ranks.envs]
            self._rewards.observe(own, self.own["ended"])
            self.batch.fill(rewards=self._rewards.scaled(self.batch.rewards))

    def by_sample(self, array: Array) -> Tensor:
        """From (steps, envs, ...) to the batch's order: stretch by stretch, then env by env, then step by step."""
        length = self.batch.length
        if length > 1:
            return torch.unflatten(live(array), 0, (-1, length)).transpose(1, 2).flatten(0, 2)
        return live(array.reshape(-1, *array.shape[2:]))

    def by_step(self, values: Tensor) -> Array:
        """The other way."""
        array = values.numpy(force=True)
        rest, envs = array.shape[1:], self._ranks.num_envs
        return array.reshape(-1, envs, self.batch.length, *rest).swapaxes(1, 2).reshape(self.steps, envs, *rest)

    def open_ends(self) -> NDArray[np.bool_]:
        """The steps whose next value is not that of the following step: truncations, and the last step."""
        ends: NDArray[np.bool_] = self.joined["ended"] & ~self.joined["terminated"]
        ends[-1] = True
        return ends
