"""What a reader should know before trusting results."""

from collections import Counter
from collections.abc import Iterable
from itertools import product

from benchsuite.analysis.budgets import unequal_budgets
from benchsuite.analysis.datasets import dataset_notes
from benchsuite.analysis.groups import Group, by_task, split, standing
from benchsuite.analysis.run import Run
from benchsuite.experiment.suites import PROTOCOL

MOST_NAMED = 3
ENGINES = {"box2d": ["box2d"], "bullet": ["pybullet", "pybullet-envs-gymnasium"], "mujoco": ["mujoco"]}  # by suite


def warnings(runs: list[Run], groups: list[Group], hidden: int) -> list[str]:
    notes = []
    states = Counter(run.status for run in runs if run.status != "done")
    if any(group.scored for group in groups):
        states.update("unscored" for run in runs if standing(run) == "unscored")
    if states:
        notes.append(f"Not counted in any score: {', '.join(f'{number} {state}' for state, number in states.items())}.")
    if hidden:
        notes.append(f"{hidden} runs of older code are hidden. Load their folders to see them.")
    notes += [f"Runs were made with different versions of {mixed}." for mixed in mixed_versions(runs)]
    notes += comparability(groups)
    if windows := _details_by_task(groups, "episodes_averaged"):
        means = [f"{window} episodes on {task}" for task, window in windows.items()]
        notes.append(f"Logs with a row per episode are scored by a moving mean of {_some(means)}.")
    counts = {
        "were ended by max_wall_time, so their steps depend on the machine": sum(
            run.details.get("stop_reason") == "max_wall_time" for run in runs
        ),
        "were not resumed exactly (see status.json)": sum(run.details.get("exact_resume") is False for run in runs),
        "had evaluation episodes cut at eval_step_limit": sum("cut_episodes" in run.details for run in runs),
    }
    notes += [f"{number} runs {text}." for text, number in counts.items() if number]
    noted = Counter(note for run in runs for note in run.details.get("notes", ()))
    notes += [f"{number} of {len(runs)} runs: {note}" for note, number in noted.items()]
    return notes


def comparability(groups: list[Group]) -> list[str]:
    """What sets the groups apart besides their labels. Figures carry these too."""
    notes = dataset_notes(groups)
    if budgets := unequal_budgets(groups):
        ranges = [f"{fewest:,.0f} to {most:,.0f} on {task}" for task, (fewest, most) in budgets.items()]
        notes.append(f"Variants trained for unequal steps: {_some(ranges)}.")
    if spacings := _details_by_task(groups, "read_every"):
        rates = [f"every {spacing:,.0f} steps on {task}" for task, spacing in spacings.items()]
        notes.append(f"Variants logged at different steps, so scores read all curves {_some(rates)}.")
    if mixed := mixed_code(groups):
        notes.append(f"Different code made the runs of {_some([f'{alg} on {task}' for task, alg in mixed])}.")
    if unmatched := sum(group.missing.get("unmatched", 0) for group in groups):
        notes.append(
            f"{unmatched} runs are left out of the averages, since not every rival has a score with their settings."
        )
    return notes + baseline_notes(groups)


def baseline_notes(groups: list[Group]) -> list[str]:
    """What sets other runs apart from the baselines among the groups, beside their budgets."""
    if not any(group.is_baseline for group in groups):
        return []
    alone, differences = [], []
    for task, members in by_task(groups).items():
        sides = split((group.runs[0] for group in members), lambda run: run.is_baseline)
        if True not in sides:
            alone.append(task)
        for run, baseline in product(sides.get(False, ()), sides.get(True, ())):
            differences += unlike_baseline(run, baseline)
    notes = [f"No baseline was scored on {_some(alone)}."] if alone else []
    if differences:
        notes.append(f"Unlike the baselines, other runs have {'; '.join(dict.fromkeys(differences))}.")
    return notes


def unlike_baseline(run: Run, baseline: Run) -> list[str]:
    """In the env's packages and the evaluation."""
    ours = baseline.details["versions"] | baseline.settings
    theirs = run.details.get("versions", {}) | run.settings
    names = ["gymnasium", *ENGINES.get(baseline.details["baseline"], ()), *PROTOCOL]
    shared = [name for name in names if name in theirs and name in ours]
    return [f"{name} {theirs[name]}, not {ours[name]}" for name in shared if theirs[name] != ours[name]]


def mixed_code(groups: list[Group]) -> list[tuple[str, str]]:
    """The tasks and algorithms whose scores come from several versions of the code."""
    found = {(group.task, group.alg, run.details.get("code")) for group in groups for run in group.scored}
    versions = Counter((task, alg) for task, alg, code in found if code)
    return sorted(key for key, number in versions.items() if number > 1)


def mixed_versions(runs: Iterable[Run]) -> list[str]:
    seen: set[tuple[str, str]] = set()
    previous = None
    for run in runs:
        versions = run.details.get("versions", {})
        if versions != previous:
            seen.update(versions.items())
            previous = versions
    packages = split(sorted(seen), lambda pair: pair[0])
    return [
        f"{package} ({', '.join(version for _, version in pairs)})"
        for package, pairs in packages.items()
        if len(pairs) > 1
    ]


def _details_by_task(groups: list[Group], name: str) -> dict[str, float]:
    """For a detail that rescoring gives the runs of an env alike."""
    rescored = (group for group in groups if group.measure.metric)
    return {group.task: run.details[name] for group in rescored for run in group.scored if name in run.details}


def _some(texts: list[str]) -> str:
    more = len(texts) - MOST_NAMED
    return "; ".join(texts[:MOST_NAMED]) + (f"; and {more} more" if more > 0 else "")
