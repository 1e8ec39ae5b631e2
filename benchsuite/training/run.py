"""A run from claim to publication. This is the function that its task calls."""

import os
import socket
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from benchsuite.data.ranks import Ranks
from benchsuite.experiment.variant import Variant
from benchsuite.runs import events, provenance  # noqa: F401 (events: so that the warm server imports it)
from benchsuite.runs.claims import Claimed
from benchsuite.runs.directory import RunDirectory
from benchsuite.runs.files import write_json, write_whole
from benchsuite.runs.progress import to_csv
from benchsuite.scheduling import TryLater
from benchsuite.scheduling.limits import allowed_cpus
from benchsuite.training.evaluation import columns_of, mean_return
from benchsuite.training.function import call_function
from benchsuite.training.loop import Ending, Trainer

provenance.machine()  # once, before workers are forked


def make_run(
    variant: Variant, seed: int, ranks: int, folder: Path, git: dict[str, Any] | None, pause_at: int | None = None
) -> float | None:
    """Start, resume or skip a run, and return its score."""
    world, run = Ranks(ranks, getattr(variant.settings, "num_envs", ranks)), RunDirectory(folder)
    leads = world.rank == 0
    with ExitStack() as stack:
        try:
            stack.enter_context(run.claim()) if leads else None
        except Claimed:
            raise TryLater from None
        status = world.first(run.recorded_status())
        if status["status"] == "done":
            return status.get("score")
        # The user's process, in the in-process mode, gets its threads back.
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # threads would change the last bits of sums
            stack.enter_context(threadpool_limits(1, "blas"))
        if variant.settings.device == "cuda":  # so that runs repeat there too
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True, warn_only=True)
        cores = sorted(core for part in world.all(allowed_cpus()) for core in part)
        try:
            if leads:
                begin(run, variant.config(seed, ranks) | {"git": git}, status, cores)
            variant.code.enter()
            ending = (
                call_function(variant, seed, world, run)
                if variant.code.algorithm.is_function
                else Trainer(variant, seed, world, run).train(pause_at)
            )
            return publish(run, ending) if leads else None
        except BaseException as error:
            with suppress(OSError, RuntimeError):  # another rank, a full disk or a lost claim: the sweep records it
                stopped = isinstance(error, KeyboardInterrupt)
                run.end_attempt("stopped" if stopped else "failed", error=None if stopped else traceback.format_exc())
            raise


def begin(run: RunDirectory, config: dict[str, Any], status: dict[str, Any], cores: list[int]) -> None:
    for draft in run.path.rglob(".*.draft"):  # left by a kill
        draft.unlink(missing_ok=True)
    earlier = run.config() or {}
    if "versions" not in earlier:
        write_json(run.config_file, config | {"created": earlier.get("created", time.time())} | provenance.machine())
    elif any(earlier[key] != value for key, value in provenance.machine().items()):
        run.update_status(exact_resume=False, resumed_with=provenance.machine())
    attempt = {
        "host": os.environ.get("SLURMD_NODENAME") or socket.gethostname(),
        "cores": cores,
        "started": time.time(),
    }
    run.update_status(
        status="running", attempts=status["attempts"] + 1, error=None, history=[*status.get("history", []), attempt]
    )


def publish(run: RunDirectory, ending: Ending) -> float | None:
    if ending.paused_at:
        run.end_attempt("stopped", steps=ending.steps, stop_reason="paused", paused_at=ending.paused_at)
        return None
    score = mean_return(ending.evaluation) if ending.evaluation else None
    run.check_claim()
    write_whole(run.evaluation_file, to_csv(ending.evaluation, columns_of(ending.evaluation)))
    cut = sum(row.get("ending") == "cut" for row in ending.evaluation)
    run.end_attempt(
        "done",
        score=score,
        steps=ending.steps,
        stop_reason=ending.stop_reason,
        **({"cut_episodes": cut} if cut else {}),
    )
    return score
