"""A run from claim to publication. This is the function that its task calls."""

import copy
import os
import socket
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from benchsuite.compile.gpu.cuda import repeatable, using_gpu
from benchsuite.compile.kernels.library import library
from benchsuite.errors import BadInput, NotFinite
from benchsuite.experiment.inputs import MADE_OTHERWISE, Present, describe, record_of
from benchsuite.experiment.precedents import Precedent, precedents
from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.experiment.variant import Variant
from benchsuite.experiment.watch import Watch
from benchsuite.learning.randomness import set_generators_aside
from benchsuite.ranks import Ranks
from benchsuite.runs import events, provenance  # noqa: F401 (events: so that the warm server imports it)
from benchsuite.runs.claims import Claimed
from benchsuite.runs.directory import RunDirectory, hash_of
from benchsuite.runs.files import write_json, write_whole
from benchsuite.runs.progress import to_csv
from benchsuite.runs.secrets import environment_secrets, scrub, scrub_file
from benchsuite.scheduling import Retold, TryLater
from benchsuite.scheduling.limits import allowed_cpus
from benchsuite.scheduling.turns import current_player, kept_apart
from benchsuite.training.evaluation import columns_of, mean_return
from benchsuite.training.function import call_function
from benchsuite.training.loop import Ending
from benchsuite.training.takeover import train

MOST_PRECEDENTS = 2  # to try, since each may cost an epoch
UNRECORDED = (OSError, RuntimeError)  # on another rank, a full disk or a lost claim; then the sweep records it

provenance.machine()  # once, before workers are forked
library()  # likewise, and before any run, which would take the kernels' file for an input


def make_run(
    variant: Variant,
    seed: int,
    ranks: int,
    folder: Path,
    git: dict[str, Any] | None,
    present: Present,
    pause_at: int | None = None,
    relatives: Sequence[Path] = (),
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
        earlier = status if status["status"] == "done" else run.journal()
        change = leads and variant.first_change(earlier, copy.copy(present))  # a copy looks afresh
        if change:
            raise BadInput(MADE_OTHERWISE.format(change))
        if status["status"] == "done":
            return status.get("score")
        stack.enter_context(one_thread())
        stack.enter_context(kept_apart(set_generators_aside))
        cores = sorted(core for part in world.all(allowed_cpus()) for core in part)
        stack.enter_context(ending_recorded(run, variant, leads))
        if leads:
            config = variant.config(seed, ranks, hash_of(folder.parent)) | {"git": git}
            begin(run, config, provenance.machine_with(variant.code.packages), status, cores)
        variant.enter()
        if current_player():
            run.add_note("It ran in a pack, so its times include the other runs' turns.")
        found = world.first(usable_precedents(variant, seed, ranks, run, relatives, present, pause_at) if leads else [])
        watch = watch_for(variant, present, run, world.rank, found)
        with device_for(variant), watch.watching():
            if variant.code.algorithm.is_function:
                ending = call_function(variant, seed, world, run)
            else:
                ending = train(variant, seed, world, run, found, pause_at)
        seen = world.gather((watch.inputs, watch.overwritten))
        if not leads:
            return None
        for key in sorted({key for _, overwritten in seen for key in overwritten}):
            run.add_note(
                f"{describe(key)} changed as the run used it, so it counts as output and its edits go unnoticed."
            )
        all_inputs = [run.journal()["inputs"], *(inputs for inputs, _ in seen)]
        return publish(run, ending, record_of(all_inputs, variant.code.original_root))


def device_for(variant: Variant) -> AbstractContextManager[None]:
    if variant.settings.device == "cpu":
        return nullcontext()
    return repeatable() if variant.code.algorithm.is_function else using_gpu()


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads would change the last bits of sums. The user's process, in the in-process mode, gets them back."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
            stack.enter_context(threadpool_limits(1, "blas"))
        yield


@contextmanager
def ending_recorded(run: RunDirectory, variant: Variant, leads: bool) -> Iterator[None]:
    """Record an error or a stop, and leave no secret in the error or in the run's output."""
    secrets = variant.secrets
    try:
        try:
            yield
        finally:
            secrets |= environment_secrets()  # the run may have loaded more, as from a .env file
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            with suppress(*UNRECORDED):
                run.end_attempt("stopped", error=None)
            raise
        text = traceback.format_exc()
        clean = scrub(text, secrets)
        with suppress(*UNRECORDED):
            run.end_in_failure(clean, diverged=isinstance(error, NotFinite))
        if clean != text:
            raise Retold(error, clean) from None
        raise
    finally:
        if secrets:
            with suppress(OSError, ValueError):
                sys.stdout.flush()
        if leads:
            scrub_file(run.output_file, secrets)


def usable_precedents(
    variant: Variant,
    seed: int,
    ranks: int,
    run: RunDirectory,
    relatives: Sequence[Path],
    present: Present,
    pause_at: int | None,
) -> list[Precedent]:
    """Those that this machine can use now. A run that has a checkpoint needs none."""
    if not relatives or run.checkpoint_files():
        return []
    assert isinstance(variant.settings, AlgorithmSettings)
    most_steps = (pause_at or variant.settings.epochs) * variant.settings.epoch_steps
    present = copy.copy(present)
    usable = (
        precedent
        for precedent in precedents(variant, seed, ranks, relatives)
        if precedent.steps <= most_steps
        and precedent.config.get("cpu") == provenance.machine()["cpu"]
        and not variant.first_change(precedent.status, present)
    )
    return list(islice(usable, MOST_PRECEDENTS))


def watch_for(variant: Variant, present: Present, run: RunDirectory, rank: int, found: list[Precedent]) -> Watch:
    settings = dict(variant.values)
    start = settings.pop("init_from", None)  # its content counts, wherever it is
    ignored = [run.path, start] if variant.start_digest else [run.path]
    if variant.dataset:  # likewise
        del settings["dataset"]
        ignored += list(variant.dataset.paths)
    ignored += [precedent.run.path for precedent in found]
    return Watch(variant.code, settings, present, ignored, partial(run.note_input, rank, variant.code.original_root))


def begin(
    run: RunDirectory, config: dict[str, Any], machine: dict[str, Any], status: dict[str, Any], cores: list[int]
) -> None:
    for draft in run.path.rglob(".*.draft"):  # left by a kill
        draft.unlink(missing_ok=True)
    earlier = run.config() or {}
    if "versions" not in earlier:
        write_json(run.config_file, config | {"created": earlier.get("created", time.time())} | machine)
    elif provenance.differs(earlier, machine):
        run.update_status(exact_resume=False, resumed_with=machine)
    attempt = {
        "host": os.environ.get("SLURMD_NODENAME") or socket.gethostname(),
        "cores": cores,
        "started": time.time(),
    }
    run.update_status(
        status="running", attempts=status["attempts"] + 1, error=None, history=[*status.get("history", []), attempt]
    )


def publish(run: RunDirectory, ending: Ending, read: dict[str, Any]) -> float | None:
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
        **read,
    )
    for journal in run.journal_files():
        journal.unlink()
    return score
