"""Data as compressed text, which the page unpacks when it first needs it. `page/packing.js` is the other half."""

import base64
import json
import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def pack(description: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]] | None = None) -> str:
    """A line of JSON, then each array with its values' first bytes together, and so on, which compresses well."""
    arrays = arrays or {}
    layout = [(name, array.dtype.name, len(array)) for name, array in arrays.items()]
    parts = [json.dumps({**description, "arrays": layout}, allow_nan=False).encode(), b"\n"]
    for array in arrays.values():
        parts.append(array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes())
    return base64.b64encode(zlib.compress(b"".join(parts), 3)).decode()


def plain(value: Any) -> Any:
    """For JSON, which has no number that is not finite."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [dict(zip(table.columns, map(plain, row))) for row in table.itertuples(index=False)]
