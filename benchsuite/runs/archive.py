"""Nested plain data and arrays in one safetensors file. Reading one runs no code and notices damage."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from benchsuite.errors import BadInput
from benchsuite.runs.files import write_whole

Arrays = dict[str, NDArray[Any]]


def storable(value: Any) -> bool:
    try:
        _encode(value, {})
    except (TypeError, RecursionError):
        return False
    return True


def save(path: Path, value: Any, durable: bool = True) -> None:
    arrays: Arrays = {}
    arrays["structure"] = np.frombuffer(json.dumps(_encode(value, arrays)).encode(), np.uint8)
    arrays["checksum"] = np.array([_checksum(arrays)], np.uint32)
    write_whole(path, safetensors.numpy.save(arrays), durable)


def load(path: Path) -> Any:
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        if int(arrays.pop("checksum")[0]) != _checksum(arrays):
            raise ValueError("its checksum is wrong")
        return _decode(json.loads(arrays["structure"].tobytes()), arrays)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise BadInput(f"{path} is damaged, or was not written by benchsuite: {error}") from None


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(array.data, zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum))
    return checksum


def _encode(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        arrays[name := str(len(arrays))] = np.asarray(value, order="C")
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return [_encode(item, arrays) for item in value]
    if type(value) is tuple:
        return {"tuple": _encode(list(value), arrays)}
    if type(value) is dict:
        return {"dict": _encode([[key, item] for key, item in value.items()], arrays)}
    raise TypeError(f"a {type(value).__name__} can't be saved; use numbers, text, arrays, lists, tuples and dicts")


def _decode(value: Any, arrays: Arrays) -> Any:
    match value:
        case {"array": name}:
            return arrays[name]
        case {"scalar": name}:
            return arrays[name][()]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
        case list():
            return [_decode(item, arrays) for item in value]
    return value
