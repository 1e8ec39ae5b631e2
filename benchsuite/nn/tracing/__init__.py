"""Record a torch function once, then replay it as NumPy calls on preallocated buffers."""

from benchsuite.nn.tracing.guards import Guards, Live
from benchsuite.nn.tracing.program import Program, aligned, make_program, note
from benchsuite.nn.tracing.purity import record_pure
from benchsuite.nn.tracing.recording import Recording, Untraceable, record
from benchsuite.nn.tracing.rows import PROBE_ROWS, couples_rows

__all__ = [
    "PROBE_ROWS",
    "Guards",
    "Live",
    "Program",
    "Recording",
    "Untraceable",
    "aligned",
    "couples_rows",
    "make_program",
    "note",
    "record",
    "record_pure",
]
