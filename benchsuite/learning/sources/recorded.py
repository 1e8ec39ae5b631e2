"""A dataset's steps, read where they lie. Every rank reads all of its rows, so none are sent."""

import numpy as np
import torch
from torch import Tensor

from benchsuite.compile import live
from benchsuite.datasets.store import Dataset
from benchsuite.experiment.settings import OffPolicySettings
from benchsuite.learning.sources.ring import Steps


class RecordedSteps(Steps):
    """They are those of one env."""

    def __init__(self, dataset: Dataset, settings: OffPolicySettings) -> None:
        self._dataset = dataset
        self._settings = settings
        names = ("rows", "actions", "rewards", "terminated", "ended")
        self._fields = {name: getattr(dataset, name)[:, None] for name in names}
        self._drawn = np.zeros(settings.dataset_rows, np.int64)

    def places(self, steps: Tensor, envs: Tensor) -> Tensor:
        return steps.clamp(max=len(self._dataset) - 1)  # what lies beyond the last episode's end counts for nothing

    def get(self, name: str, places: Tensor) -> Tensor:
        values = super().get(name, places)
        return values.sign() if name == "rewards" and self._settings.clip_rewards else values

    def observations(self, steps: Tensor, envs: Tensor) -> Tensor:
        return live(self._dataset.frames).index_select(0, self.get("rows", steps))

    def next_observations(self, steps: Tensor, envs: Tensor) -> Tensor:
        return live(self._dataset.frames).index_select(0, self.get("rows", steps) + 1)

    def draw(self, generator: np.random.Generator) -> None:
        self._drawn[:] = generator.random(len(self._drawn)) * len(self._dataset)

    def sample(self) -> dict[str, Tensor]:
        """The fields of the steps that were drawn."""
        steps = live(self._drawn)
        envs = torch.zeros_like(steps)
        outcomes = self.outcomes(steps, envs, self._settings.gamma, self._settings.n_step)
        return outcomes.as_fields(self.observations(steps, envs), self.get("actions", steps))
