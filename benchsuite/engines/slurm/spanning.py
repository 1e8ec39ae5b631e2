"""A run that spans nodes: its job starts the ranks with srun, and records what they could not.

A rank can't always do that itself. MPI may end or block it in C code, and Slurm then kills all that srun started.
"""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchsuite.engines.slurm.payload import load_tasks
from benchsuite.engines.slurm.stopping import until_time_is_up
from benchsuite.errors import NotFinite
from benchsuite.runs.claims import Claimed
from benchsuite.runs.files import read_json, write_json
from benchsuite.scheduling import mpi, worker
from benchsuite.scheduling.task import full_name

STARTED = "All ranks have started."
RANK = "import sys; from benchsuite.engines.slurm.spanning import be_rank; be_rank(*sys.argv[1:])"


@dataclass
class SpanningJob:
    payload: Path
    search_path: list[str]
    plugin: str  # srun's --mpi
    start_limit: float

    def work(self, index: int) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a job that is cancelled or requeued has not failed
        run = load_tasks(self.payload, self.search_path)[index].run
        while run.is_claimed():
            time.sleep(5)
        earlier_attempts = run.recorded_status()["attempts"]
        log = self.payload.with_name(f"srun_{uuid.uuid4().hex[:12]}.log")
        print(f"srun and MPI log to {log}", flush=True)
        error_file = log.with_suffix(".error")
        error = self.launch(index, log, error_file)
        if error is None:
            return
        with suppress(Claimed), run.claim():  # if it is claimed, another sweep has taken over
            status = run.recorded_status()
            if status["status"] == "done":
                return
            was_stopped = status["status"] == "stopped" and status["attempts"] > earlier_attempts
            first = read_json(error_file)
            if first:  # rank 0 may have recorded only what followed from it
                run.end_in_failure(first["error"], first["diverged"])
            elif not was_stopped:
                run.end_in_failure(error)
        sys.exit(error)

    def launch(self, index: int, log: Path, error_file: Path) -> str | None:
        """Returns what went wrong, if anything did."""
        options = ["--unbuffered", f"--mpi={self.plugin}", "--kill-on-bad-exit=1"]
        arguments = [str(self.payload), str(index), str(error_file), *self.search_path]
        command = ["srun", *options, sys.executable, "-u", "-P", "-c", RANK, *arguments]
        with open(log, "wb") as output:
            srun = subprocess.Popen(command, stdout=output, stderr=output)

        def has_started() -> bool:
            return STARTED.encode() in log.read_bytes()

        deadline = time.monotonic() + self.start_limit
        while srun.poll() is None and not has_started():
            if time.monotonic() > deadline:
                error = mpi.with_output(mpi.describe_hang(self.start_limit), log)
                srun.terminate()  # Slurm ends what is left of the ranks with the job
                return error
            time.sleep(0.2)
        code = srun.wait()
        if code == 0:
            return None
        if has_started():
            return mpi.with_output(f"The ranks ended before their run did (exit code {code}).", log)
        advice = f"Check that Slurm(mpi={self.plugin!r}) is in `srun --mpi=list` and suits the MPI library."
        return mpi.with_output(f"MPI did not start (exit code {code}). {advice}", log)


def be_rank(payload: str, index: str, error_file: str, *search_path: str) -> None:
    """srun started us, and ends the other ranks if we fail."""
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    reports: list[dict[str, Any]] = []

    def keep_first(progress: dict[str, Any]) -> None:
        if progress and not reports:
            reports.append(progress)

    def run() -> None:
        task.target_function(**task.kwargs)

    try:
        task = load_tasks(Path(payload), list(search_path))[int(index)]
        mpi.prepare_for_srun()
        world = mpi.join(task.ranks)
        if world.rank == 0:
            print(STARTED, flush=True)
        worker.redirect_output(str(task.output))
        worker.listener = keep_first
        if world.rank > 0:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # or rank 0 could wait for us in a collective for ever
            run()
        elif not until_time_is_up(run, lambda: bool(reports)):
            os._exit(1)
    except BaseException as error:
        ending = worker.ending_by(error)
        text = f"On rank {os.environ['SLURM_PROCID']}:\n{ending.detail}"
        with suppress(OSError):
            print(text, flush=True)
            failure = {"error": text, "diverged": full_name(NotFinite) in ending.raised}
            write_json(Path(error_file), failure, replace=False)
        os._exit(1)  # an orderly exit would wait for the other ranks
