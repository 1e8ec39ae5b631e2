"""The replay ring buffer of one rank.

A transition is named by its step, counted from the run's start, and its local env.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchsuite.envs.vector import Transition
from benchsuite.saving.state import Stateful

Array = NDArray[Any]


class Outcomes(NamedTuple):
    """What followed each transition, over `n` steps or until its episode ended."""

    rewards: Array  # discounted sum
    discounts: Array  # of the value of `observations`; 0 after a termination
    observations: Array
    last_steps: Array  # the step that led there


class ReplayBuffer(Stateful):
    """Each observation is stored once, since the next one is the following step's. Only truncations keep a final one.

    Of `stack` stacked frames only the newest is stored, and image columns are bytes. The ring is saved in segments, not
    as state.
    """

    def __init__(
        self,
        capacity: int,
        envs: int,
        image_columns: NDArray[np.bool_],
        action_size: int,
        stack: int = 1,
        reach: int = 1,
        extras: dict[str, int] | None = None,
    ) -> None:
        """`capacity` steps can be sampled.

        A sample reads up to `reach` steps past its own. `extras` are further fields, by size.
        """
        self.count = 0
        self.starts = np.zeros(envs, int)  # the first steps of the open episodes
        self.cuts: list[tuple[int, int, Array]] = []
        self.latest = np.zeros(0)  # the observations that the next step will start from
        self._capacity, self._stack, self._reach, self._size = capacity, stack, reach, capacity + reach + stack - 1
        self._images = image_columns[-len(image_columns) // stack :]
        self._mixed = 0 < self._images.sum() < len(self._images)
        shapes: dict[str, tuple[int, ...]] = {
            "pixels": (int(self._images.sum()),),
            "numbers": (int((~self._images).sum()),),
            "actions": (action_size,),
        }
        shapes |= {
            "rewards": (),
            "terminated": (),
            "ended": (),
            "ages": (),
            **{name: (size,) for name, size in (extras or {}).items()},
        }
        kinds = {"pixels": np.uint8, "terminated": bool, "ended": bool, "ages": np.int32}
        self._fields = {
            name: np.zeros((self._size, envs, *shape), kinds.get(name, np.float32)) for name, shape in shapes.items()
        }
        # Taking rows by one index is several times faster than by two.
        self._rows = {name: field.reshape(self._size * envs, *shapes[name]) for name, field in self._fields.items()}
        self._frames = "pixels" if self._images.all() else "numbers"
        self._finals: dict[int, dict[int, Array]] = {}  # step -> env -> frame

    @property
    def kept_steps(self) -> int:
        return self._size

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in self._fields.values())

    def sampleable(self) -> range:
        newest = self.count - self._reach
        return range(max(0, newest - self._capacity), max(0, newest))

    def add(self, observations: Array, actions: Array, transition: Transition, **extras: Array) -> None:
        fields, slot, frames = self._fields, self.count % self._size, observations[:, -len(self._images) :]
        if self._mixed:
            fields["pixels"][slot], fields["numbers"][slot] = frames[:, self._images], frames[:, ~self._images]
        else:
            fields[self._frames][slot] = frames
        fields["actions"][slot], fields["rewards"][slot] = actions, transition.rewards
        if self._stack > 1:
            fields["ages"][slot] = self.count - self.starts
        fields["terminated"][slot], fields["ended"][slot] = transition.terminated, transition.ended
        for name, values in extras.items():
            fields[name][slot] = values
        self._finals.pop(self.count - self._size, None)
        for env in transition.ended.nonzero()[0].tolist():
            self.starts[env] = self.count + 1
            if not transition.terminated[env]:
                self._keep_final(self.count, env, transition.reached[env])
        self.count, self.latest = self.count + 1, transition.observations

    def _keep_final(self, step: int, env: int, observation: Array) -> None:
        self._finals.setdefault(step, {})[env] = observation[-len(self._images) :].copy()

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

    def places(self, steps: Array | int, envs: Array) -> Array:
        """Where in the ring these transitions lie, as one index each."""
        return np.ravel_multi_index((steps, envs), (self._size, len(self.starts)), "wrap")

    def get(self, name: str, steps: Array, envs: Array) -> Array:
        return self._rows[name].take(self.places(steps, envs), 0)

    def observations(self, steps: Array, envs: Array) -> Array:
        if self._stack > 1:  # before an episode's start, its first frame repeats
            steps = steps[:, None] - np.minimum(np.arange(self._stack)[::-1], self.get("ages", steps, envs)[:, None])
            envs = envs[:, None]
        if not self._mixed:
            frames = self.get(self._frames, steps, envs)
        else:
            frames = np.empty((*steps.shape, len(self._images)), np.float32)
            frames[..., self._images] = self.get("pixels", steps, envs)
            frames[..., ~self._images] = self.get("numbers", steps, envs)
        return frames.reshape(len(steps), self._stack * len(self._images))

    def outcomes(self, steps: Array, envs: Array, gamma: float, n: int, clip: bool = False) -> Outcomes:
        """With `clip`, each reward counts by its sign."""
        counted: Callable[[Array], Array] = np.sign if clip else np.asarray
        if n == 1:  # the usual case needs far fewer calls
            total, last, discounts = counted(self.get("rewards", steps, envs)), steps, gamma
        else:
            ahead = steps + np.arange(n)[:, None]
            ended = self.get("ended", ahead, envs)
            ended[-1] = True
            later = ended.argmax(0)
            last, discounts = steps + later, gamma ** (later + 1)
            total = gamma ** np.arange(n) @ (counted(self.get("rewards", ahead, envs)) * (ahead <= last))
        places = self.places(last, envs)
        alive, over = ~self._rows["terminated"][places], self._rows["ended"][places]
        reached = self.observations(last + ~over, envs)  # after a termination any observation will do
        frame = len(self._images)
        for row in (over & alive).nonzero()[0].tolist():
            reached[row] = np.concatenate([reached[row, frame:], self._finals[last[row]][envs[row]]])
        return Outcomes(total, discounts * alive, reached, last)

    def segment(self, steps: int) -> dict[str, Any]:
        """The newest `steps` steps, as far as the ring holds them."""
        first = self.count - min(steps, self._size)
        slots = np.arange(first, self.count) % self._size
        finals = {step: self._finals[step] for step in range(first, self.count) if step in self._finals}
        return {
            "first": first,
            "fields": {name: field[slots] for name, field in self._fields.items()},
            "finals": finals,
        }

    def load_segment(self, segment: dict[str, Any]) -> None:
        """Call it for each segment, oldest first, after `load_state_dict`."""
        for name, values in segment["fields"].items():
            self._fields[name][(segment["first"] + np.arange(len(values))) % self._size] = values
        self._finals |= {step: frames for step, frames in segment["finals"].items() if step >= self.count - self._size}
