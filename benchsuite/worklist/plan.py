"""A sweep's plan and state in words, for `summary()` and `--dry-run`."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from benchsuite.experiment.precedents import precedents
from benchsuite.scheduling import Task
from benchsuite.worklist.locating import Locator
from benchsuite.worklist.packing import describe_packs
from benchsuite.worklist.relatives import introduce_relatives
from benchsuite.worklist.tasks import RunTask, distinct, unfinished
from benchsuite.worklist.words import count

MOST_LINES = 30


def describe_plan(tasks: Iterable[Task], where: str) -> str:
    tasks, locator, variants = distinct(tasks), Locator(), defaultdict(list)
    runs = [task for task in tasks if isinstance(task, RunTask)]
    for task in runs:
        task.locate(locator)
        variants[task.run.path.parent].append(task)
    introduce_relatives(runs)
    states = {task: _state(task) for task in runs}

    def tally(chosen: list[RunTask]) -> str:
        return ", ".join(f"{number:,} {state}" for state, number in Counter(states[task] for task in chosen).items())

    lines = [
        f"{group[0].id.rpartition('/')[0]}: {count(len(group), 'seed')} of {group[0].steps:,} steps, "
        f"{count(group[0].ranks, 'rank')} each; {tally(group)}{_packing(group)}"
        for group in list(variants.values())[:MOST_LINES]
    ]
    lines += [f"... and {count(len(variants) - MOST_LINES, 'more variant')}"] if len(variants) > MOST_LINES else []
    lines += [f"{count(len(tasks) - len(runs), 'other task')}"] if len(runs) < len(tasks) else []
    total = f"{count(len(tasks), 'run')} of {count(len(variants), 'variant')} on {where}"
    return "\n".join(
        [*lines, f"{total}, {sum(task.steps for task in runs):,} steps in all; {tally(runs) or 'none started'}."]
    )


def _packing(seeds: list[RunTask]) -> str:
    if seeds[0].objection_to_packs:
        return f"; not packed, because {seeds[0].objection_to_packs}"
    left = [task for task in unfinished(seeds) if task.ranks == 1]
    return f"; in {describe_packs(len(left), seeds[0].pack)}" if seeds[0].pack > 1 and left else ""


def _state(task: RunTask) -> str:
    if task.recorded["attempts"]:
        return str(task.run.status()["status"])
    found = precedents(task.variant, task.seed, task.ranks, task.relatives)
    if not found:
        return str(task.recorded["status"])
    return "only to evaluate" if found[0].is_whole else f"to continue from {found[0].steps:,} steps"
