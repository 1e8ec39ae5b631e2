"""The Slurm engine, and what it asks Slurm for."""

import math
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchsuite.engines.engine import Cluster, runs_of
from benchsuite.engines.estimate import describe_cost
from benchsuite.engines.slurm.commands import FOLDER, ask, queued_jobs
from benchsuite.engines.slurm.following import follow
from benchsuite.engines.slurm.submission import submit
from benchsuite.errors import BadInput, suggest
from benchsuite.scheduling import Task
from benchsuite.worklist import describe_plan
from benchsuite.worklist.words import count

SHORTEST_MINUTES = 3


@dataclass(frozen=True)
class Slurm(Cluster):
    """`nodes` jobs, each of which takes `cores` of one node (by default all) for `time`, and is requeued as often as
    needed.
    """

    ADVICE = " Other sbatch options go under options, as options.account."

    partition: str | None = None
    nodes: int = 1
    time: int | str = 240
    """Minutes, or Slurm's own notation, such as "12:00:00" or "2-0"."""
    cores: int | None = None
    gpus: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    """Further sbatch options, such as {"account": "lab", "mem": "64G"}."""
    setup: Sequence[str] = ()
    """Shell lines that each job runs first, such as "module load mpi"."""
    mpi: str = "pmi2"
    """srun's --mpi, for runs that span nodes."""

    def __post_init__(self) -> None:
        for name, value, least in (
            ("nodes", self.nodes, 1),
            ("cores", 1 if self.cores is None else self.cores, 1),
            ("gpus", self.gpus, 0),
        ):
            if type(value) is not int or value < least:
                raise BadInput(f"Slurm's {name} must be a whole number from {least}, not {value!r}.")
        if isinstance(self.setup, str):
            raise BadInput("Slurm's setup must be a list of lines.")
        # These go into a job script, where a line break would start a command.
        for text in (self.partition or "-", self.mpi, *map(str, self.options.values())):
            if not isinstance(text, str) or not text.isprintable():
                raise BadInput(f"{text!r} can't be the value of a Slurm option.")
        if odd := [name for name in self.options if not re.fullmatch(r"[a-z][a-z_-]*", str(name))]:
            raise BadInput(
                f"{odd[0]!r} is not the name of an sbatch option. Write it without its dashes, such as 'account'."
            )
        if self.minutes < SHORTEST_MINUTES:
            raise BadInput(
                f"Slurm's time must be at least {SHORTEST_MINUTES} minutes, to leave room for work before a job is "
                "warned."
            )

    @property
    def minutes(self) -> int:
        if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(self.time))):
            raise BadInput(f"Slurm's time must be minutes, or like '12:00:00' or '2-0', not {self.time!r}.")
        parts = list(map(int, match[2].split(":")))
        units = (60, 1, 1 / 60) if match[1] or len(parts) == 3 else (1, 1 / 60)
        return math.ceil(int(match[1] or 0) * 1440 + sum(part * unit for part, unit in zip(parts, units)))

    def node_cores(self) -> int:
        if self.cores:
            return self.cores
        listing = ask("sinfo", "--noheader", "--exact", "--format=%P %c")
        rows = [line.split() for line in listing.splitlines()]
        names = (
            self.partition.split(",")
            if self.partition
            else [name.rstrip("*") for name, _ in rows if name.endswith("*")]
        )
        if not (counts := [int(cores) for name, cores in rows if name.rstrip("*") in names]):
            raise BadInput(
                f"Slurm has no partition {self.partition!r}. "
                f"{suggest(self.partition or '', (name.rstrip('*') for name, _ in rows))}"
            )
        return min(counts)

    @property
    def makes_packs(self) -> bool:
        return True

    def check(self, tasks: Sequence[Task]) -> None:
        is_in_options = any(re.match(r"gpus|gres=.*gpu", f"{name}={value}") for name, value in self.options.items())
        if any(task.gpu for task in runs_of(tasks)) and not (self.gpus or is_in_options):
            raise BadInput("device is cuda, so ask for GPUs with Slurm(gpus=...).")

    def describe(self, tasks: Sequence[Task]) -> str:
        return f"{describe_plan(tasks, count(self.nodes, 'Slurm node'))}\n{describe_cost(runs_of(tasks))}"

    def submit(self, tasks: Sequence[Task], quiet: bool = False) -> list[str]:
        self.check(tasks)
        return submit(runs_of(tasks), self, quiet)

    def wait(self, tasks: Sequence[Task], jobs: Sequence[str], quiet: bool = False) -> str | None:
        return follow(runs_of(tasks), jobs, quiet)

    @classmethod
    def jobs(cls, log_dir: Path) -> dict[str, str] | None:
        was_used = (log_dir / FOLDER).is_dir()
        return queued_jobs(log_dir) if was_used and shutil.which("squeue") else None

    @classmethod
    def cancel(cls, log_dir: Path) -> int:
        ids = list(queued_jobs(log_dir))
        if ids:
            ask("scancel", *ids)
        return len(ids)
