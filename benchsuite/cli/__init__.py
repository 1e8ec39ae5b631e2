"""The `benchsuite` command. Each command imports what it needs, so that `--help` is quick."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchsuite.cli import doctor, export, reading, report
from benchsuite.cli.options import cluster_values, given, option, parse
from benchsuite.cli.selection import selecting
from benchsuite.errors import BadInput

if TYPE_CHECKING:
    from benchsuite.scheduling import Task

app = typer.Typer(
    help="Benchmark reinforcement learning. Exit codes: 0, 1 if a run failed or lost to its baseline, 2 for bad input.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


NumRuns = Annotated[int | None, option("--num-runs", help="Seeds per variant.")]
NumCores = Annotated[int | None, option("--num-cores", help="Cores to use. By default, all.")]
LogDir = Annotated[str | None, option("--log-dir", help="Where runs go. By default, runs/.")]
Assignments = Annotated[
    list[str] | None, option("--set", help="Change a setting. Repeat it for more.", metavar="KEY=VALUE")
]
DryRun = Annotated[bool, option("--dry-run", help="Print the plan and stop.")]
SlurmOption = Annotated[
    str | None,
    option("--slurm", help="Run on Slurm, as in partition=cpu,nodes=4,time=12:00:00.", metavar="KEY=VALUE,..."),
]
RayOption = Annotated[
    str | None,
    option("--ray", help="Run on Ray, as in 10.0.0.1:6379,cores=64.", metavar="ADDRESS,KEY=VALUE,..."),
]
Detach = Annotated[bool, option("--detach", help="Submit to the cluster and return at once.")]
RunPath = Annotated[Path, typer.Argument(help="A run folder or a checkpoint.")]
Episodes = Annotated[int | None, option("--episodes", help="How many episodes to play.")]
Steps = Annotated[int | None, option("--steps", help="Play this many steps instead.")]
Sample = Annotated[bool, option("--sample", help="Sample actions instead of taking the most likely.")]
Seed = Annotated[int | None, option("--seed", help="The first seed.")]
OwnEnv = Annotated[str | None, option("--env", help="The env, as module:name, if it is your own.")]
Trajectories = Annotated[Path | None, option("--trajectories", help="Save every step to this .npz file.")]
Video = Annotated[Path | None, option("--video", help="Record to this .mp4 or .gif file.")]


def use_cluster(slurm: str | None, ray: str | None) -> None:
    from benchsuite.engines import COMMAND_LINE_CLUSTER, named_cluster

    COMMAND_LINE_CLUSTER.set(named_cluster(cluster_values(slurm), cluster_values(ray, first="address")))


def execute(
    tasks: "Sequence[Task]", num_cores: int | None, dry_run: bool, detach: bool, in_process: bool = False
) -> None:
    from benchsuite.analysis.loading import load_runs
    from benchsuite.engines import choose_engine
    from benchsuite.worklist import RunTask

    runs = [task for task in tasks if isinstance(task, RunTask)]
    cluster = next((task.cluster for task in runs if task.cluster), None)
    engine = choose_engine(cluster, num_cores, in_process)
    if dry_run:
        print(engine.describe(tasks))
    elif detach:
        engine.detach(tasks)
    else:
        failures = engine.run(tasks)
        if runs:
            print(f"\n{load_runs(dict.fromkeys(task.run.path for task in runs))}")
        if failures:
            print(f"\n{failures}", file=sys.stderr)
            raise typer.Exit(1)


@app.command()
def train(
    alg: Annotated[str, typer.Argument(help="Such as ppo, or several with commas between.")],
    env: Annotated[str, typer.Argument(help="A Gymnasium id or module:Id, or several.")],
    num_runs: NumRuns = None,
    num_cores: NumCores = None,
    cores_per_run: Annotated[int | None, option("--cores-per-run", help="MPI ranks per run.")] = None,
    pack: Annotated[int | None, option("--pack", help="Seeds that share a process, for a GPU.")] = None,
    log_dir: LogDir = None,
    assignments: Assignments = None,
    grid: Annotated[
        list[str] | None, option("--grid", help="An axis of the grid. Repeat it to cross axes.", metavar="KEY=A,B")
    ] = None,
    seed: Seed = None,
    name: Annotated[str | None, option("--name", help="A label for the experiment.")] = None,
    retries: Annotated[int | None, option("--retries", help="Further attempts for a run that died.")] = None,
    dry_run: DryRun = False,
    slurm: SlurmOption = None,
    ray: RayOption = None,
    detach: Detach = False,
) -> None:
    """Train algorithms on envs. Run it again to resume."""
    from benchsuite.model import Model

    use_cluster(slurm, ray)
    sys.path.append(str(Path.cwd()))  # for module:Id
    model = Model(alg.split(","), env.split(","), **given(log_dir=log_dir, seed=seed, name=name))
    options = given(num_runs=num_runs, num_cores=num_cores, cores_per_run=cores_per_run, pack=pack, retries=retries)
    model.compile(**parse(assignments) | options | given(param_grid=parse(grid, as_list=True)))
    execute(model.tasks, model.num_cores, dry_run, detach, model.in_process)


@app.command()
def run(
    files: Annotated[
        list[Path],
        typer.Argument(help="A script with create_tasks, experiment files, or a run's config.json.", metavar="FILE..."),
    ],
    alg: Annotated[str | None, option("--alg", help="The algorithm.")] = None,
    env: Annotated[str | None, option("--env", help="The env.")] = None,
    num_runs: NumRuns = None,
    num_cores: NumCores = None,
    log_dir: LogDir = None,
    total_steps: Annotated[
        str | None, option("--total-steps", help="A step budget per run, such as 1e5.", metavar="N")
    ] = None,
    assignments: Assignments = None,
    dry_run: DryRun = False,
    slurm: SlurmOption = None,
    ray: RayOption = None,
    detach: Detach = False,
) -> None:
    """Run a create_tasks script, experiment files or a run's config.json. Run it again to resume."""
    from benchsuite.cli.scripts import tasks_of
    from benchsuite.engines import named_cluster
    from benchsuite.experiment.file import read_experiment
    from benchsuite.model import Model

    use_cluster(slurm, ray)
    values = parse([*(assignments or ()), *([f"total_steps={total_steps}"] if total_steps else [])])
    if len(files) == 1 and files[0].suffix.lower() == ".py":
        arguments = given(alg=alg, env_id=env, number_of_runs=num_runs, number_of_cores=num_cores, log_dir=log_dir)
        return execute(tasks_of(files[0], values | arguments), num_cores, dry_run, detach)
    sys.path.append(str(Path.cwd()))  # for module:Name
    experiment = read_experiment(
        files, values | given(algorithms=alg, envs=env, num_runs=num_runs, num_cores=num_cores, log_dir=log_dir)
    )
    with experiment.blamed():
        cluster = named_cluster(experiment.compile.pop("slurm", None), experiment.compile.pop("ray", None))
        model = Model(**experiment.model).compile(**experiment.compile, cluster=cluster)
        for config in experiment.configs:
            difference = config.difference(model.tasks[0].variant)
            if difference:
                print(f"Warning: {difference}", file=sys.stderr)
    return execute(model.tasks, model.num_cores, dry_run, detach, model.in_process)


