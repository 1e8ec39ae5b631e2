"""A step on a GPU, which is trusted only once it has done what one eager step does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile.gpu import cuda
from benchsuite.compile.gpu.launching import Launcher, seen_through
from benchsuite.compile.gpu.splitting import split
from benchsuite.compile.program import replay
from benchsuite.compile.recording import Recording, Untraceable
from benchsuite.errors import last_line

ROUNDING = {"rtol": 1e-5, "atol": 1e-7}
LARGEST_ERROR = 0.01  # as a share of the step's change, since an optimizer magnifies the rounding of a tiny gradient


class GraphProgram:
    """A call returns without waiting, so the host prepares the next one, such as its batch, while the GPU works."""

    def __init__(self, recording: Recording, device: str) -> None:
        """It runs the step once."""
        parts = split(recording)
        self._host = replay(parts.host)
        self._message = torch.from_numpy(parts.message)
        self._received = torch.empty_like(self._message, device=device)
        self._launcher = Launcher(parts.operations, recording, {parts.message_block: self._received}, device)
        self._send()
        self._replay = cuda.captured(self._launcher.launch)

    def _send(self) -> NDArray[Any] | None:
        result = self._host()
        cuda.upload(self._received, self._message)
        return result

    def __call__(self, times: int = 1) -> NDArray[Any] | Tensor | None:
        for _ in range(times):
            result = self._send()
            self._replay()
        return self._launcher.result if result is None else result


def checked_graph(recording: Recording, eagerly: Callable[[], Tensor | None], device: str) -> GraphProgram:
    """It leaves all state as it was, and raises Untraceable unless the graph does what `eagerly` does."""
    split(recording)  # so that nothing runs for a step that can't be a graph
    state = _changed_by(recording)
    before = [tensor.clone() for tensor in state]

    @contextmanager
    def undone() -> Iterator[None]:
        try:
            with cuda.generators_kept():
                yield
        finally:
            for tensor, values in zip(state, before):
                tensor.copy_(values)

    def outcome(step: Callable[[], Any]) -> list[Tensor]:
        with undone():
            result = step()
            return [torch.as_tensor(part).detach().clone() for part in (*state, result) if part is not None]

    expected = outcome(eagerly)
    with undone():
        program = _captured(recording, device)
    if not all(map(_agrees, outcome(program), expected, [*before, torch.zeros(())])):
        raise Untraceable("its CUDA graph did not give what an eager step gave")
    return program


def _captured(recording: Recording, device: str) -> GraphProgram:
    try:
        return GraphProgram(recording, device)
    except RuntimeError as error:
        if cuda.fault_of(error):  # it may pass, and going eager for it would change the run's bits
            raise
        raise Untraceable(f"CUDA can't capture it ({last_line(str(error))})") from None


def _changed_by(recording: Recording) -> list[Tensor]:
    """The parts of lasting tensors that it writes."""
    memories = {block: torch.from_numpy(memory) for block, memory in recording.live.items()} | recording.resident
    written = dict.fromkeys(window for operation in recording.operations for window in operation.written)
    views = [seen_through(window, memories[window.block]) for window in written if window.block in memories]
    return [view[tuple(slice(None if stride else 1) for stride in view.stride())] for view in views]


def _agrees(found: Tensor, expected: Tensor, before: Tensor) -> bool:
    if not found.is_floating_point():
        return torch.equal(found, expected)
    is_close = torch.isclose(found, expected, equal_nan=True, **ROUNDING)
    error = (found - expected).masked_fill(is_close, 0).norm()
    change = (expected - before).nan_to_num(0, 0, 0).norm()
    return bool(error <= LARGEST_ERROR * change)
