"""Record a torch function once, then replay it as compiled kernels on preallocated memory."""

from benchsuite.compile.compiler import Compiler
from benchsuite.compile.guards import Live
from benchsuite.compile.program import Program, replay
from benchsuite.compile.purity import trusted
from benchsuite.compile.recording import Recording, Untraceable, host, is_recording, outside, record
from benchsuite.compile.rows import couples_rows
from benchsuite.compile.step import Step, can_split, condition, live, note, watch

__all__ = [
    "Compiler", "Live", "Program", "Recording", "Step", "Untraceable", "can_split", "condition", "couples_rows", "host",
    "is_recording", "live", "note", "outside", "record", "replay", "trusted", "watch",
]  # fmt: skip
