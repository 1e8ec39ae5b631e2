"""Studies A and B on Hopper, at a size for two cores. Each run is kept as it ends, and is never made again."""

from pathlib import Path

import keeping
import study
import study_a
import study_b

from benchsuite import Task

ENV = "HopperBulletEnv-v0"
TOTAL_STEPS = 3_000_000
SEEDS = 4
# The study reports the best point of its grids without naming it. These are untuned ones from their middle.
POINT = {"actor.lr": [5e-4], "actor.passes": [40]}
NATURAL_POINT = {"target_kl": [0.01]}


def trust_regions(log_dir: str) -> list[Task]:
    regions = [region | (POINT if "actor.lr" in region else NATURAL_POINT) for region in study_b.TRUST_REGIONS]
    tasks = study.tasks([study.in_our_units(region, ENV) for region in regions], SEEDS, log_dir, ENV, TOTAL_STEPS)
    return sorted(tasks, key=lambda task: task.seed)


def switches(log_dir: str) -> list[Task]:
    return study_a.create_tasks(SEEDS, log_dir, ENV, TOTAL_STEPS)


def main() -> None:
    studies = {"a": switches, "b": trust_regions}
    parser = keeping.command_line(__doc__, "runs/small_study", Path(__file__).parent / "results")
    parser.add_argument("study", choices=studies)
    arguments = parser.parse_args()
    tasks = studies[arguments.study](str(arguments.log_dir))
    hashes = {task.variant.hash for task in tasks}
    path = arguments.output / f"study_{arguments.study}.zip"
    keeping.complete(path, tasks, lambda kept, new: kept.details["hash"] not in hashes, arguments)


if __name__ == "__main__":
    main()
