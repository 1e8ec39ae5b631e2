"""Shorthands that the tests share."""

import html
import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pandas as pd
import psutil
import pytest

from benchsuite import Model, Scheduler, Task
from benchsuite.runs import archive
from benchsuite.runs.progress import read_rows

ROOT = Path(__file__).parent.parent
TINY = {"total_steps": 256, "steps_per_epoch": 64, "num_envs": 4, "eval_episodes": 2}


def two_cores(test):
    return pytest.mark.alone(pytest.mark.skipif(Scheduler().num_cores < 2, reason="needs two cores")(test))


def fit_here(alg, env, folder, seed=0, **options):
    """A tiny run in the test's own process, which spares a fresh import of torch."""
    return Model(alg, env, folder, seed).compile(in_process=True, **TINY | options).fit(quiet=True)


def run_on_ranks(tasks):
    """Make several runs, one after the other, in one launch of two ranks."""

    def make_all():
        for task in tasks:
            task.target_function(**task.kwargs)

    (outcome,) = Scheduler(2).fill([Task("all", make_all, ranks=2)]).run()
    assert outcome.error is None, outcome.error


def record(run):
    """`progress.csv` as text, times aside."""
    rows = read_rows(Path(run) / "progress.csv")
    assert rows
    return [
        {name: cell for name, cell in row.items() if name != "wall_time" and not name.startswith("time/")}
        for row in rows
    ]


def status(run):
    return json.loads((Path(run) / "status.json").read_text())


def last_checkpoint(run):
    return archive.load(max(Path(run).glob("checkpoints/epoch_*")))


def script(folder, text, name="script.py"):
    path = Path(folder) / name
    path.write_text(textwrap.dedent(text))
    return path


def python(*arguments, cwd=None, code=0, prefix=(), **options):
    result = subprocess.run(
        [*prefix, sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=150, **options
    )
    assert result.returncode == code, result.stdout + result.stderr
    return result


def alive(processes):
    def is_alive(process):
        try:
            # A process shows as a zombie when its first thread ends, and keeps its locks until its last one does.
            return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_alive(process)]


def write_run(root, env="Env-v0", alg="ppo", seed=0, score=0.0, state="done", rows=5, settings=None, **config):
    """A run folder in the documented format, without training."""
    settings = settings or {}
    digest = f"{pd.util.hash_array(pd.Series([repr((alg, settings, config.get('code')))]).to_numpy(object))[0]:012x}"[
        :12
    ]
    folder = Path(root) / env / alg.replace("/", "_") / f"v-{digest}" / f"seed_{seed}"
    folder.mkdir(parents=True)
    identity = {
        "format": 1,
        "env": env,
        "alg": alg,
        "name": None,
        "hash": digest,
        "settings_hash": repr(settings),
        "seed": seed,
    }
    (folder / "config.json").write_text(json.dumps(identity | {"ranks": 1, "settings": settings, **config}))
    ending = (
        {"score": score, "stop_reason": "total_steps", "steps": rows * 100}
        if state == "done"
        else {"error": "Boom: <b>it</b> broke"}
    )
    history = [{"host": "node", "cores": [seed % 2], "started": 10.0 * seed, "ended": 10.0 * seed + 8}]
    (folder / "status.json").write_text(json.dumps({"status": state, "attempts": 1, "history": history, **ending}))
    lines = [
        f"{epoch},{epoch * 100},{epoch * (1 + seed / 10)},{score * epoch / rows},{1 / epoch}\n"
        for epoch in range(1, rows + 1)
    ]
    (folder / "progress.csv").write_text("epoch,steps,wall_time,train/return,loss/critic\n" + "".join(lines))
    return folder


def report_text(results):
    """What the report says before any script has run."""
    main = results.report().read_text().partition("<main>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", main)).split())
