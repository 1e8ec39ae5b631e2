"""The replay buffer of one rank. NumPy writes it, and torch reads it.

A transition is named by its step, counted from the run's start, and its local env.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from benchsuite.compile import live
from benchsuite.envs.vector import Transition
from benchsuite.learning.sources.finals import Finals
from benchsuite.learning.sources.infos import store
from benchsuite.saving.state import Stateful

Array = NDArray[Any]


@dataclass(frozen=True)
class Outcomes:
    """What followed each transition, over `n` steps or until its episode ended."""

    rewards: Tensor  # discounted sum
    discounts: Tensor  # of the value of `observations`; 0 after a termination
    observations: Tensor
    last_steps: Tensor  # the step that led there

    def as_fields(self, observations: Tensor, actions: Tensor) -> dict[str, Tensor]:
        """With where the transitions began, as a batch has them."""
        return {
            "observations": observations,
            "actions": actions,
            "rewards": self.rewards,
            "discounts": self.discounts,
            "next_observations": self.observations,
        }


class Steps(ABC):
    """Stored transitions, and what came of them."""

    _fields: dict[str, Array]  # of shape (steps, envs, ...)

    @property
    def device(self) -> str:
        """Of the tensors that its readers take and give."""
        return "cpu"

    @abstractmethod
    def places(self, steps: Tensor, envs: Tensor) -> Tensor: ...

    @abstractmethod
    def next_observations(self, steps: Tensor, envs: Tensor) -> Tensor: ...

    def get(self, name: str, places: Tensor) -> Tensor:
        rows = self._stored(name).flatten(0, 1).index_select(0, places.flatten())
        return rows.view(*places.shape, *rows.shape[1:])

    def _stored(self, name: str) -> Tensor:
        return live(self._fields[name])

    def outcomes(self, steps: Tensor, envs: Tensor, gamma: float, n: int) -> Outcomes:
        last = steps
        rewards = self.get("rewards", self.places(steps, envs))
        discounts = torch.full((len(steps),), gamma, device=self.device)
        if n > 1:
            ahead = self.places(steps + torch.arange(n, device=self.device)[:, None], envs)
            ended = self.get("ended", ahead).long()
            counts = ended.cumsum(0) == ended  # no earlier step has ended the episode
            taken = counts.sum(0)
            powers = (gamma ** torch.arange(n + 1, dtype=torch.float64, device=self.device)).float()
            last = steps + taken - 1
            rewards = torch.where(counts, powers[:n, None] * self.get("rewards", ahead), 0).sum(0)
            discounts = powers.index_select(0, taken)
        terminated = self.get("terminated", self.places(last, envs))
        return Outcomes(rewards, torch.where(terminated, 0, discounts), self.next_observations(last, envs), last)


class Ring(Steps, Stateful):
    """Each observation is stored once, since the next one is the following step's. Only an episode's last is extra.

    Of `stack` stacked frames only the newest is stored, and image columns are bytes. The steps are saved in segments,
    not as state.
    """

    def __init__(
        self,
        capacity: int,
        envs: int,
        image_columns: NDArray[np.bool_],
        action_size: int,
        stack: int = 1,
        reach: int = 1,
    ) -> None:
        """`capacity` steps can be sampled, and a sample reads up to `reach` steps past its own."""
        self.count = 0
        self.starts = np.zeros(envs, int)  # the first steps of the open episodes
        self.cuts: list[tuple[int, int, Array]] = []
        self.latest = np.zeros(0)  # the observations that the next step will start from
        self._capacity = capacity
        self._envs = envs
        self._stack = stack
        self._reach = reach
        self._size = capacity + reach + stack - 1
        self._images = image_columns[-len(image_columns) // stack :]
        self._frames = "pixels" if self._images.all() else "numbers"
        self._is_mixed = self._images.any() and not self._images.all()
        self._columns = np.argsort(np.argsort(~self._images, kind="stable"))  # of pixels followed by numbers
        self._fields: dict[str, Array] = {}
        self._add_field("pixels", (self._images.sum(),), np.uint8)
        self._add_field("numbers", ((~self._images).sum(),))
        self._add_field("actions", (action_size,))
        self._add_field("rewards")
        self._add_field("terminated", (), bool)
        self._add_field("ended", (), bool)
        self._add_field("ages", (), np.int32)
        self._finals = Finals(self._size, envs, len(self._images), self._fields[self._frames].dtype)
        self._ends: Array | None = None
        self._newest = np.zeros((), np.int64)

    def track_episodes(self) -> None:
        """Make `episode_ends` work. Call it before the first step."""
        self._ends = np.full((self._size, self._envs), -1)  # an open episode's steps find an earlier step here

    def _add_field(self, name: str, shape: tuple[int, ...] = (), dtype: DTypeLike = np.float32) -> None:
        self._fields[name] = np.zeros((self._size, self._envs, *shape), dtype)

    @property
    def kept_steps(self) -> int:
        return self._size

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in self._fields.values())

    def sampleable(self) -> range:
        newest = self.count - self._reach
        return range(max(0, newest - self._capacity), max(0, newest))

    def add(self, observations: Array, actions: Array, rewards: Array, transition: Transition, **extras: Array) -> None:
        """`extras` are further fields, with a row per env."""
        fields, slot = self._fields, self.count % self._size
        frames = observations[:, -len(self._images) :] if self._stack > 1 else observations
        if self._is_mixed:
            fields["pixels"][slot] = frames[:, self._images]
            fields["numbers"][slot] = frames[:, ~self._images]
        else:
            fields[self._frames][slot] = frames
        fields["actions"][slot] = actions
        fields["rewards"][slot] = rewards
        fields["terminated"][slot] = transition.terminated
        fields["ended"][slot] = transition.ended
        if self._ends is not None:
            self._newest[...] = self.count
        if self._stack > 1 or self._ends is not None:
            fields["ages"][slot] = self.count - self.starts
        for name, values in extras.items():
            if name not in fields:
                self._add_field(name, values.shape[1:])
            store(fields[name], slot, name, values)
        for env in transition.ended.nonzero()[0].tolist():
            self.starts[env] = self.count + 1
            self._keep_final(self.count, env, transition.reached[env])
        self.count += 1
        self.latest = transition.observations

    def _keep_final(self, step: int, env: int, observation: Array) -> None:
        oldest = self.count - self._size
        self._finals.add(step, env, observation[-len(self._images) :], oldest)
        if self._ends is not None:
            first = max(step - int(self._fields["ages"][step % self._size, env]), oldest)
            self._ends[np.arange(first, step + 1) % self._size, env] = step

    def cut(self, envs: list[int]) -> None:
        """Treat these envs' open episodes as truncated.

        Their last steps are saved already, so the cuts are kept as state.
        """
        self.cuts += [(self.count - 1, env, self.latest[env]) for env in envs if self.starts[env] < self.count]
        self.starts[envs] = self.count
        self.cuts = [cut for cut in self.cuts if cut[0] >= self.count - self._size]
        for step, env, observation in self.cuts:
            self._fields["ended"][step % self._size, env] = True
            self._keep_final(step, env, observation)

    def places(self, steps: Tensor, envs: Tensor) -> Tensor:
        """Where in the ring these transitions lie, as one index each."""
        return steps % self._size * self._envs + envs

    def _frames_at(self, places: Tensor) -> Tensor:
        if not self._is_mixed:
            return self.get(self._frames, places)
        frames = torch.cat([self.get("pixels", places).float(), self.get("numbers", places)], -1)
        return frames.index_select(-1, live(self._columns).to(self.device))

    def observations(self, steps: Tensor, envs: Tensor) -> Tensor:
        places = self.places(steps, envs)
        if self._stack == 1:
            return self._frames_at(places)
        ages = self.get("ages", places).long()
        # Before an episode's start, its first frame repeats.
        back = torch.arange(self._stack - 1, -1, -1, device=self.device).minimum(ages[:, None])
        return self._frames_at(self.places(steps[:, None] - back, envs[:, None])).flatten(1)

    def next_observations(self, steps: Tensor, envs: Tensor) -> Tensor:
        """Where these steps led, before any reset."""
        places = self.places(steps, envs)
        following = self._frames_at(self.places(steps + 1, envs))
        frames = torch.where(self.get("ended", places)[:, None], self._finals.at(places), following)
        if self._stack == 1:
            return frames
        return torch.cat([self.observations(steps, envs)[:, len(self._images) :], frames], 1)

    def episode_ends(self, steps: Tensor, envs: Tensor) -> Tensor:
        """The last step of each one's episode. Of an open episode, the last whose next observation is stored."""
        assert self._ends is not None
        ends = live(self._ends).flatten().index_select(0, self.places(steps, envs))
        return torch.where(ends < steps, live(self._newest) - 1, ends)

    def segment(self, steps: int) -> dict[str, Any]:
        """The newest `steps` steps, as far as the ring holds them."""
        first = self.count - min(steps, self._size)
        slots = np.arange(first, self.count) % self._size
        fields = {name: field[slots] for name, field in self._fields.items()}
        later, envs = fields["ended"].nonzero()
        return {"first": first, "fields": fields, "final_frames": self._finals.frames_of(slots[later], envs)}

    def load_segment(self, segment: dict[str, Any]) -> None:
        """Call it for each segment, oldest first, after `load_state_dict`."""
        self._newest[...] = self.count - 1
        ended = segment["fields"]["ended"]
        steps = segment["first"] + np.arange(len(ended))
        for name, values in segment["fields"].items():
            if name not in self._fields:
                self._add_field(name, values.shape[2:])
            self._fields[name][steps % self._size] = values
        for later, env, frame in zip(*ended.nonzero(), segment["final_frames"]):
            if steps[later] >= self.count - self._size:
                self._keep_final(steps[later], env, frame)
