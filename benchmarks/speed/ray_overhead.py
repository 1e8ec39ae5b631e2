"""200 short runs of one function on a two-node Ray cluster: benchsuite beside Ray Tune. Exits with 1 above the target.

The cluster is the tests' own, in a network namespace, so this needs root and `pip install "ray[tune]"`. Each side
starts in a new interpreter, and writes its usual logs. A run's overhead is the time for which it takes up a CPU of the
cluster, the sweep's start included, less the function's own.

With its defaults Tune starts a process per trial, as benchsuite does. 200 of those take minutes, so it gets 12 unless
`--all` is given, and the start of its sweep is then left out.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from ray_cluster import ADDRESS, RayCluster

IS_SMOKE = "--smoke" in sys.argv
RUNS, FEW_RUNS = (2, 2) if IS_SMOKE else (200, 12)
CPUS, TARGET = 2, 0.5
FUNCTION = """
import sys, time
import gymnasium

def play(seed):
    env = gymnasium.make("CartPole-v1")
    env.reset(seed=seed)
    env.action_space.seed(seed)
    episodes = 1
    for _ in range(500):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
            episodes += 1
    return {"steps": 500, "train/return": 500 / episodes}

address, folder, runs = sys.argv[1], sys.argv[2], int(sys.argv[3])
"""
ALONE = """
play(0)
began = time.perf_counter()
for seed in range(runs):
    play(seed)
print((time.perf_counter() - began) / runs)
"""
BENCHSUITE = """
from benchsuite import Model, Ray

def train(run):
    run.log(play(run.seed))

results = Model(train, "CartPole-v1", folder).compile(runs, cluster=Ray(address)).fit(quiet=True)
assert list(results.runs.status) == ["done"] * runs
"""
TUNE = """
import ray
from ray import tune

def train(config):
    tune.report(play(config["seed"]))

ray.init(address, log_to_driver=False)
tuner = tune.Tuner(
    train,
    param_space={{"seed": tune.grid_search(list(range(runs)))}},
    tune_config=tune.TuneConfig(reuse_actors={reuse}),
    run_config=tune.RunConfig(storage_path=folder, verbose=0),
)
began = time.perf_counter()
results = tuner.fit()
print(time.perf_counter() - began)
assert len(results) == runs and not results.errors
"""


def timed(cluster: RayCluster, program: str, runs: int) -> tuple[float, str]:
    """Seconds, and the last line that it printed."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "side.py").write_text(FUNCTION + program)
        command = [*cluster.prefix, sys.executable, "side.py", ADDRESS, f"{folder}/runs", str(runs)]
        began = time.perf_counter()
        side = subprocess.run(command, cwd=folder, env=cluster.environment, capture_output=True, text=True)
        seconds = time.perf_counter() - began
    assert side.returncode == 0, side.stdout + side.stderr
    return seconds, side.stdout.strip().rpartition("\n")[2]


def main() -> None:
    with closing(RayCluster()) as cluster:
        cluster.add("one")
        cluster.add("two")
        own = float(timed(cluster, ALONE, 50)[1])
        sides = {
            "benchsuite": (RUNS, timed(cluster, BENCHSUITE, RUNS)[0]),
            "Tune, reuse_actors=True": (RUNS, timed(cluster, TUNE.format(reuse=True), RUNS)[0]),
        }
        runs = RUNS if "--all" in sys.argv else FEW_RUNS
        seconds, without_start = timed(cluster, TUNE.format(reuse=False), runs)
        sides["Tune"] = runs, seconds if runs == RUNS else float(without_start)

    overheads = {name: seconds * CPUS / runs - own for name, (runs, seconds) in sides.items()}
    print(f"The function takes {own * 1000:.1f} ms.\n")
    print("| Side | Runs | Seconds | Overhead per run, ms | benchsuite's, as a share |\n|---|---:|---:|---:|---:|")
    for name, (runs, seconds) in sides.items():
        share = overheads["benchsuite"] / overheads[name]
        print(f"| {name} | {runs} | {seconds:.1f} | {overheads[name] * 1000:,.0f} | {share:.2f} |")
    sys.exit(not IS_SMOKE and overheads["benchsuite"] > TARGET * overheads["Tune"])


if __name__ == "__main__":
    main()
