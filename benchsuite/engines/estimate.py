"""What a sweep will cost, from a few seconds of trial runs on this machine."""

import statistics
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from benchsuite.engines.local import make_scheduler
from benchsuite.experiment.precedents import KEPT_BUFFER_BYTES
from benchsuite.experiment.settings import AlgorithmSettings, OffPolicySettings
from benchsuite.runs.progress import read_rows
from benchsuite.worklist import Locator, RunTask, unfinished
from benchsuite.worklist.words import count

TRIAL = {
    "max_wall_time": 2.0,
    "eval_episodes": 1,
    "eval_step_limit": 100,
    "eval_every": 0,
    "warmup_steps": 0,
    "target_return": None,
    "device": "cpu",
}


def describe_cost(tasks: list[RunTask]) -> str:
    families = defaultdict(list)
    for task in (todo := unfinished(tasks)):
        if isinstance(task.variant.settings, AlgorithmSettings):
            families[task.variant.code].append(task)
    hours = disk = 0.0
    with tempfile.TemporaryDirectory() as folder:
        # The first and last variant of each algorithm and env, which tend to be a grid's extremes.
        trials = {
            code: [_trial(task, Path(folder)) for task in {task.variant: task for task in (runs[0], runs[-1])}.values()]
            for code, runs in families.items()
        }
        for outcome in make_scheduler(None, (trial for pair in trials.values() for trial in pair)).run():
            if outcome.error:
                return f"The cost is unknown, because a trial run failed:\n{outcome.error}"
        for code, runs in families.items():
            seconds, fixed, per_epoch = map(statistics.mean, zip(*map(_measure, trials[code])))
            for task in runs:
                settings = task.variant.settings
                assert isinstance(settings, AlgorithmSettings)
                hours += min(seconds * task.steps, (settings.max_wall_time or float("inf")) * task.ranks) / 3600
                disk += fixed + per_epoch * settings.epochs
                may_be_continued = isinstance(settings, OffPolicySettings) and not settings.follows_budget
                if may_be_continued and task.memory <= KEPT_BUFFER_BYTES:
                    disk += task.memory
    replay = max((task.memory for task in todo if isinstance(task.variant.settings, OffPolicySettings)), default=0)
    unknown = len(todo) - sum(map(len, families.values()))
    return (
        "Estimate, from trial runs on this machine's processor: "
        f"{hours:,.2f} core-hours and {disk / 1e6:,.1f} MB of disk"
        + f", and up to {replay / 1e6:,.0f} MB for each run's replay buffer while it runs" * bool(replay)
        + f", not counting {count(unknown, 'run')} of training functions" * bool(unknown)
        + "."
    )


def _trial(task: RunTask, folder: Path) -> RunTask:
    settings = task.variant.settings
    settings = settings.model_copy(
        update={name: value for name, value in TRIAL.items() if name in type(settings).model_fields}
    )
    code = replace(task.variant.code, callbacks=())  # they may report to the outside
    return RunTask(replace(task.variant, settings=settings, code=code), task.seed, folder, Locator(), 1, None)


def _measure(trial: RunTask) -> tuple[float, float, float]:
    """Seconds per step, bytes per run, and bytes per epoch."""
    rows, run = read_rows(trial.run.progress_file), trial.run
    growing = sum(path.stat().st_size for path in (run.progress_file, *run.path.glob("events.*")))
    checkpoints = sum(path.stat().st_size for path in run.checkpoint_folder.glob("epoch_*"))
    total = sum(path.stat().st_size for path in run.path.rglob("*") if path.is_file())
    kept = getattr(trial.variant.settings, "keep_checkpoints", 1)
    return 1 / float(rows[-1]["time/steps_per_second"]), total - growing + (kept - 1) * checkpoints, growing / len(rows)
