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
SMALL = 32  # numbers. Such arrays go into the structure, since a file can list only about a million.


def storable(value: Any) -> bool:
    try:
        _encode(value, {})
    except (TypeError, RecursionError):
        return False
    return True


def checksum(value: Any) -> int:
    return _checksum(_as_arrays(value))


def _as_arrays(value: Any) -> Arrays:
    arrays: Arrays = {}
    arrays["structure"] = np.frombuffer(json.dumps(_encode(value, arrays)).encode(), np.uint8)
    return arrays


def save(path: Path, value: Any, durable: bool = True) -> None:
    arrays = _as_arrays(value)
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
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(array.data, zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), total))
    return total


def _encode(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        if value.size <= SMALL:
            shape = value.shape if isinstance(value, np.ndarray) else None
            return {"small": [value.dtype.str, shape, value.tobytes().hex()]}
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")
        return {"array": name}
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
        case {"small": [dtype, shape, digits]}:
            numbers = np.frombuffer(bytearray.fromhex(digits), dtype)
            return numbers[0] if shape is None else numbers.reshape(shape)
        case {"scalar": name}:
            return arrays[name][()]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
        case list():
            return [_decode(item, arrays) for item in value]
    return value
