"""Record a torch function once, then replay it as compiled kernels on preallocated memory."""

from benchsuite.compile.graph import aligned
from benchsuite.compile.guards import Guards, Live
from benchsuite.compile.program import replay
from benchsuite.compile.purity import record_pure
from benchsuite.compile.recording import Recording, Untraceable, host, is_recording, outside, record
from benchsuite.compile.rows import PROBE_ROWS, couples_rows
from benchsuite.compile.step import Program, make_program, note

__all__ = [
    "PROBE_ROWS",
    "Guards",
    "Live",
    "Program",
    "Recording",
    "Untraceable",
    "aligned",
    "couples_rows",
    "host",
    "is_recording",
    "make_program",
    "note",
    "outside",
    "record",
    "record_pure",
    "replay",
]
