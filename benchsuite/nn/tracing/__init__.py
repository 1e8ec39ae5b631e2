"""Record a torch function once, then replay it as NumPy calls on preallocated buffers."""

from benchsuite.nn.tracing.program import Program, aligned, check_kernels, make_program, note
from benchsuite.nn.tracing.recording import Recording, Untraceable, record

__all__ = ["Program", "Recording", "Untraceable", "aligned", "check_kernels", "make_program", "note", "record"]
