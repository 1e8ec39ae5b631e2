"""Runs that learned from a dataset. Those that learned from it alone count gradient steps, not env steps."""

from collections import Counter
from collections.abc import Iterable

from benchsuite.analysis.groups import Group, by_task, split
from benchsuite.analysis.run import Run
from benchsuite.datasets.source import name_of

DIGEST = "dataset_digest"
MIXED_STEPS = "Offline runs count gradient steps, and the others env steps."


def is_offline(run: Run) -> bool:
    return DIGEST in run.details and run.settings.get("dataset_share") == 1


def datasets_of(group: Group) -> frozenset[str]:
    return frozenset(run.details[DIGEST] for run in group.runs if DIGEST in run.details)


def label_datasets(runs: list[Run]) -> None:
    """Of one env's runs. Equal content gets one label: a file's name and, if a namesake differs, a digest."""
    by_content = split((run for run in runs if DIGEST in run.details), lambda run: run.details[DIGEST])
    marks = {digest: f"#{digest[:6]}" for digest in by_content}
    names = {
        digest: min(name_of(run.settings["dataset"]).removesuffix(marks[digest]) for run in users)
        for digest, users in by_content.items()
    }
    namesakes = Counter(names.values())
    for digest, users in by_content.items():
        label = names[digest] + marks[digest] * (namesakes[names[digest]] > 1)
        for run in users:
            run.settings = run.settings | {"dataset": label}


def steps_name(runs: Iterable[Run]) -> str:
    kinds = set(map(is_offline, runs))
    if kinds == {True, False}:
        return "Env steps (offline: gradient steps)"
    return "Gradient steps" if True in kinds else "Environment steps"


def dataset_notes(groups: list[Group]) -> list[str]:
    """What sets the groups apart, as far as their labels need not show it."""
    notes = []
    if len({is_offline(group.runs[0]) for group in groups}) > 1:
        notes.append(MIXED_STEPS)
    for task, members in by_task(groups).items():
        if len(set(map(datasets_of, members))) > 1 and not all(map(_shows_its_dataset, members)):
            uses = {f"{run.alg} from {_dataset(run)}" for group in members for run in group.runs if _dataset(run)}
            notes.append(f"Variants on {task} did not all learn from the same dataset: {', '.join(sorted(uses))}.")
    return notes


def _dataset(run: Run) -> str | None:
    return run.settings["dataset"] if DIGEST in run.details else None


def _shows_its_dataset(group: Group) -> bool:
    return "dataset=" in group.label or not datasets_of(group)
