"""Training speed beside Stable-Baselines3, SBX and Rejax, with equal work. It exits with 1 if a target is missed.

benchsuite runs through `Model.fit()` with all logging on.
"""

import math
import os
import sys

import pandas as pd
from floors import floors
from sides import PEERS, command_line, installed, time_benchsuite, time_peer
from workloads import HEADLINE, SURVEY, Workload

from benchsuite import Scheduler, Task
from benchsuite.scheduling import Observer


def turns(name: str, work: Workload, repeats: int) -> list[Task]:
    peers = installed(work.targets)
    calls = [("benchsuite", time_benchsuite, {}), *((peer, time_peer, {"peer": peer}) for peer in peers)] * repeats
    calls += [("benchsuite", floors, {})] if name in HEADLINE and work.ours["device"] == "cpu" else []
    options = {"output": os.devnull, "preload": ("pandas", *(PEERS[peer] for peer in peers))}
    return [
        Task(f"{name} {side} {turn}", function, {"work": work, **more}, **options)
        for turn, (side, function, more) in enumerate(calls)
    ]


class Follower(Observer):
    def ended(self, task, outcome):
        if outcome.error:
            sys.exit(f"{task.id}: {outcome.error}")
        if "speed" in outcome.value:
            print(f"{task.id.rpartition(' ')[0]}: {outcome.value['speed']:,.0f} steps/s", flush=True)


def compare(works: dict[str, Workload], repeats: int) -> pd.DataFrame:
    """A row of medians per workload and side. Every turn is a process of its own, on the same core."""
    tasks = [task for name, work in works.items() for task in turns(name, work, repeats)]
    outcomes = Scheduler(1).fill(tasks).run(Follower())
    rows = pd.DataFrame(dict(zip(("workload", "side"), outcome.id.split())) | outcome.value for outcome in outcomes)
    table = rows.groupby(["workload", "side"], sort=False, as_index=False).median()
    for floor in {"physics", "products"} & set(table):  # from seconds per step to a share of the time
        table[floor] *= table.speed
    ratio = table.groupby("workload").speed.transform("first") / table.speed
    target = [works[name].targets.get(side) for name, side in zip(table.workload, table.side)]
    return table.assign(ratio=ratio.where(table.side != "benchsuite"), target=pd.Series(target, dtype=float))


def describe_floor(ours: pd.Series) -> str:
    share = ours.get("physics", math.nan) + ours.get("products", math.nan)
    return f"  It takes {1 / share:.2f}x the time of its physics and matrix products alone." if share > 0 else ""


def main() -> None:
    parser = command_line(__doc__)
    known = HEADLINE | SURVEY
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(known)}; by default the first {len(HEADLINE)}")
    parser.add_argument("--survey", action="store_true", help="run the others: further sizes and kinds")
    parser.add_argument("--device", default="cpu", help="for the networks of every side")
    parser.add_argument("-o", "--output", help="a CSV file for the figures")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - known.keys():
        parser.error(f"There is no workload {min(unknown)}.")
    names, shorter = (
        arguments.workloads or (SURVEY if arguments.survey else HEADLINE),
        {"epochs": 1} if arguments.smoke else {},
    )
    table = compare(
        {name: known[name].but({"device": arguments.device}, **shorter) for name in names}, arguments.repeats
    )
    print(f"\n{table.round(2).to_string(index=False, na_rep='')}")
    if arguments.output:
        table.to_csv(arguments.output, index=False, float_format="%.5g")
    misses = table[table.ratio < table.target]
    for miss in misses.itertuples():
        shortfall = 1 - miss.ratio / miss.target
        print(f"Missed: {miss.workload} is {miss.ratio:.2f}x {miss.side}, {shortfall:.0%} below {miss.target:g}x.")
        print(describe_floor(table[(table.workload == miss.workload) & (table.side == "benchsuite")].iloc[0]))
    sys.exit(not misses.empty and not arguments.smoke)


if __name__ == "__main__":
    main()
