"""Count each run once, and keep apart runs that claim to be the same but gave different results."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath

from benchsuite.analysis.groups import split
from benchsuite.analysis.readers.variants import digest
from benchsuite.analysis.run import Run

NOTE = "One seed of one variant gave different results in different places, so the places are kept apart."


def once_each(runs: Iterable[Run]) -> list[Run]:
    variants = split(runs, lambda run: run.key)
    return [run for seeds in variants.values() for run in _settle(seeds)]


def _settle(runs: list[Run]) -> list[Run]:
    if not _disagree(runs):
        return _furthest(runs)
    by_parent = split(runs, lambda run: os.path.dirname(run.path))
    by_origin = defaultdict(list)
    for parent, siblings in by_parent.items():
        mixed = _disagree(siblings)
        for run in siblings:
            by_origin[run.path if mixed else parent].append(run)
    names = _telling_parts(list(by_origin))
    return [
        replace(
            run,
            variant=f"{run.variant} in {names[origin]}",
            details=run.details | {"origin": digest(origin), "notes": [*run.details.get("notes", ()), NOTE]},
        )
        for origin, siblings in by_origin.items()
        for run in _furthest(siblings)
    ]


def _result(run: Run) -> object:
    """None while there is none yet."""
    if run.status in ("done", "short", "failed"):
        return run.details.get("content") or (run.status == "failed", repr(run.score))
    return None


def _disagree(runs: list[Run]) -> bool:
    if len({run.seed for run in runs}) == len(runs):
        return False
    results = {(run.seed, _result(run)) for run in runs if _result(run) is not None}
    return len(results) > len({seed for seed, _ in results})


def _furthest(runs: list[Run]) -> list[Run]:
    """Of each seed's copies, the first that has a result."""
    kept: dict[int, Run] = {}
    for run in runs:
        first = kept.setdefault(run.seed, run)
        if first is not run and _result(first) is None and _result(run) is not None:
            kept[run.seed] = run
    return list(kept.values())


def _shared(paths: list[tuple[str, ...]]) -> int:
    """How many parts all of them start with."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths))))


def _telling_parts(paths: list[str]) -> dict[str, str]:
    """Each path without the start and the end that all of them share."""
    parts = [PurePath(path).parts for path in paths]
    start = _shared(parts)
    end = _shared([each[start:][::-1] for each in parts])
    return {path: "/".join(each[start : len(each) - end]) or "." for path, each in zip(paths, parts)}
