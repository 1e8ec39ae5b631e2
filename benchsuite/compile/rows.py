"""Tell from its graph whether a function treats each row of a batch by itself."""

from typing import Any

from benchsuite.compile.kernels import KERNELS
from benchsuite.compile.recording import Recording

PROBE_ROWS = 53  # a size that no other axis is likely to have, so the row axis can be followed through a trace
# Operators whose shapes show whether they mix rows. Those of `sort` or `cumsum` don't.
UNDERSTOOD = {*KERNELS, "constant", "convolution", "avg_pool2d", "elu", "gelu", "leaky_relu", "silu"}


def couples_rows(recording: Recording, other_size: Recording, length: int = 1) -> bool:
    """Whether a row's result can depend on other rows, on its place, or on the number of rows.

    It can't if the two recordings, made on batches of different sizes, differ in nothing but one
    axis of each tensor, and every operator that reads whole rows carries that axis through.
    A row is `length` samples.
    """
    assert recording.result is not None
    if recording.result.shape[:1] != (PROBE_ROWS * length,) or len(recording.operations) != len(other_size.operations):
        return True
    whole_rows = [PROBE_ROWS], [PROBE_ROWS * length]
    by_row: set[int] = set()  # blocks that hold a part for each row
    for small, large in zip(recording.operations, other_size.operations):
        windows = list(zip((*small.inputs(), small.output), (*large.inputs(), large.output)))
        row_axes = [
            [axis for axis, (a, b) in enumerate(zip(one.shape, other.shape)) if a != b] for one, other in windows
        ]
        by_row.update(
            one.block
            for one, other in windows
            if recording.blocks[one.block].size != other_size.blocks[other.block].size
        )
        if small.name not in UNDERSTOOD:
            return True
        if small.name != large.name or _numbers(small.arguments) != _numbers(large.arguments):
            return True
        for (window, _), axes in zip(windows, row_axes):
            if window.block in by_row and [window.shape[axis] for axis in axes] not in whole_rows:
                return True  # some rows only, or rows against rows
        if any(row_axes[:-1]) and not row_axes[-1]:
            return True  # a reduction over rows
        if small.name == "log_softmax" and small.arguments["dim"] % len(small.output.shape) in row_axes[-1]:
            return True
        if small.name in ("convolution", "avg_pool2d") and (row_axes[0] != [0] or any(row_axes[1:-1])):
            return True
        if small.name in ("mm", "mv", "addmm") and 0 in row_axes[-2]:
            return True  # a product that sums over rows
    return False


def _numbers(arguments: dict[str, Any]) -> list[Any]:
    """The Python numbers among an operator's arguments. A constant counts as one if it is the same all over."""
    if content := arguments.get("content"):
        return [content[:8] if content == (content[:8] * len(content))[: len(content)] else content]
    return [value for value in arguments.values() if isinstance(value, int | float)]
