"""What the learners and sources of one run share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from benchsuite.compile import Compiler, Step
from benchsuite.datasets.store import Dataset
from benchsuite.envs.goals import Goals
from benchsuite.envs.spaces import ActionLayout, ObservationLayout
from benchsuite.learning.metrics import Metrics
from benchsuite.learning.schedules import Clock
from benchsuite.learning.table import Table
from benchsuite.ranks import Ranks


@dataclass(frozen=True)
class Setup:
    """What an algorithm is made from."""

    settings: Any
    observations: ObservationLayout
    actions: ActionLayout
    ranks: Ranks
    seed: int
    goals: Goals | None = None  # with the setting `hindsight`
    dataset: Dataset | None = None


@dataclass(frozen=True, eq=False)
class Context:
    setup: Setup
    compiler: Compiler
    metrics: Metrics = field(default_factory=Metrics)
    clock: Clock = field(default_factory=Clock)

    def step(self, name: str, function: Callable[..., Tensor | None]) -> Step:
        """One that all ranks take together."""
        return Step(name, function, self.compiler, self.setup.ranks)

    def table(self, rows: int, length: int = 1) -> Table:
        return Table(rows, length, self.setup.settings.device)
