"""What the user should know about finished runs that a sweep skips, or does not find again."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from benchsuite.experiment.mentions import mentioned_files
from benchsuite.experiment.trees import dotted
from benchsuite.experiment.variant import Code, Variant
from benchsuite.worklist.tasks import RunTask
from benchsuite.worklist.words import count

PART_LENGTH = 6


def fit_record(code: Code, fits: list[dict[str, Any]]) -> dict[str, Any]:
    """For the log of fits. A code's first line has its parts, by which `restless_value` names what differs."""
    record = code.origin | {"code": code.digest}
    if all(fit.get("code") != code.digest for fit in fits):
        record["parts"] = {name: value[:PART_LENGTH] for name, value in code.parts.items()}
    return record


def restless_value(code: Code, fits: list[dict[str, Any]]) -> str | None:
    """A warning, if the same sources and command gave other code last time, as they do with a time stamp in it."""
    origin = code.origin
    if code.reach.unreadable or any(fit.get("code") == code.digest for fit in fits):
        return None
    found_again = {fit.get("code") for fit in fits if fit["process"] == origin["process"]}
    alike = [fit for fit in fits if (fit["sources"], fit["command"]) == (origin["sources"], origin["command"])]
    lost = [fit for fit in alike if "parts" in fit and fit["code"] not in found_again]
    if not lost:
        return None
    parts = lost[-1]["parts"]
    changed = (name for name, value in code.parts.items() if parts.get(name) != value[:PART_LENGTH])
    return (
        f"No source file has changed, but {next(changed, 'a value that the code reaches')} differs from an earlier "
        f"fit, so {code.algorithm.name} on {code.env.name} trains afresh. If it differs each time, as a time stamp or "
        "an unseeded draw does, make it inside the env or function."
    )


def doubts_about(tasks: Iterable[RunTask]) -> list[str]:
    finished: dict[Variant, list[RunTask]] = {}
    for task in tasks:
        if task.recorded["status"] == "done":
            finished.setdefault(task.variant, []).append(task)

    @cache
    def unchecked(code: Code, texts: tuple[str, ...]) -> str | None:
        files = mentioned_files({*code.reach.texts, *texts}, {str(Path.cwd()), *code.folders})
        files = {path for path in files if not any(Path(path).is_relative_to(known) for known in code.files)}
        return min(files, default="a module that it imports by name" if code.reach.imports_by_name else None)

    doubts: Counter[str] = Counter()
    for variant, runs in finished.items():
        # One run speaks for its variant. If its seeds differ in this, their results say so.
        versions = (runs[0].run.config() or {}).get("versions", {})
        for package, version in variant.code.packages.items():
            if versions.get(package, version) != version:
                change = f"made with {package} {versions[package]}, but {version} is installed now"
                doubts[f"{change}, and the env may have changed with it"] += len(runs)
        without_record = sum("inputs" not in run.recorded for run in runs)
        if without_record:
            texts = (value for key, value in dotted(variant.values).items() if key != "init_from")
            doubt = unchecked(variant.code, tuple(text for text in texts if isinstance(text, str)))
            if doubt:
                doubts[f"with no record of what was read, so an edit of {doubt} would go unnoticed"] += without_record
    return [
        f"Skipping {count(number, 'finished run')} {doubt}. To train afresh, choose another log_dir."
        for doubt, number in doubts.items()
    ]
