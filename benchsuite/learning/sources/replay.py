"""Batches from the replay buffers of all ranks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import live
from benchsuite.envs.vector import Transition
from benchsuite.errors import BadInput
from benchsuite.learning.context import Context
from benchsuite.learning.rewards import RewardTransform
from benchsuite.learning.sharing import summed
from benchsuite.learning.sources.recorded import RecordedSteps
from benchsuite.learning.sources.resident import ResidentRing, belongs_on_gpu
from benchsuite.learning.sources.ring import Outcomes, Ring
from benchsuite.nn.normalizers import ObservationNormalizer
from benchsuite.saving.state import Stateful

Array = NDArray[Any]
Fields = dict[str, Tensor]


class Replay(Stateful):
    """Uniform batches, which are the same however envs are spread over ranks.

    For a recurrent network a drawn step starts a stretch: the burn-in, the sequence to learn, and its last targets.
    With a dataset, the last rows of a batch are its steps. Offline, all are.
    """

    def __init__(
        self,
        context: Context,
        normalizer: ObservationNormalizer,
        rewards: RewardTransform,
        info_fields: Sequence[str],
    ) -> None:
        setup = context.setup
        settings, layout, ranks = setup.settings, setup.observations, setup.ranks
        self._context = context
        self._settings = settings
        self._ranks = ranks
        self._normalizer = normalizer
        self._rewards = rewards
        self._info_fields = info_fields
        self._is_recurrent = bool(settings.cell)
        self._burn_in = getattr(settings, "burn_in", 0)
        span = self._burn_in + settings.sequence_length + settings.n_step - 1
        self._rows = settings.batch_size - settings.dataset_rows  # from the ring
        self._recorded = RecordedSteps(setup.dataset, settings) if setup.dataset and settings.dataset_rows else None
        env_steps = 0 if settings.is_offline else settings.epochs * settings.epoch_steps
        capacity = -(-min(settings.buffer_size, env_steps) // ranks.num_envs)
        shape = capacity, ranks.local_envs, layout.image_columns, setup.actions.size, layout.stack, span
        self.ring = Ring(*shape)
        if belongs_on_gpu(self.ring, setup):
            self.ring = ResidentRing(settings.device, *shape)
        self.batch = context.table(settings.batch_size, settings.sequence_length)
        self.stretches = context.table(settings.batch_size, span)
        self._fractions = np.zeros(self._rows)
        self._noise_names: list[str] = []
        self._noise = np.zeros((0, len(self.batch), setup.actions.size), np.float32)
        self._sampleable = np.zeros(2, np.int64)  # the first step, and how many there are

    def add(self, observations: Array, actions: Array, rewards: Array, transition: Transition, **extras: Array) -> None:
        """`rewards` are clipped and shaped."""
        self.ring.add(observations, actions, rewards, transition, **extras)

    def as_sampled(self, observations: Array) -> Array:
        """Rows like those that batches will hold of these observations, for the normaliser's statistics."""
        return observations

    def add_noise(self, *names: str) -> None:
        """Give the batch fields of standard normal noise, in the shape of its actions."""
        self._noise_names += [name for name in names if name not in self._noise_names]
        self._noise = np.zeros((len(self._noise_names), *self._noise.shape[1:]), np.float32)

    def draw(self, generator: np.random.Generator) -> None:
        """The random numbers of the next `sample`. All ranks draw the same."""
        generator.random(out=self._fractions)
        if self._noise_names:
            generator.standard_normal(dtype=np.float32, out=self._noise)
        if self._recorded:
            self._recorded.draw(generator)
        self._note_sampleable()

    def _note_sampleable(self) -> None:
        sampleable = self.ring.sampleable()
        self._sampleable[0] = sampleable.start
        self._sampleable[1] = len(sampleable)

    def pick(self) -> tuple[Tensor, Tensor]:
        """The step and global env of each row."""
        first, count = live(self._sampleable)
        envs = self._ranks.num_envs
        places = (live(self._fractions) * (count * envs)).long()
        return first + places // envs, places % envs

    def sample(self) -> None:
        """Fill `batch`."""
        if self._rows:
            self.load(*self.pick())
        else:
            self._fill({})

    def load(self, steps: Tensor, envs: Tensor) -> None:
        length = self.batch.length
        steps, envs = steps.to(self.ring.device), envs.to(self.ring.device)
        fields = self._read(*_along(steps + self._burn_in, envs, length), self.read_transitions)
        if self._is_recurrent:
            firsts = torch.arange(len(steps), device=steps.device) * self.stretches.length + self._burn_in
            samples, _ = _along(firsts, envs, length)
            fields["last_steps"] = samples + fields["last_steps"]  # as samples of `stretches`
            self.stretches.fill(**self._read(*_along(steps, envs, self.stretches.length), self.read_inputs))
        self._fill(fields)

    def _fill(self, fields: Fields) -> None:
        """With these rows of the ring, and then the dataset's."""
        if self._recorded:
            recorded = self._normalizer.of_fields(self._recorded.sample())
            fields = {name: torch.cat([own, recorded[name]]) for name, own in fields.items()} or recorded
        fields["rewards"] = self._rewards.scaled(fields["rewards"])
        self.batch.fill(**fields, **dict(zip(self._noise_names, map(live, self._noise))))

    def _read(self, steps: Tensor, envs: Tensor, read: Callable[[Tensor, Tensor], Fields]) -> Fields:
        """Each rank reads its own envs' rows."""
        ranks = self._ranks
        if ranks.size == 1:
            fields = read(steps, envs)
        else:
            fields = self.joined(read(steps, envs % ranks.local_envs), envs // ranks.local_envs == ranks.rank)
        return self._normalizer.of_fields(fields)

    def joined(self, fields: Fields, is_own: Tensor) -> Fields:
        """Each row from the rank that owns it, in one message per type."""
        joined: Fields = {}
        for dtype in dict.fromkeys(values.dtype for values in fields.values()):
            alike = {name: values.reshape(len(values), -1) for name, values in fields.items() if values.dtype == dtype}
            message = torch.cat(list(alike.values()), 1).masked_fill(~is_own[:, None], 0)
            pieces = summed(message, self._ranks).split([values.shape[1] for values in alike.values()], 1)
            joined |= {name: piece.reshape(fields[name].shape).clone() for name, piece in zip(alike, pieces)}
        return joined

    def read_transitions(self, steps: Tensor, envs: Tensor) -> Fields:
        ring = self.ring
        places = ring.places(steps, envs)
        observations, outcomes = self.follow(steps, envs)
        fields = outcomes.as_fields(observations, ring.get("actions", places))
        if self._is_recurrent:
            fields["last_steps"] = outcomes.last_steps - steps
            fields["context"] = ring.get("context", places)
            fields["next_context"] = ring.get("next_context", ring.places(outcomes.last_steps, envs))
        return fields | {name: ring.get(name, places) for name in self._info_fields}

    def follow(self, steps: Tensor, envs: Tensor) -> tuple[Tensor, Outcomes]:
        """Where these steps began, and what came of them."""
        outcomes = self.ring.outcomes(steps, envs, self._settings.gamma, self._settings.n_step)
        return self.ring.observations(steps, envs), outcomes

    def reprioritize(self, errors: Tensor) -> None:
        raise BadInput("Only a replay with the setting `prioritized` has priorities.")

    def read_inputs(self, steps: Tensor, envs: Tensor) -> Fields:
        """What a recurrent network needs to go through a stretch."""
        places = self.ring.places(steps, envs)
        stored = {name: self.ring.get(name, places) for name in ("context", "state")}
        return {"observations": self.ring.observations(steps, envs), **stored}


def _along(steps: Tensor, envs: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Each step, followed by the next ones of its env."""
    if length == 1:
        return steps, envs
    later = torch.arange(length, device=steps.device)
    return (steps[:, None] + later).flatten(), envs[:, None].expand(-1, length).flatten()
