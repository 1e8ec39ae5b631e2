"""The last frames of the episodes in a replay buffer, which no following step starts from."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from benchsuite.compile import condition, live

Array = NDArray[Any]
FIRST_BYTES = 2**24  # untouched pages cost nothing, and each growth records programs again
UNUSED = np.iinfo(np.int64).min


class Finals:
    """A ring of its own, which grows when it would overwrite a frame that is still needed."""

    def __init__(self, kept_steps: int, envs: int, frame_size: int, dtype: DTypeLike) -> None:
        rows = min(kept_steps * envs + envs, FIRST_BYTES // (4 * frame_size + 8) + 1)
        self._rows = np.zeros((kept_steps, envs), np.int64)  # for each place in the buffer
        self._frames = np.zeros((rows, frame_size), dtype)
        self._steps = np.full(rows, UNUSED)
        self._cursor = 0

    def add(self, step: int, env: int, frame: Array, oldest: int) -> None:
        """Frames of steps before `oldest` may go."""
        if self._steps[self._cursor] >= oldest:
            self._grow()
        self._frames[self._cursor] = frame
        self._steps[self._cursor] = step
        self._rows[step % len(self._rows), env] = self._cursor
        self._cursor = (self._cursor + 1) % len(self._frames)

    def _grow(self) -> None:
        """The new rows come right after the newest, so the oldest stay next in line."""
        cursor, more = self._cursor, len(self._frames)
        frames = np.zeros((2 * more, self._frames.shape[1]), self._frames.dtype)
        frames[:cursor] = self._frames[:cursor]
        frames[cursor + more :] = self._frames[cursor:]
        self._frames = frames
        self._steps = np.insert(self._steps, cursor, np.full(more, UNUSED))
        self._rows[self._rows >= cursor] += more

    def at(self, places: Tensor) -> Tensor:
        """Where no episode ended, any frame."""
        condition(lambda: len(self._frames))
        return live(self._frames).index_select(0, live(self._rows).flatten().index_select(0, places))

    def frames_of(self, slots: Array, envs: Array) -> Array:
        frames: Array = self._frames[self._rows[slots, envs]]
        return frames
