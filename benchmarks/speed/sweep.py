"""A whole sweep of PPO on CartPole on two cores. It exits with 1 if a target is missed.

benchsuite starts cold, in a new interpreter, and evaluates each run. A peer gets a joblib pool in which each worker
has already imported it and trained once. Rejax starts cold, trains its seeds by `vmap` and evaluates nothing. It gets
the better of two ways: a process per core, or one process with both cores.
"""

import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from joblib import Parallel, delayed, parallel_config
from joblib.externals.loky import get_reusable_executor, process_executor
from sides import command_line, installed, make_peer, medians
from workloads import HEADLINE

TARGETS = {"sb3": 4, "sbx": 3, "rejax": 1.5}
WORK = HEADLINE["ppo-cartpole"]
CORES = sorted(os.sched_getaffinity(0))[:2]
SCRIPT = """
import pickle, sys
from benchsuite import Model
model, options = pickle.load(sys.stdin.buffer)
Model(*model).compile(**options).fit(quiet=True)
"""
REJAX_SCRIPT = """
import os
os.sched_setaffinity(0, {cores})
from rejax_side import train_seeds
from workloads import HEADLINE
train_seeds(HEADLINE["ppo-cartpole"], {seeds}, {steps})
"""


def time_benchsuite(runs: int, steps: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        options = WORK.settings | {"num_runs": runs, "num_cores": len(CORES), "cores_per_run": 1, "total_steps": steps}
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", SCRIPT], input=pickle.dumps(((WORK.alg, WORK.env, folder), options)), check=True
        )
        return {"seconds": time.perf_counter() - began}


def train(peer: str, seed: int, steps: int) -> int:
    make_peer(WORK, peer, seed).learn(steps)
    return os.getpid()


def warm_up(peer: str, core: int) -> int:
    os.sched_setaffinity(0, {core})  # before the imports, so that their threads stay there too
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf  # else a worker that grows is replaced by a cold one
    return train(peer, 0, WORK.epoch)


def time_peer(peer: str, runs: int, steps: int) -> dict[str, float]:
    with parallel_config("loky", inner_max_num_threads=1), Parallel(len(CORES), batch_size=1) as pool:
        warm = set(pool(delayed(warm_up)(peer, core) for core in CORES))
        assert len(warm) == len(CORES), "a worker missed its warm-up"
        began = time.perf_counter()
        used = set(pool(delayed(train)(peer, seed, steps) for seed in range(runs)))
        seconds = time.perf_counter() - began
    get_reusable_executor().shutdown(kill_workers=True)
    assert used <= warm, "a cold worker took part"
    return {"seconds": seconds}


def time_rejax(runs: int, steps: int) -> dict[str, float]:
    seconds = []
    for shares in ([[core] for core in CORES], [CORES]):
        began = time.perf_counter()
        commands = [
            [sys.executable, "-c", REJAX_SCRIPT.format(cores=cores, seeds=range(index, runs, len(shares)), steps=steps)]
            for index, cores in enumerate(shares)
        ]
        environment = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
        processes = [subprocess.Popen(command, cwd=Path(__file__).parent, env=environment) for command in commands]
        assert not any([process.wait() for process in processes])  # noqa: C419 (it waits for all)
        seconds.append(time.perf_counter() - began)
    return {"seconds": min(seconds)}


def compare(peers: dict[str, Callable], size: dict[str, int], repeats: int) -> bool:
    """Returns whether a target is missed."""
    timers = {"benchsuite": time_benchsuite, **peers}
    sides = medians({side: partial(timer, **size) for side, timer in timers.items()}, repeats)
    ours = sides.pop("benchsuite")["seconds"]
    print(f"{size['runs']} runs of {size['steps']:,} steps: benchsuite {ours:.1f} s")
    for peer, theirs in sides.items():
        print(f"  {peer} {theirs['seconds']:.1f} s: {theirs['seconds'] / ours:.2f}x (target {TARGETS[peer]}x)")
    return any(theirs["seconds"] / ours < TARGETS[peer] for peer, theirs in sides.items())


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("peers", nargs="*", help=f"any of {', '.join(TARGETS)}; by default all that are installed")
    arguments = parser.parse_args()
    peers = installed(arguments.peers or (["sb3"] if arguments.smoke else TARGETS))
    pooled = {peer: partial(time_peer, peer) for peer in peers if peer != "rejax"}
    batched = {"rejax": time_rejax} if "rejax" in peers else {}
    missed = False
    for timers, steps in ((pooled, 20_000), (batched, 100_000)):
        size = {"runs": 2, "steps": WORK.epoch} if arguments.smoke else {"runs": 32, "steps": steps}
        if timers:
            missed |= compare(timers, size, arguments.repeats)
    sys.exit(missed and not arguments.smoke)


if __name__ == "__main__":
    main()
