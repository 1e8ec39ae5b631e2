"""Prioritised replay (https://arxiv.org/abs/1511.05952). Each rank draws an equal share from its own buffer."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import Step, live, trusted
from benchsuite.envs.vector import Transition
from benchsuite.learning.sources.priorities import Priorities
from benchsuite.learning.sources.replay import Replay

Array = NDArray[Any]


class PrioritizedReplay(Replay):
    """Its batch also has `importance`, the weights that correct for the priorities."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        ranks = self._ranks
        self.priorities = Priorities(self.ring.kept_steps * ranks.local_envs)
        self._own_rows = slice(ranks.rank, None, ranks.size)
        self._drawn = torch.zeros(len(self._fractions[self._own_rows]), dtype=torch.long)  # their places
        self._admit = Step("admitting a step", self._move_window, self._context.compiler)

    def add(self, observations: Array, actions: Array, rewards: Array, transition: Transition, **extras: Array) -> None:
        super().add(observations, actions, rewards, transition, **extras)
        if self.ring.sampleable():
            self._note_sampleable()
            self._admit()

    def _move_window(self) -> None:
        """The oldest step can no longer be drawn, and the newest gets the highest priority so far."""
        first, count = live(self._sampleable)
        envs = torch.arange(self._ranks.local_envs)
        places = torch.cat([self.ring.places(first - 1, envs), self.ring.places(first + count - 1, envs)])
        newest = self.priorities.highest.expand(len(envs))
        self.priorities.set(places, torch.cat([torch.zeros_like(newest), newest]))

    def pick(self) -> tuple[Tensor, Tensor]:
        ranks, rows = self._ranks, self.batch.rows
        picks = {"steps": torch.zeros(rows, dtype=torch.long), "envs": torch.zeros(rows, dtype=torch.long)}
        picks["importance"] = torch.zeros(rows)
        if len(self._drawn):
            for name, values in self._pick_own().items():
                picks[name][self._own_rows] = values
        if ranks.size > 1:
            picks = self.joined(picks, torch.arange(rows) % ranks.size == ranks.rank)
        self.batch.fill(importance=picks["importance"][:, None].expand(-1, self.batch.length).flatten())
        return picks["steps"], picks["envs"]

    def _pick_own(self) -> dict[str, Tensor]:
        count, envs = len(self._drawn), self._ranks.local_envs
        strata = (torch.arange(count) + live(self._fractions)[self._own_rows]) / count
        places, priorities = self.priorities.sample(strata)
        self._drawn.copy_(places)
        first = live(self._sampleable)[0]
        exponent = self._context.clock.schedule(self._settings.importance_exponent, 1)
        return {
            "steps": first + (places // envs - first) % self.ring.kept_steps,
            "envs": self._ranks.envs.start + places % envs,
            "importance": (priorities.amin() / priorities) ** exponent,
        }

    @trusted
    def reprioritize(self, errors: Tensor) -> None:
        """From the error of each sample of the batch."""
        if len(self._drawn):
            sizes = errors.detach().cpu().abs().reshape(self.batch.rows, -1)[self._own_rows]
            mixed = 0.9 * sizes.amax(1) + 0.1 * sizes.mean(1)  # R2D2's priority of a sequence
            self.priorities.set(self._drawn, (mixed + 1e-6) ** self._settings.priority_exponent)
