"""Object code for this processor: emit it, name it by all that it depends on, and load it."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding

from benchsuite.machine_code import processor
from benchsuite.machine_code.store import kept


def target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(processor.NAME, processor.FEATURES, opt=2, jit=True)


def identity(sources: Any) -> str:
    """Of machine code that is made from these sources here."""
    facts = llvmlite.__version__, binding.get_process_triple(), processor.NAME, processor.FEATURES
    own = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(repr((facts, own, sources)).encode()).hexdigest()[:32]


def load(name: str, make: Callable[[], bytes]) -> Any:
    """An engine that holds the object code of this name. Its functions' addresses last as long as it does."""
    machine = target_machine()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(kept(name, make)))
    engine.finalize_object()
    return engine
