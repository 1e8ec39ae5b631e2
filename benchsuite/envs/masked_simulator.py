"""Steps envs that publish action masks. Each flat observation ends in its mask, which so goes wherever that goes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.envs.masks import MaskLayout, MaskReader
from benchsuite.envs.simulator import GymnasiumSimulator
from benchsuite.envs.spaces import ObservationLayout
from benchsuite.envs.wrappers import Env


class MaskedSimulator(GymnasiumSimulator):
    def __init__(self, envs: list[Env], time_limit: int | None) -> None:
        super().__init__(envs, time_limit)
        self._masks = MaskLayout(self.actions.space)
        self._readers = [MaskReader(env) for env in envs]
        self.observations = ObservationLayout(self.observations.space, mask_size=self._masks.size)

    def flatten(self, indices: list[int], observations: Any, infos: Any, terminated: Any) -> NDArray[Any]:
        masks = [self._readers[index](*step) for index, *step in zip(indices, observations, infos, terminated)]
        return np.concatenate([self.observations.flatten(list(observations)), masks], 1)

    def allows(self, observation: NDArray[Any], action: Any) -> bool:
        return self._masks.allows(observation[self.observations.mask_columns], action)
