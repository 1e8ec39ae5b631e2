"""Torch's own kernels, for arrays so large that its cost per call no longer counts.

They take one pass where NumPy takes several. The choice follows shapes and the processor, never a timing,
since it changes the last bits.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchsuite.compile.kernels import Calls, call

Array = NDArray[Any]
LARGE = 4096  # elements
LARGE_PRODUCT = 2 * 64**3  # multiplications
# With AVX-512, NumPy's products and tanh are the faster ones. Without, they take up to three times as long.
AVX2 = torch.backends.cpu.get_cpu_capability() == "AVX2"
tensor, aten = torch.from_numpy, torch.ops.aten


def fused_kernel(name: str, out: Array, *arguments: Any) -> Calls | None:
    """The calls for an operator, if torch runs it faster than the kernel of `kernels`."""
    arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
    if any(array.dtype != np.float32 for array in (out, *arrays)):
        return None
    if name in ("mm", "addmm"):
        inner = len(arrays[-1])
        plain = name == "mm" or (arguments[3:] == (1, 1) and not np.may_share_memory(out, arrays[0]))
        if AVX2 and plain and min(*out.shape, inner) >= 16 and out.size * inner >= LARGE_PRODUCT:
            return bound(getattr(torch, name), out, *arrays)
    elif name in ELEMENTWISE and out.size >= ELEMENTWISE[name][0]:
        return ELEMENTWISE[name][1](out, *arguments)
    return None


def bound(function: Callable[..., Any], out: Array, *arguments: Any, into: str = "out") -> Calls:
    tensors = [tensor(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments]
    yield partial(function, *tensors, **{into: tensor(out)})


def tanh(out: Array, values: Array) -> Calls:
    """As 2 sigmoid(2x) - 1, which is within 2e-7 of it."""
    yield call(np.add, out, values, values)
    yield from bound(torch.sigmoid, out, out)
    yield call(np.add, out, out, out)
    yield call(np.subtract, out, out, 1)


ELEMENTWISE: dict[str, tuple[int, Callable[..., Calls]]] = {  # the least size, and the kernel
    "relu": (LARGE, lambda out, values: bound(torch.clamp_min, out, values, 0)),
    "sigmoid": (LARGE // 16, partial(bound, torch.sigmoid)),
    **{
        name: (4 * LARGE, partial(bound, getattr(aten, name).grad_input, into="grad_input"))
        for name in ("tanh_backward", "sigmoid_backward", "threshold_backward")
    },
    **({"tanh": (LARGE // 2, tanh), "exp": (LARGE // 2, partial(bound, torch.exp))} if AVX2 else {}),
}
