"""Load a task's kernels. Numba takes longer to start than a short run to train, so it is needed only to compile."""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchsuite.machine_code.objects import identity, load

SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
Kernel = ctypes.PYFUNCTYPE(ctypes.c_int64)  # declared arguments would be converted anew at each call


def _compile(task: str, record: np.dtype[Any]) -> bytes:
    from benchsuite.envs.classic.kernels import object_code

    return object_code(task, record)


@cache
def _engine(task: str, record: np.dtype[Any]) -> Any:
    name = f"{task}-{identity([SOURCES, version('numba'), record.descr])}"
    return load(name, partial(_compile, task, record))


def address_of(name: str, task: str, records: np.ndarray[Any, Any]) -> int:
    return int(_engine(task, records.dtype).get_function_address(name))


def load_kernel(name: str, task: str, records: np.ndarray[Any, Any]) -> Callable[[], int]:
    """Bound to these records, which the caller must keep."""
    kernel = Kernel(address_of(name, task, records))
    return partial(kernel, ctypes.c_void_p(records.ctypes.data), ctypes.c_int64(len(records)))
