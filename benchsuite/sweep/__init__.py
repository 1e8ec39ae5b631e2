"""Runs as tasks: where they live, and running many of them with a display."""

from benchsuite.sweep.locating import Locator
from benchsuite.sweep.running import run_sweep
from benchsuite.sweep.tasks import RunTask

__all__ = ["Locator", "RunTask", "run_sweep"]