for command in (reading.status, reading.compare, reading.plot, reading.table, report.report):
    app.command()(selecting(command))


@app.command()
def cancel(folder: Annotated[Path, typer.Argument(help="The log folder.", metavar="DIR")]) -> None:
    """Cancel a log folder's cluster jobs. Their runs resume when they are submitted again."""
    from benchsuite.engines import CLUSTERS, cancel_jobs

    if all(cluster.jobs(folder) is None for cluster in CLUSTERS):
        raise BadInput(f"Nothing was submitted to a cluster from {folder}, or this machine can't reach that cluster.")
    print(f"Cancelled {cancel_jobs(folder)} jobs.")


def replay(
    context: typer.Context,
    run: RunPath,
    episodes: Episodes = None,
    steps: Steps = None,
    sample: Sample = False,
    seed: Seed = None,
    env: OwnEnv = None,
    assignments: Assignments = None,
    trajectories: Trajectories = None,
    video: Video = None,
) -> None:
    from benchsuite.playback import Saved, play_back

    sys.path.append(str(Path.cwd()))
    playing = context.info_name == "play"
    episodes = 1 if playing and episodes is None and steps is None else episodes
    rows = play_back(
        [Saved.at(run, env)],
        episodes,
        steps,
        sample or None,
        seed,
        trajectories,
        video,
        playing and not video,
        not playing,
        **parse(assignments),
    )
    whole = rows[rows.ending != "cut"] if steps else rows
    print(rows.drop(columns=["path", "file"]).to_string(index=False, max_rows=30))
    print(
        f"Mean return {whole['return'].mean():,.2f} over {len(whole)} whole episodes."
        if len(whole)
        else "No episode ended."
    )
    print(*(f"Wrote {path}\n" for path in (rows.file[0], trajectories, video) if path), sep="", end="")


app.command("eval", help="Score a saved policy again. The run's own score stays.")(replay)
app.command("play", help="Show a saved policy in a window, or record it with --video.")(replay)
app.command()(export.export)
app.command()(doctor.doctor)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="benchsuite")
    except BadInput as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def run_script(path: str) -> None:
    """Make a `create_tasks` script runnable by itself, with the options of `benchsuite run`."""
    main(["run", path, *sys.argv[1:]])
