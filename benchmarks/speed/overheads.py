"""What benchsuite itself costs: starting, scheduling, planning, checkpoints, loading and reports.

It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchsuite import Model, Scheduler, Task, load_results
from benchsuite.runs import provenance
from benchsuite.scheduling import Observer
from benchsuite.worklist import announce

missed = []
operations: Counter[str] = Counter()


def show(what: str, value: float, unit: str, target: float | None = None) -> None:
    print(f"{what}: {value:,.2f} {unit}{f' (target: under {target:g})' if target else ''}", flush=True)
    missed.extend([what] if target and value >= target else [])


def seconds(function) -> float:
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def processor_seconds(function) -> float:
    """Of this process and its children, in the kernel too."""
    began = sum(os.times()[:4])
    function()
    return sum(os.times()[:4]) - began


def starting(_: float) -> None:
    for name, arguments in (
        ("import benchsuite", ["-c", "import benchsuite"]),
        ("benchsuite --help", ["-m", "benchsuite", "--help"]),
    ):
        times = [seconds(partial(subprocess.check_output, [sys.executable, *arguments])) for _ in range(5)]
        show(name, statistics.median(times), "s", 0.5)


def scheduling(scale: float) -> None:
    count, samples, own = int(10_000 * scale), [], psutil.Process()

    class Sampler(Observer):
        def ended(self, task, outcome):
            if task.id in (count // 10, count - 3):
                family = [own, *own.children()]
                samples.append(
                    np.array([(process.memory_info().rss / 1e6, process.num_fds()) for process in family]).sum(0)
                )

    scheduler = Scheduler(min(2, Scheduler().num_cores)).fill(
        Task(number, int, preload=("os",)) for number in range(count)
    )
    show(
        f"{count:,} empty tasks, core time of each",
        seconds(lambda: scheduler.run(Sampler())) / count * scheduler.num_cores * 1000,
        "ms",
        10,
    )
    show("  growth of memory over the last nine tenths", samples[1][0] - samples[0][0], "MB", 10)
    show("  growth of file descriptors", samples[1][1] - samples[0][1], "", 3)


def fabricate(folder: str, runs: int, epochs: int) -> tuple[Model, float]:
    """Finished runs with made-up curves, in the real format. Also returns the seconds that compiling took."""
    model, generator = Model("ppo", "CartPole-v1", folder), np.random.default_rng(0)
    compiling = seconds(lambda: model.compile(10, param_grid={"actor.lr": np.linspace(1e-4, 1e-3, runs // 10)}))
    announce(model.tasks)
    header = "epoch,steps,wall_time,train/return,train/length,eval/return," + ",".join(
        f"loss/{name}" for name in "abcdefghij"
    )
    bodies = [
        "".join(
            f"{row},{row * 2048},{row},{','.join(map(repr, generator.normal(row, 9, 13).tolist()))}\n"
            for row in range(1, epochs + 1)
        )
        for _ in range(7)
    ]
    history = [{"host": "node", "cores": [0], "started": time.time(), "ended": time.time()}]
    ending = {"status": "done", "attempts": 1, "error": None, "history": history}
    ending |= {"steps": epochs * 2048, "stop_reason": "total_steps"}
    for index, task in enumerate(model.tasks):
        task.run.status_file.write_text(json.dumps(ending | {"score": generator.normal()}, indent=1))
        task.run.config_file.write_text(json.dumps(task.run.config() | provenance.machine(), indent=1))
        task.run.progress_file.write_text(f"{header}\n{bodies[index % 7]}")
    return model, compiling


def planning(scale: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, compiling = fabricate(folder, runs := int(10_000 * scale), 1)
        show(f"Compiling {runs:,} runs", compiling, "s", 5)
        show("Finding that they are all done", seconds(lambda: model.fit(quiet=True)), "s", 5)


def checkpoints(scale: float) -> None:
    from benchsuite.training.loop import Trainer

    spent, save = [], Trainer.save_checkpoint
    Trainer.save_checkpoint = lambda self: spent.append(seconds(lambda: save(self)))
    for alg, env, steps in (
        ("ppo", "CartPole-v1", 60_000),
        ("ppo", "HopperBulletEnv-v0", 40_000),
        ("dqn", "CartPole-v1", 40_000),
    ):
        with tempfile.TemporaryDirectory() as folder:
            spent.clear()
            model = Model(alg, env, folder).compile(
                in_process=True, total_steps=int(steps * scale) + 4097, tensorboard=False
            )
            rows = model.fit(quiet=True).curves.iloc[:-1]
        # All that happens between epochs counts: the snapshot, the replay segment and the log row.
        working = rows[["time/act", "time/env", "time/update"]].to_numpy()[1:].sum()
        between = rows.wall_time.iloc[-1] - rows.wall_time.iloc[0] - working
        show(f"Checkpoints of {alg} on {env}", 100 * (between / max(working, 1e-9) + spent[-1] / 60), "% of the run", 2)


def analysis(scale: float) -> None:
    times = []
    for runs in (int(1000 * scale) + 20, int(10_000 * scale) + 200) if scale < 1 else (1000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            fabricate(folder, runs, 312)
            first = not times
            times.append(
                [
                    seconds(lambda: load_results(folder).curves),
                    seconds(lambda: load_results(folder).report(Path(folder, "report.html"))),
                ]
            )
            show(f"Loading {runs:,} runs of 312 epochs", times[-1][0], "s", 3 if first else 12 * times[0][0])
            show("  their report", times[-1][1], "s", 15 if first else 12 * times[0][1])
            show("  its size", Path(folder, "report.html").stat().st_size / 1e6, "MB", 10 if first else None)


def folders(scale: float) -> None:
    """File operations, which are what a shared file system feels. Python's audit events count them, but for `stat`."""
    stat = os.stat

    def start_counting() -> None:
        os.stat = lambda *arguments, **options: operations.update(["stat"]) or stat(*arguments, **options)
        sys.addaudithook(count)

    def count(event: str, _) -> None:
        if event == "open" or event.startswith(("os.", "fcntl.")):
            operations.update([event])

    def counted(what: str, function, each: int) -> None:
        operations.clear()
        taken = seconds(function)
        print(
            f"{what}: {taken:.3g} s; per run "
            f"{', '.join(f'{number / each:.1f} {name}' for name, number in operations.items() if number > each / 20)}"
        )

    with tempfile.TemporaryDirectory() as folder:
        model, _ = fabricate(folder, runs := int(100_000 * scale), 1)
        load_results(folder)  # the first reading also waits for the kernel to write the folders out
        show(f"Loading {runs:,} run folders, processor time", processor_seconds(lambda: load_results(folder)), "s", 6)
        command = [sys.executable, "-m", "benchsuite", "status", folder]
        show("  benchsuite status", processor_seconds(lambda: subprocess.check_output(command)), "s", 10)
        start_counting()  # only now, since counting takes time
        counted(f"Loading {runs:,} run folders", lambda: load_results(folder), runs)
        counted("A job's look at each of them", lambda: [task.look() for task in model.tasks], runs)
        task = model.tasks[0]
        task.run.status_file.unlink()

        def claim() -> None:
            task.look()
            with task.run.claim():
                task.run.update_status(status="running")

        counted("One look, claim and status write", claim, 1)
    os.stat = stat


PARTS = {function.__name__: function for function in (starting, scheduling, planning, analysis, checkpoints, folders)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, and no targets")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        PARTS[part](0.002 if arguments.smoke else 1)
    sys.exit(bool(missed) and not arguments.smoke)
