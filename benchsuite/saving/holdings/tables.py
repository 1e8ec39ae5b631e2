"""Large data that was there from the start. While it stays as it was, a checksum stands in for it."""

import pickle
import zlib
from typing import Any

import numpy as np

from benchsuite.saving.holdings.kinds import is_pandas

FEWEST_ITEMS = 64
FEWEST_BYTES = 4096


def table_checksum(value: Any) -> int | None:
    """None unless it is large and holds nothing but data."""
    size = value.size if isinstance(value, np.ndarray) or is_pandas(value) else 0
    if max(size, len(value) if type(value) in (dict, list, tuple, set) else 0) < FEWEST_ITEMS:
        return None
    sink = _Sink()
    try:
        _DataPickler(sink).dump(value)  # the quickest walk there is; the bytes are only summed
    except (TypeError, ValueError, RecursionError, pickle.PicklingError):
        return None
    return sink.checksum if sink.size >= FEWEST_BYTES else None


class _Sink:
    checksum = size = 0

    def write(self, content: Any) -> None:
        content = content.raw() if isinstance(content, pickle.PickleBuffer) else content
        self.checksum = zlib.crc32(content, self.checksum)
        self.size += len(content)


class _DataPickler(pickle.Pickler):
    def __init__(self, sink: _Sink) -> None:
        super().__init__(sink, protocol=5)
        self.fast = True  # equal data then gives equal bytes, whichever of its parts are one object

    def reducer_override(self, value: Any) -> Any:
        package = getattr(value if callable(value) else type(value), "__module__", None) or ""
        if package.partition(".")[0] not in ("builtins", "numpy", "pandas") or package.startswith("numpy.random"):
            raise TypeError("not data")
        return NotImplemented
