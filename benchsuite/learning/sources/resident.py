"""A replay buffer that is sampled on the GPU.

The envs are on the host, and so are checkpoints. So the host keeps the steps too, and sends each one once.
"""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import condition
from benchsuite.compile.gpu.cuda import total_memory, upload
from benchsuite.learning.context import Setup
from benchsuite.learning.sources.finals import Finals
from benchsuite.learning.sources.ring import Ring

Array = NDArray[Any]
LARGEST_SHARE = 0.5  # of the GPU's memory
MOST_BYTES = 2**24  # of one message, since torch never frees pinned memory


class Mirror:
    """An array's copy on the GPU, which begins as zeros."""

    def __init__(self, array: Array, device: str) -> None:
        self.source = torch.from_numpy(array)
        self.copy = torch.zeros_like(self.source, device=device)
        self._most_rows = max(1, MOST_BYTES // max(1, array[0].nbytes))

    def send(self, start: int, stop: int) -> None:
        """These rows, which wrap around."""
        size = len(self.source)
        start = max(start, stop - size)
        while start < stop and self.source.numel():
            first = start % size
            rows = slice(first, first + min(stop - start, size - first, self._most_rows))
            upload(self.copy[rows], self.source[rows])
            start += rows.stop - first


class ResidentFinals(Finals):
    def __init__(self, device: str, *shape: Any) -> None:
        super().__init__(*shape)
        self._device = device
        self._mirrored_rows = Mirror(self._rows, device)
        self._mirrored_frames = Mirror(self._frames, device)

    def add(self, step: int, env: int, frame: Array, oldest: int) -> None:
        super().add(step, env, frame, oldest)
        self._mirrored_rows.send(step, step + 1)
        self._mirrored_frames.send(self._cursor - 1, self._cursor)

    def _grow(self) -> None:
        super()._grow()
        self._mirrored_frames = Mirror(self._frames, self._device)
        self._mirrored_frames.send(0, len(self._frames))
        self._mirrored_rows.send(0, len(self._rows))

    def at(self, places: Tensor) -> Tensor:
        condition(lambda: len(self._frames))
        return self._mirrored_frames.copy.index_select(0, self._mirrored_rows.copy.flatten().index_select(0, places))


class ResidentRing(Ring):
    def __init__(self, device: str, *shape: Any) -> None:
        super().__init__(*shape)
        self._device = device
        self._mirrors: dict[str, Mirror] = {}
        self._sent = 0
        frames = self._fields[self._frames]
        self._finals = ResidentFinals(device, self._size, self._envs, len(self._images), frames.dtype)

    @property
    def device(self) -> str:
        return self._device

    def sampleable(self) -> range:
        """Whoever asks is about to sample, so the new steps are sent now."""
        if self._sent < self.count:
            self._send()
        return super().sampleable()

    def _send(self) -> None:
        for name, field in self._fields.items():
            if name not in self._mirrors:
                self._mirrors[name] = Mirror(field, self._device)
            self._mirrors[name].send(self._sent, self.count)
        self._sent = self.count

    def cut(self, envs: list[int]) -> None:
        super().cut(envs)
        self._sent = 0

    def _stored(self, name: str) -> Tensor:
        return self._mirrors[name].copy


def belongs_on_gpu(ring: Ring, setup: Setup) -> bool:
    """It goes by all of the GPU's memory and not by what is free, so that a run decides the same at each start."""
    settings = setup.settings
    needs_host = settings.buffer_on_host or settings.hindsight or settings.dataset_rows or setup.ranks.size > 1
    if settings.device == "cpu" or needs_host:
        return False
    states = ring.kept_steps * settings.num_envs * 8 * settings.recurrent.size if settings.cell else 0
    return bool(ring.nbytes + states <= LARGEST_SHARE * total_memory())
