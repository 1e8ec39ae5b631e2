"""The step that the envs of all ranks have just taken, as a batch for shaping its rewards."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray

from benchsuite.envs.vector import Transition
from benchsuite.learning.context import Context
from benchsuite.learning.table import Table
from benchsuite.nn.normalizers import ObservationNormalizer

Array = NDArray[Any]


class FreshSteps:
    def __init__(self, context: Context, normalizer: ObservationNormalizer) -> None:
        self._ranks = context.setup.ranks
        self._normalizer = normalizer
        self._batch = context.table(self._ranks.num_envs)

    def load(
        self, observations: Array, actions: Array, rewards: Array, transition: Transition, infos: Mapping[str, Array]
    ) -> Table:
        own = {
            "observations": observations,
            "next_observations": transition.reached,
            "actions": actions.astype("float32"),
            "rewards": rewards,
            "terminated": transition.terminated.astype("float32"),
            "ended": transition.ended.astype("float32"),
            **infos,
        }
        fields = {name: torch.from_numpy(self._ranks.joined(array[None])[0]) for name, array in own.items()}
        self._batch.fill(**self._normalizer.of_fields(fields))
        return self._batch
