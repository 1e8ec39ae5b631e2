"""Model: settings and a grid in, tasks out, results back."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from benchsuite.errors import BadInput, RunsFailed
from benchsuite.experiment.grid import Grid
from benchsuite.experiment.plan import choose_ranks, expand, whole_number
from benchsuite.experiment.probe import probe
from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.runs.provenance import git_state
from benchsuite.sweep import Locator, RunTask, run_sweep
from benchsuite.sweep.plan import describe_plan
from benchsuite.sweep.running import make_scheduler, unfinished
from benchsuite.sweep.tasks import check_writable

if TYPE_CHECKING:
    from pandas import DataFrame

    from benchsuite.analysis.results import Results

STALL_LIMIT = 3600.0
CONFIRMATION_SEED = 1_000_000


class Model:
    """An experiment: algorithms on envs. `alg` and `env` may be lists.

    `alg` is a name, an algorithm subclass or a training function. `env` is a Gymnasium id, `"module:Id"`,
    or a class or function that makes an env. Run `i` of each variant has the seed `seed + i`.
    """

    def __init__(self, alg: Any, env: Any, log_dir: str | os.PathLike[str] = "runs", seed: int = 0, name: str | None = None) -> None:
        self.algs, self.envs = (list(item) if isinstance(item, list | tuple) else [item] for item in (alg, env))
        if not self.algs or not self.envs:
            raise BadInput("Model needs at least one algorithm and one env.")
        if not isinstance(log_dir, str | os.PathLike) or not isinstance(name, str | None):
            raise BadInput(f"log_dir must be a path and name must be text, not {log_dir!r} and {name!r}.")
        self.log_dir = Path(os.path.abspath(os.path.expanduser(log_dir)))
        self.seed, self.name = whole_number("seed", seed, 0), name
        self.tasks: list[RunTask] = []

    def compile(
        self,
        num_runs: int = 1,
        num_cores: int | None = None,
        cores_per_run: int | None = None,
        param_grid: Any = None,
        *,
        defaults: bool = True,
        depends_on: str | Path | Iterable[str | Path] = (),
        retries: int = 0,
        time_limit: float | None = None,
        stall_limit: float | None = None,
        in_process: bool = False,
        **overrides: Any,
    ) -> Self:
        """Check all that can be checked before training, and fill `tasks`. It writes nothing.

        `overrides` are settings. The manual's API page describes the other arguments.
        """
        num_runs, retries = whole_number("num_runs", num_runs, 1), whole_number("retries", retries, 0)
        num_cores = None if num_cores is None else whole_number("num_cores", num_cores, 1)
        cores_per_run = None if cores_per_run is None else whole_number("cores_per_run", cores_per_run, 1)
        for option, seconds in (("time_limit", time_limit), ("stall_limit", stall_limit)):
            if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
                raise BadInput(f"{option} must be a positive number of seconds, not {seconds!r}.")
        if misplaced := overrides.keys() & {"alg", "env", "seed", "log_dir", "name"}:
            raise BadInput(f"Give {min(misplaced)} to Model(...), not to compile().")
        cores = make_scheduler(num_cores, ()).num_cores
        if cores_per_run and cores_per_run > cores:
            raise BadInput(f"cores_per_run is {cores_per_run}, but there are only {cores} cores for that many ranks. Lower it, or raise num_cores.")
        check_writable(self.log_dir)

        grid = Grid(param_grid, env=self.envs, alg=self.algs, seed=[self.seed])
        runs = expand(grid, num_runs, overrides, self.name, defaults, [depends_on] if isinstance(depends_on, str | Path) else depends_on)
        variants = list(dict.fromkeys(variant for variant, _ in runs))
        ranks = {variant: choose_ranks(variant, len(runs), None if in_process else num_cores, cores_per_run) for variant in variants}
        facts, locator, git = probe(variants, cores, in_process), Locator(), git_state()
        tasks = []
        for variant, seed in runs:
            limits: dict[str, Any] = {"retries": retries, "time_limit": time_limit, "stall_limit": stall_limit}
            if isinstance(variant.settings, AlgorithmSettings):  # these report every step; a function may log rarely
                limits |= {"stall_limit": stall_limit or STALL_LIMIT, "memory": variant.settings.memory(facts[variant].observation_bytes, facts[variant].stack)}
            tasks.append(RunTask(variant, seed, self.log_dir, locator, ranks[variant], git, **limits))
        make_scheduler(num_cores, unfinished(tasks), in_process)
        self.tasks, self.num_cores, self.in_process = tasks, num_cores, in_process
        return self

    def fit(self, quiet: bool = False) -> "Results":
        """Run what is not finished. If runs failed, raise RunsFailed once all others have ended."""
        return self._run(self._compiled(), quiet)

    def _run(self, tasks: list[RunTask], quiet: bool) -> "Results":
        if failures := run_sweep(tasks, self.num_cores, self.in_process, quiet):
            raise RunsFailed(failures, self._load(tasks))
        return self._load(tasks)

    def results(self) -> "Results":
        """This model's runs as they are on disk now."""
        return self._load(self._compiled())

    def _load(self, tasks: list[RunTask]) -> "Results":
        from benchsuite.analysis.loading import load_runs

        results = load_runs(task.run.path for task in tasks)
        results.rerun = self._confirm
        return results

    def _confirm(self, winners: "Results", num_runs: int) -> "Results":
        hashes = {run.details.get("hash") for run in winners.records}
        chosen = {task.variant: task for task in self.tasks if task.variant.hash in hashes}
        first, locator = CONFIRMATION_SEED + max(task.seed for task in self.tasks) // CONFIRMATION_SEED * CONFIRMATION_SEED, Locator()
        seeds = range(first, first + whole_number("num_runs", num_runs, 1))
        return self._run([task.confirmation(seed, locator) for seed in seeds for task in chosen.values()], quiet=False)

    def eval(self, episodes: int | None = None, **options: Any) -> "DataFrame":
        """Score every finished policy again, with a row per episode. The runs' own scores stay."""
        from benchsuite.sweep.playback import Saved, play_back

        return play_back([Saved.of_task(task) for task in self._trained()], episodes, **options)

    def play(self, run: int | None = None, episodes: int | None = None, video: str | Path | None = None, **options: Any) -> "DataFrame":
        """Show the best run, or `tasks[run]`, in a window, or record it to `video`."""
        from benchsuite.sweep.playback import Saved, play_back

        task = max(self._trained(), key=lambda task: task.run.recorded_status()["score"]) if run is None else self._compiled()[run]
        episodes = 1 if episodes is None and "steps" not in options else episodes
        return play_back([Saved.of_task(task)], episodes, video=video, window=video is None, save=False, **options)

    def _trained(self) -> list[RunTask]:
        if tasks := [task for task in self._compiled() if task.run.recorded_status()["status"] == "done" and task.run.policy_file.exists()]:
            return tasks
        raise BadInput("No run has saved a policy yet. Call fit() first. Training functions save none.")

    def summary(self) -> None:
        """Print the plan and its state."""
        print(describe_plan(self._compiled(), self.num_cores))

    def _compiled(self) -> list[RunTask]:
        if not self.tasks:
            raise BadInput("Call compile() first, as in Model(alg, env).compile().fit().")
        return self.tasks
