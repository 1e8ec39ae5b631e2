"""Kill workers, ranks and the scheduler at random moments, and check that the sweep ends as an undisturbed one does."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchsuite import Model, Task, load_results
from benchsuite.runs.progress import read_rows


def create_tasks(number_of_runs: int, log_dir: str, total_steps: int) -> list[Task]:
    """On-policy and off-policy, with one rank and with two."""
    common = {
        "total_steps": total_steps,
        "steps_per_epoch": 200,
        "checkpoint_every": 0.2,
        "eval_every": 10,
        "eval_episodes": 2,
        "retries": 99,
    }
    kinds = [
        ("ppo", "HopperBulletEnv-v0", 1),
        ("dqn", "CartPole-v1", 2),
        ("trpo", "Pendulum-v1", 2),
        ("dqn", "Acrobot-v1", 1),
    ]
    models = [
        Model(alg, env, log_dir).compile(number_of_runs // 4, cores_per_run=ranks, **common)
        for alg, env, ranks in kinds
    ]
    return [task for model in models for task in model.tasks]


def start(folder: Path) -> psutil.Popen:
    options = ["--num-runs", str(arguments.runs), "--log-dir", str(folder), "--total-steps", str(arguments.steps)]
    return psutil.Popen([sys.executable, "-m", "benchsuite", "run", __file__, *options], stdout=subprocess.DEVNULL)


def written(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("*/*/*/*/progress.csv"))


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def victims(scheduler: psutil.Process) -> dict[str, list[psutil.Process]]:
    """Of processes that are making runs, not those that `compile` starts."""
    children = [child for server in scheduler.children() for child in server.children()]
    workers = [child for child in children if any(file.path.endswith("output.log") for file in child.open_files())]
    ranks = [process for launcher in workers for process in launcher.children(recursive=True) if not process.children()]
    return {"scheduler": [scheduler], "worker": workers, "rank": ranks}


def disturb(folder: Path, size: int) -> tuple[Counter[str], int]:
    """Spread the kills over the sweep's progress, which `size` measures. Returns them, and the processes left over."""
    generator, kills, seen = random.Random(arguments.seed), Counter(), set()
    scheduler = start(folder)
    for moment in sorted(generator.uniform(0, 0.8 * size) for _ in range(arguments.kills)):
        while True:
            if scheduler.poll() is not None:
                sys.exit(f"The sweep ended with code {scheduler.returncode} after only {kills.total()} kills.")
            time.sleep(generator.uniform(0, 0.05))
            with suppress(psutil.Error):
                seen.update(scheduler.children(recursive=True))
                if written(folder) >= moment and (present := victims(scheduler))["worker"]:
                    kind = generator.choice([kind for kind in present if present[kind]])
                    generator.choice(present[kind]).kill()
                    kills[kind] += 1
                    break
        if kind == "scheduler":
            scheduler.wait()
            scheduler = start(folder)
    if scheduler.wait():
        sys.exit("The disturbed sweep failed.")
    return kills, sum(map(is_alive, seen))


def content(run: str) -> tuple:
    rows = [
        {name: cell for name, cell in row.items() if "time" not in name} for row in read_rows(Path(run, "progress.csv"))
    ]
    return rows, Path(run, "evaluation.csv").read_bytes(), Path(run, "policy.safetensors").read_bytes()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("kills", 50), ("runs", 12), ("steps", 6000), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        calm, disturbed = Path(root, "calm"), Path(root, "disturbed")
        if start(calm).wait():
            sys.exit("The undisturbed sweep failed.")
        kills, left = disturb(disturbed, written(calm))
        pairs = list(zip(load_results(calm).runs.path, load_results(disturbed).runs.path, strict=True))
        same = sum(content(first) == content(second) for first, second in pairs)
    print(
        f"After {kills.total()} kills ({dict(kills)}), {same} of {len(pairs)} runs are identical, and {left} "
        "processes are left."
    )
    sys.exit(same < len(pairs) or left > 0)
