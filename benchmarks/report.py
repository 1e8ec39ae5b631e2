"""The report's size, and how long it takes to write and to use, for made-up sweeps of 1,000 and 10,000 runs.

It needs the browsers that the tests need, and exits with 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchsuite import Model, load_results
from benchsuite.worklist import announce

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from browsers import PROGRAMS, launch

EPOCHS = 312
METRICS = ["train/return", "train/length", "eval/return", *(f"loss/{name}" for name in "abcdefghij")]
MOST_MEGABYTES, MOST_SECONDS = 10, 2
"""For up to 1,000 runs."""
ACTIONS = {
    "filter": {"set.gamma": "0.99"},
    "another metric": {"metric": "loss/a"},
    "all seeds": {"seeds": "yes"},
    "sort runs": {"sort.runs": "-Score"},
    "search runs": {"find": "seed=1"},
}
TIMED = """
const began = performance.now();
choose(args[0]);
await updated;
await frame();
const took = performance.now() - began;
choose(Object.fromEntries(Object.keys(args[0]).map(key => [key, null])));
await updated;
await frame();
return took;
"""


def fabricate(folder: str, runs: int, seeds: int) -> None:
    """In the real format. Every number is noise of its own, which is the worst case for compression."""
    grid = {"actor.lr": np.geomspace(1e-5, 1e-2, runs // seeds // 2), "gamma": [0.9, 0.99]}
    model = Model("ppo", "CartPole-v1", folder).compile(seeds, param_grid=grid)
    announce(model.tasks)
    generator = np.random.default_rng(0)
    epochs = np.arange(1, EPOCHS + 1)
    for task in model.tasks:
        values = generator.normal(epochs[:, None] * generator.uniform(0.5, 1.5), 9, (EPOCHS, len(METRICS)))
        seconds = generator.uniform(0.5, 1.5, EPOCHS).cumsum()
        header = ",".join(["epoch", "steps", "wall_time", *METRICS])
        rows = np.column_stack([epochs, 2048 * epochs, seconds, values])
        np.savetxt(task.run.progress_file, rows, "%.9g", ",", header=header, comments="")
        ending = {"status": "done", "score": values[-1, 0], "steps": 2048 * EPOCHS, "stop_reason": "total_steps"}
        task.run.status_file.write_text(json.dumps(ending))


def processor_times() -> dict[int, float]:
    """Of each of the browser's processes. Other work on the machine hardly changes these."""
    times = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            times[process.pid] = sum(process.cpu_times()[:2])
    return times


def measure(page: Path, name: str, tries: int) -> float:
    """Prints the best times in a browser that is already open, and returns that until the page can be used."""
    times = defaultdict(list)
    with launch(name) as browser:
        for _ in range(tries):
            before = processor_times()
            times["loading"].append(browser.open(page) / 1000)
            spent = [seconds - before.get(pid, 0) for pid, seconds in processor_times().items()]
            times["its processor time"].append(sum(spent))
            for action, choices in ACTIONS.items():
                times[action].append(browser.run(TIMED, choices) / 1000)
        if complaints := browser.complaints():
            sys.exit(f"{name}: {complaints}")
    print(f"  {name}: {', '.join(f'{what} {min(seconds):.2f} s' for what, seconds in times.items())}")
    return min(times["loading"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--seeds", type=int, default=10, help="per variant")
    parser.add_argument("--browsers", nargs="+", choices=PROGRAMS, default=PROGRAMS)
    parser.add_argument("--tries", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder to write the pages to")
    arguments = parser.parse_args()
    is_missed = False
    for runs in arguments.runs:
        with tempfile.TemporaryDirectory() as folder:
            fabricate(folder, runs, arguments.seeds)
            began = time.process_time()
            page = load_results(folder).report((arguments.keep or Path(folder)) / f"report_{runs}.html")
            megabytes = page.stat().st_size / 1e6
            print(
                f"{runs:,} runs: {megabytes:.1f} MB, loaded and written in {time.process_time() - began:.1f} s of CPU"
            )
            slowest = max(measure(page, name, arguments.tries) for name in arguments.browsers)
        is_missed |= runs <= 1000 and (megabytes >= MOST_MEGABYTES or slowest >= MOST_SECONDS)
    sys.exit(is_missed)


if __name__ == "__main__":
    main()
