"""Compile all kernels to machine code, and load it."""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from llvmlite import binding, ir

from benchsuite.compile.kernels import control, products, sparse
from benchsuite.compile.kernels.language import FLOATS, KINDS, define_kernel
from benchsuite.compile.kernels.lines import LINES
from benchsuite.compile.kernels.maps import MAPS
from benchsuite.machine_code.objects import identity, load, target_machine

KERNELS: dict[tuple[str, str], Callable[..., None]] = {
    ("walk", ""): control.walk,
    ("repeat", ""): control.repeat,
    ("native", ""): control.native,
    **{key: item.write for key, item in MAPS.items()},
    **LINES,
    **{("tiled", dtype): partial(products.tiled, KINDS[dtype]) for dtype in FLOATS},
    **{("dots", dtype): partial(products.dots, KINDS[dtype]) for dtype in FLOATS},
    ("sparse", "float32"): sparse.sparse,
}


def _compile() -> bytes:
    source, machine = ir.Module(), target_machine()
    source.triple, source.data_layout = machine.triple, str(machine.target_data)
    for (name, dtype), body in KERNELS.items():
        define_kernel(source, f"{name}.{dtype}", body)
    module = binding.parse_assembly(str(source))
    module.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


# Now, since the files may be edited while this process lives.
IDENTITY = identity([path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))])


class Library:
    def __init__(self) -> None:
        self._engine = load(f"kernels-{IDENTITY}", _compile)
        self.addresses: dict[tuple[str, str], int] = {
            (name, dtype): self._engine.get_function_address(f"{name}.{dtype}") for name, dtype in KERNELS
        }
        if not all(self.addresses.values()):
            raise RuntimeError("the compiled kernels could not be loaded")
        self.walk: Callable[[Any], int] = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(self.addresses["walk", ""])


@cache
def library() -> Library:
    return Library()
