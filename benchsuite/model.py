"""Model: settings and a grid in, tasks out, results back."""

import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from benchsuite.analysis.failure import RunsFailed
from benchsuite.engines import Engine, cancel_jobs, choose_engine
from benchsuite.errors import BadInput
from benchsuite.experiment.callbacks import Callback
from benchsuite.experiment.grid import Grid
from benchsuite.experiment.inputs import Present
from benchsuite.experiment.plan import Planner, choose_ranks, whole_number
from benchsuite.experiment.probe import probe
from benchsuite.experiment.script import lost_patches
from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.experiment.variant import Variant
from benchsuite.experiment.watch import Watch
from benchsuite.runs.provenance import git_state
from benchsuite.scheduling.task import LARGEST_PACK
from benchsuite.search import Found, Halving
from benchsuite.worklist import Locator, RunTask
from benchsuite.worklist.tasks import check_writable

if TYPE_CHECKING:
    from pandas import DataFrame

    from benchsuite.analysis.results import Results

STALL_LIMIT = 3600.0
FRESH_SEEDS = 1_000_000


class Model:
    """An experiment: algorithms on envs. `alg` and `env` may be lists.

    `alg` is a name, an algorithm subclass or a training function. `env` is a Gymnasium id, `"module:Id"`,
    a class or function that makes an env, or a suite such as `"suite:mujoco"`. Run `i` of each variant has the seed
    `seed + i`.
    """

    def __init__(
        self, alg: Any, env: Any, log_dir: str | os.PathLike[str] = "runs", seed: int = 0, name: str | None = None
    ) -> None:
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
        pack: int = 1,
        defaults: bool = True,
        depends_on: str | Path | Iterable[str | Path] = (),
        retries: int = 0,
        time_limit: float | None = None,
        stall_limit: float | None = None,
        in_process: bool = False,
        callbacks: Iterable[Callback] | Callback = (),
        cluster: Engine | None = None,
        **overrides: Any,
    ) -> Self:
        """Check all that can be checked before training, and fill `tasks`. It writes nothing.

        `overrides` are settings. The manual's API page describes the other arguments.
        """
        num_runs, retries = whole_number("num_runs", num_runs, 1), whole_number("retries", retries, 0)
        num_cores = None if num_cores is None else whole_number("num_cores", num_cores, 1)
        cores_per_run = None if cores_per_run is None else whole_number("cores_per_run", cores_per_run, 1)
        if (pack := whole_number("pack", pack, 1)) > LARGEST_PACK:
            raise BadInput(f"pack must be at most {LARGEST_PACK}, not {pack}.")
        for option, seconds in (("time_limit", time_limit), ("stall_limit", stall_limit)):
            if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
                raise BadInput(f"{option} must be a positive number of seconds, not {seconds!r}.")
        if misplaced := overrides.keys() & {"alg", "env", "seed", "log_dir", "name"}:
            raise BadInput(f"Give {min(misplaced)} to Model(...), not to compile().")
        if not isinstance(cluster, Engine | None):
            raise BadInput(f"cluster must be Slurm(...) or Ray(...), not {cluster!r}.")
        check_writable(self.log_dir)

        self.tasks, self.num_cores, self.cores_per_run = [], num_cores, cores_per_run
        self.in_process, self.cluster = in_process, cluster
        self.engine = choose_engine(cluster, num_cores, in_process)
        if pack > 1 and not self.engine.makes_packs:
            warnings.warn("pack has no effect with in_process or on Ray.", stacklevel=2)
            pack = 1
        self._limits = {"pack": pack, "retries": retries, "time_limit": time_limit, "stall_limit": stall_limit}
        self._planner = Planner(overrides, self.name, defaults, depends_on, callbacks)
        with self._planner.hiding_secrets(param_grid):
            runs = self._planner.runs(Grid(param_grid, env=self.envs, alg=self.algs, seed=[self.seed]), num_runs)
            self.tasks = self._tasks_for(runs, None if in_process or pack > 1 else num_cores)
        return self

    def _tasks_for(self, runs: list[tuple[Variant, int]], named_cores: int | None) -> list[RunTask]:
        variants = list(dict.fromkeys(variant for variant, _ in runs))
        with ExitStack() as stack:
            for code in {variant.code for variant in variants} if self.in_process else ():
                stack.enter_context(Watch(code, None, Present()).watching())  # for what it loads and runs then reuse
            facts = probe(variants, self.engine.cores_here, self.in_process)
        _tell_left_out([variant for variant in variants if variant not in facts])
        runs = [(variant, seed) for variant, seed in runs if variant in facts]
        variants = list(facts)
        ranks = {variant: choose_ranks(variant, len(runs), named_cores, self.cores_per_run) for variant in variants}
        for name in sorted({name for variant in variants for name in variant.unreadable}):
            warnings.warn(
                f"The state of {name} can't be read, so runs that reach it are never skipped or resumed after another "
                "compile(). Make it inside the env or function that uses it.",
                stacklevel=3,
            )
        codes = {variant.code for variant in variants}
        for name in sorted({name for code in codes for name in lost_patches(code.script, code.reach)}):
            warnings.warn(
                f"Your script, or a module that only it imports, assigns to {name}. Workers don't see that, and runs "
                "in this process may be skipped after it is edited. Subclass, or assign inside your env or function.",
                stacklevel=3,
            )
        for warning in dict.fromkeys(warning for found in facts.values() for warning in found.warnings):
            warnings.warn(warning, stacklevel=3)
        for variant in variants:
            variant.take_fixes(facts[variant].fixes)
        locator, git, tasks = Locator(), git_state(), []
        for variant, seed in runs:
            limits: dict[str, Any] = dict(self._limits)
            if isinstance(variant.settings, AlgorithmSettings):  # these report every step; a function may log rarely
                limits["stall_limit"] = limits["stall_limit"] or STALL_LIMIT
                limits["memory"] = variant.settings.memory(facts[variant].observation_bytes, facts[variant].stack)
            tasks.append(RunTask(variant, seed, self.log_dir, locator, ranks[variant], git, **limits))
            tasks[-1].cluster = self.cluster
        for reason in dict.fromkeys(filter(None, (task.objection_to_packs for task in tasks))):
            warnings.warn(f"A variant's runs are not packed, because {reason}.", stacklevel=3)
        self.engine.check(tasks)
        return tasks

    def fit(self, quiet: bool = False) -> "Results":
        """Run what is not finished. If runs failed, raise RunsFailed once all others have ended."""
        return self._run(self._compiled(), quiet)

    def _run(self, tasks: list[RunTask], quiet: bool) -> "Results":
        if failures := self.engine.run(tasks, quiet):
            raise RunsFailed(failures, self._load(tasks))
        return self._load(tasks)

    def submit(self) -> list[str]:
        """Hand what is not finished to the cluster, and return the jobs' ids at once."""
        tasks = self._compiled()
        return self.engine.detach(tasks)

    def cancel(self) -> int:
        """Cancel the log folder's cluster jobs, and return how many there were."""
        return cancel_jobs(self.log_dir)

    def search(
        self,
        space: Mapping[str, Any],
        trials: int = 27,
        sampler: str = "tpe",
        rungs: int = 3,
        reduction: int = 3,
        confirm: int = 5,
        quiet: bool = False,
    ) -> Found:
        """Look for the best settings in `space`, which maps each to a Range or a list. A trial is `num_runs` seeds.

        After each rung the best 1 / `reduction` of the trials go on. The winner is then rerun on `confirm` fresh seeds.
        """
        from pandas import DataFrame

        if len({task.variant for task in self._compiled()}) > 1 or self.tasks[0].variant.suite:
            raise BadInput("A search starts from one algorithm and one env, without a grid or a suite.")
        if rungs != 1 and self.tasks[0].variant.code.algorithm.is_function:
            raise BadInput("A training function can't be paused, so search it with rungs=1.")
        seeds, confirm = [task.seed for task in self.tasks], whole_number("confirm", confirm, 0)
        if confirm and self.tasks[0].variant.parents:
            raise BadInput("init_from pairs seeds with parents, and fresh seeds have none. Search with confirm=0.")

        def make_tasks(points: list[dict[str, Any]]) -> list[list[RunTask]]:
            with self._planner.hiding_secrets(points):
                variants = [self._planner.variant(self.algs[0], self.envs[0], point) for point in points]
                tasks = self._tasks_for([(variant, seed) for variant in variants for seed in seeds], None)
            return [tasks[first : first + len(seeds)] for first in range(0, len(tasks), len(seeds))]

        halving = Halving(
            space, make_tasks, lambda tasks: self.engine.run(tasks, quiet), sampler, rungs, reduction, self.seed
        )
        ranked = halving.search(whole_number("trials", trials, 1))
        table = DataFrame([trial.point | {"rung": len(trial.values), "value": trial.values[-1]} for trial in ranked])
        results = self._load([task for trial in ranked for task in trial.tasks])
        confirmed = self._confirm(ranked[0].tasks, confirm, quiet) if confirm else None
        return Found(
            ranked[0].point, table, results, confirmed, sum(run.details.get("steps") or 0 for run in results.records)
        )

    def results(self) -> "Results":
        """This model's runs as they are on disk now."""
        return self._load(self._compiled())

    def _load(self, tasks: list[RunTask]) -> "Results":
        from benchsuite.analysis.loading import load_runs

        results = load_runs(task.run.path for task in tasks)
        for run in results.records:  # another model may have made it first
            run.name = self.name

        def rerun(winners: "Results", num_runs: int) -> "Results":
            folders = {Path(run.path).parent for run in winners.records}
            return self._confirm(
                [task for task in tasks if task.run.path.parent in folders],
                whole_number("num_runs", num_runs, 1),
                quiet=False,
            )

        results.rerun = rerun
        return results

    def _confirm(self, winners: list[RunTask], num_runs: int, quiet: bool) -> "Results":
        chosen, locator = {task.variant: task for task in winners}.values(), Locator()
        first = (max(task.seed for task in winners) // FRESH_SEEDS + 1) * FRESH_SEEDS
        return self._run(
            [task.confirmation(seed, locator) for seed in range(first, first + num_runs) for task in chosen], quiet
        )

    def eval(self, episodes: int | None = None, **options: Any) -> "DataFrame":
        """Score every finished policy again, with a row per episode. The runs' own scores stay."""
        from benchsuite.playback import Saved, play_back

        return play_back([Saved.of_task(task) for task in self._trained()], episodes, **options)

    def play(
        self, run: int | None = None, episodes: int | None = None, video: str | Path | None = None, **options: Any
    ) -> "DataFrame":
        """Show the best run, or `tasks[run]`, in a window, or record it to `video`."""
        from benchsuite.playback import Saved, play_back

        task = (
            max(self._trained(), key=lambda task: task.run.recorded_status()["score"])
            if run is None
            else self._compiled()[run]
        )
        episodes = 1 if episodes is None and "steps" not in options else episodes
        return play_back([Saved.of_task(task)], episodes, video=video, window=video is None, save=False, **options)

    def _trained(self) -> list[RunTask]:
        if tasks := [
            task
            for task in self._compiled()
            if task.run.recorded_status()["status"] == "done" and task.run.policy_file.exists()
        ]:
            return tasks
        raise BadInput("No run has saved a policy yet. Call fit() first. Training functions save none.")

    def summary(self) -> None:
        """Print the plan and its state and, for a cluster, an estimate of its cost."""
        tasks = self._compiled()
        print(self.engine.describe(tasks))

    def _compiled(self) -> list[RunTask]:
        if not self.tasks:
            raise BadInput("Call compile() first, as in Model(alg, env).compile().fit().")
        return self.tasks


def _tell_left_out(variants: list[Variant]) -> None:
    for alg in dict.fromkeys(variant.code.algorithm.name for variant in variants):
        envs = dict.fromkeys(variant.code.env.name for variant in variants if variant.code.algorithm.name == alg)
        print(f"{alg} can't act in these envs of the suite, and leaves them out: {', '.join(envs)}.", file=sys.stderr)
