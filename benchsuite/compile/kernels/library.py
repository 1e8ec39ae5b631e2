"""Compile all kernels to machine code, and load it."""

import ctypes
import hashlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding, ir

from benchsuite.compile.kernels import control, processor, products
from benchsuite.compile.kernels.language import FLOATS, KINDS, define_kernel
from benchsuite.compile.kernels.lines import LINES
from benchsuite.compile.kernels.maps import MAPS
from benchsuite.compile.kernels.store import kept

KERNELS: dict[tuple[str, str], Callable[..., None]] = {
    ("walk", ""): control.walk,
    ("repeat", ""): control.repeat,
    **{key: item.write for key, item in MAPS.items()},
    **LINES,
    **{("tiled", dtype): partial(products.tiled, KINDS[dtype]) for dtype in FLOATS},
    **{("dots", dtype): partial(products.dots, KINDS[dtype]) for dtype in FLOATS},
}


def _machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(processor.NAME, processor.FEATURES, opt=2, jit=True)


def _compile() -> bytes:
    source, machine = ir.Module(), _machine()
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


def _identity() -> str:
    """Of all that the machine code depends on."""
    facts = llvmlite.__version__, binding.get_process_triple(), processor.NAME, processor.FEATURES
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(repr((facts, sources)).encode()).hexdigest()[:32]


IDENTITY = _identity()  # now, since the files may be edited while this process lives


class Library:
    def __init__(self) -> None:
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(kept(f"kernels-{IDENTITY}", _compile)))
        self._engine.finalize_object()
        self.addresses: dict[tuple[str, str], int] = {
            (name, dtype): self._engine.get_function_address(f"{name}.{dtype}") for name, dtype in KERNELS
        }
        self.walk: Callable[[Any], int] = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(self.addresses["walk", ""])


@cache
def library() -> Library:
    return Library()
