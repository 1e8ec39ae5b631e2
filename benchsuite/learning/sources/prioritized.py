"""Prioritised replay (https://arxiv.org/abs/1511.05952). Each rank draws an equal share from its own buffer."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import Step, live, trusted
from benchsuite.envs.vector import Transition
from benchsuite.learning.sources.priorities import Priorities
from benchsuite.learning.sources.replay import Replay
from benchsuite.learning.table import Table

Array = NDArray[Any]


class PrioritizedReplay(Replay):
    """Its batch also has `importance`, the weights that correct for the priorities."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        ranks = self._ranks
        self._device = device = self.ring.device
        self.priorities = Priorities(self.ring.kept_steps * ranks.local_envs, device)
        self._own_rows = slice(ranks.rank, None, ranks.size)
        self._drawn = torch.zeros(len(self._fractions[self._own_rows]), dtype=torch.long, device=device)  # places
        self._admit = Step("admitting a step", self._move_window, self._context.compiler)
        self._first_errors: Callable[[Table], Tensor] | None = None
        self._newest = self._context.table(ranks.local_envs)

    def prioritize_new_steps(self, errors: Callable[[Table], Tensor]) -> None:
        """By their errors, in place of the highest priority so far. It is called on this rank's steps alone."""
        self._first_errors = errors

    def add(self, observations: Array, actions: Array, rewards: Array, transition: Transition, **extras: Array) -> None:
        super().add(observations, actions, rewards, transition, **extras)
        if self.ring.sampleable():
            self._note_sampleable()
            self._admit()

    def _move_window(self) -> None:
        """The oldest step can no longer be drawn, and the newest gets its first priority."""
        first, count = live(self._sampleable).to(self._device)
        envs = torch.arange(self._ranks.local_envs, device=self._device)
        places = torch.cat([self.ring.places(first - 1, envs), self.ring.places(first + count - 1, envs)])
        newest = self._first_priorities(first + count - 1, envs)
        self.priorities.set(places, torch.cat([torch.zeros_like(newest), newest]))

    def _first_priorities(self, step: Tensor, envs: Tensor) -> Tensor:
        if self._first_errors is None:
            return self.priorities.highest.expand(len(envs))
        fields = self._normalizer.of_fields(self.read_transitions(step.expand(len(envs)), envs))
        self._newest.fill(**fields | {"rewards": self._rewards.scaled(fields["rewards"])})
        with torch.no_grad():
            errors = self._first_errors(self._newest)
        return self._priorities_of(errors.to(self._device).reshape(len(envs), -1))

    def _priorities_of(self, errors: Tensor) -> Tensor:
        """From a row of errors for each sequence."""
        sizes = errors.abs()
        mixed = 0.9 * sizes.amax(1) + 0.1 * sizes.mean(1)  # R2D2's priority of a sequence
        priorities: Tensor = (mixed + 1e-6) ** self._settings.priority_exponent
        return priorities

    def pick(self) -> tuple[Tensor, Tensor]:
        ranks, rows = self._ranks, self._rows
        picks = {name: torch.zeros(rows, dtype=torch.long, device=self._device) for name in ("steps", "envs")}
        picks["importance"] = torch.zeros(rows, device=self._device)
        if len(self._drawn):
            for name, values in self._pick_own().items():
                picks[name][self._own_rows] = values
        if ranks.size > 1:
            picks = self.joined(picks, torch.arange(rows) % ranks.size == ranks.rank)
        importance = picks["importance"]
        if self._recorded:  # its steps have no priorities
            importance = torch.cat([importance, torch.ones(self.batch.rows - rows)])
        self.batch.fill(importance=importance[:, None].expand(-1, self.batch.length).flatten())
        return picks["steps"], picks["envs"]

    def _pick_own(self) -> dict[str, Tensor]:
        count, envs = len(self._drawn), self._ranks.local_envs
        strata = (torch.arange(count) + live(self._fractions)[self._own_rows]) / count
        places, priorities = self.priorities.sample(strata.to(self._device))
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
            own = errors.detach().to(self._device).reshape(self.batch.rows, -1)[: self._rows][self._own_rows]
            self.priorities.set(self._drawn, self._priorities_of(own))
