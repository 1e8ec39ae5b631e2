"""Call a recording's operators on the GPU. It is done only to capture them, so it need not be fast."""

import torch
from torch import Tensor

from benchsuite.compile.gpu.splitting import with_windows
from benchsuite.compile.internals import bound
from benchsuite.compile.recording import Operation, Recording, Window, bytes_of, leaves, windows_changed, windows_read


def seen_through(window: Window, memory: Tensor) -> Tensor:
    """`memory` is the bytes of the window's block."""
    view = torch.empty(0, dtype=window.dtype, device=memory.device)
    return view.set_(memory.untyped_storage(), window.offset, window.shape, window.strides)


class Launcher:
    """Blocks that last are made here, outside a graph's memory. The others are freed after their last use."""

    def __init__(
        self, operations: list[Operation], recording: Recording, given: dict[int, Tensor], device: str
    ) -> None:
        self._sizes = recording.sizes
        self._device = device
        self._blocks = recording.resident | given
        self._contents: dict[int, Tensor] = {}  # of constants that are changed later
        self._operations: list[Operation] = []
        written = {window.block for operation in operations for window in operation.written}
        for operation in operations:
            self._prepare(operation, written)
        self._lasting = set(self._blocks)
        self._last_uses = {
            window.block: operation
            for operation in self._operations
            for window in (*windows_read(operation), *windows_changed(operation))
        }
        self._source = recording.result if recording.result and recording.result.block in recording.on_gpu else None
        self.result: Tensor | None = None
        if self._source:
            self._last_uses.pop(self._source.block, None)
            self.result = torch.empty(self._source.shape, dtype=self._source.dtype, device=device)

    def _prepare(self, operation: Operation, written: set[int]) -> None:
        if operation.operator:
            self._operations.append(operation)
            return
        (window,) = windows_changed(operation)
        if operation.name == "constant":
            self._contents[window.block] = torch.from_numpy(operation.arguments["content"]).to(self._device)
        if window.block in written:
            self._operations.append(operation)
        else:
            self._launch(operation)

    def launch(self) -> None:
        try:
            for operation in self._operations:
                with torch.set_grad_enabled(operation.has_gradients):
                    self._launch(operation)
                for window in (*windows_read(operation), *windows_changed(operation)):
                    if self._last_uses.get(window.block) is operation and window.block not in self._lasting:
                        self._blocks.pop(window.block, None)
            if self._source and self.result is not None:
                self.result.copy_(self._tensor(self._source))
        finally:
            self._blocks = {block: self._blocks[block] for block in self._lasting}

    def _launch(self, operation: Operation) -> None:
        if operation.operator:
            self._call(operation)
            return
        (window,) = windows_changed(operation)
        if operation.name == "fill":
            self._tensor(window).fill_(operation.arguments["value"])
        else:
            content = self._contents[window.block]
            self._memory(window.block)[: len(content)].copy_(content)

    def _call(self, operation: Operation) -> None:
        arguments = with_windows(operation, self._tensor)
        given = {id(item) for item in leaves(list(arguments.values())) if isinstance(item, Tensor)}
        returned = bound(operation.operator, arguments, on_cpu=False)()
        results = [item for item in leaves(returned) if id(item) not in given]
        for window, result in zip(operation.results, results, strict=True):
            if window:
                self._keep(window, result)

    def _keep(self, window: Window, result: Tensor) -> None:
        """Later operators read it by its recorded layout."""
        memory = bytes_of(result.untyped_storage())
        is_alike = (result.storage_offset(), result.stride()) == (window.offset, window.strides)
        if is_alike and window.block not in self._blocks and len(memory) >= self._sizes[window.block]:
            self._blocks[window.block] = memory
        else:
            self._tensor(window).copy_(result)

    def _memory(self, block: int) -> Tensor:
        if block not in self._blocks:
            self._blocks[block] = torch.empty(self._sizes[block], dtype=torch.uint8, device=self._device)
        return self._blocks[block]

    def _tensor(self, window: Window) -> Tensor:
        return seen_through(window, self._memory(window.block))
