"""A compiled function that Python can call, and that a program can call without Python."""

import ctypes
from typing import Any

from numpy.typing import NDArray

SIGNATURE = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)


class NativeFunction:
    """It takes the address of a contiguous array, and its number of rows."""

    def __init__(self, address: int) -> None:
        self.address = address

    def __call__(self, array: NDArray[Any]) -> None:
        SIGNATURE(self.address)(array.ctypes.data, len(array))
