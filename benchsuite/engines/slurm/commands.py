"""Slurm's own commands. The queue and the run folders are asked, never Slurm's accounting."""

import shutil
import subprocess
from pathlib import Path

from benchsuite.errors import BadInput

FOLDER = ".slurm"  # in the log folder, with a folder per submission that has the name of its jobs


def ask(*command: str) -> str:
    if not shutil.which(command[0]):
        raise BadInput(f"{command[0]} was not found. Use Slurm from a cluster's login node.")
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise BadInput(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout


def queued_jobs(log_dir: Path) -> dict[str, str]:
    """The state of each of a log folder's jobs that Slurm still has, by id. They go by name, since ids are reused."""
    if not (names := [path.name for path in (log_dir / FOLDER).glob("benchsuite-*")]):
        return {}
    listing = ask("squeue", "--noheader", "--array", "--format=%i %T", f"--name={','.join(names)}")
    return dict(line.split() for line in listing.splitlines())
