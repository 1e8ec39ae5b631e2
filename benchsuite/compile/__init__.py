"""Record a torch function once, then replay it as NumPy calls on preallocated buffers."""

from benchsuite.compile.guards import Guards, Live
from benchsuite.compile.program import Program, aligned
from benchsuite.compile.purity import record_pure
from benchsuite.compile.recording import Recording, Untraceable, record
from benchsuite.compile.rows import PROBE_ROWS, couples_rows
from benchsuite.compile.step import make_program, note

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
