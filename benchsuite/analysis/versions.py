"""Which runs were made by code that has since been replaced.

It reads one log of fits for each algorithm and env, and only where variants have the same settings.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from benchsuite.analysis.groups import split
from benchsuite.analysis.likeness import renew
from benchsuite.analysis.run import Run
from benchsuite.envs.wrapping import CODE_DIGEST
from benchsuite.runs.ledgers import read_fits


def current_code(runs: list[Run]) -> tuple[list[Run], int]:
    """Leave out the variants that a later fit replaced by others with the same settings, and count their runs."""
    renew(runs)
    variants = split(runs, lambda run: run.key)
    replaced, histories = set(), cache(_histories)
    for family in split((members[0] for members in variants.values()), _family).values():
        if len(family) > 1:
            rivals = [_Rival(variants[first.key], histories) for first in family]
            newest, *older = sorted(rivals, key=lambda rival: rival.time, reverse=True)
            current = _Current(newest)
            for rival in older:
                if current.has_sibling(rival):
                    current.add(rival)
                else:
                    replaced.add(rival.key)
    shown = [run for run in runs if run.key not in replaced] if replaced else runs
    return shown, len(runs) - len(shown)


def _family(run: Run) -> Hashable:
    settings = run.details.get("settings_hash")
    if settings is None or run.path.lower().endswith(".zip"):  # a bundle holds what was shown
        return run.key
    without_code, objects = CODE_DIGEST.subn("", repr(run.settings))
    return run.env, run.alg, run.name, run.details.get("confirms"), without_code if objects else settings


@dataclass
class _History:
    last: dict[str, Any] = field(default_factory=dict)
    processes: set[str] = field(default_factory=set)
    code_time: float = 0  # when its code was last fitted, with whatever settings


def _histories(folder: str) -> dict[str, _History]:
    histories: dict[str, _History] = defaultdict(_History)
    fits = read_fits(folder)
    code_times = {fit["code"]: fit["time"] for fit in fits if "code" in fit}
    for fit in fits:
        for variant in fit["variants"]:
            histories[variant].last = fit
            histories[variant].code_time = code_times.get(fit.get("code"), 0)
            histories[variant].processes.add(fit["process"])
    return histories


class _Rival:
    def __init__(self, runs: list[Run], histories: Callable[[str], dict[str, _History]]) -> None:
        self.key, details = runs[0].key, runs[0].details
        history = histories(os.path.dirname(os.path.dirname(runs[0].path)))[details["hash"]]
        self.fit, self.processes = history.last, history.processes
        own_time = self.fit.get("time") or max(run.details.get("created", 0) for run in runs)
        self.time = max(history.code_time, own_time), own_time
        self.identity = details.get("code"), details["settings_hash"]  # shared by variants that differ in their inputs


class _Current:
    """The variants of one family that are shown."""

    def __init__(self, newest: _Rival) -> None:
        self.sources: dict[str, str] = {}
        self.commands: set[str] = set()
        self.processes: set[str] = set()
        self.identities: set[Hashable] = set()
        if newest.fit:
            self.add(newest)

    def add(self, rival: _Rival) -> None:
        self.sources |= rival.fit["sources"]
        self.commands.add(rival.fit["command"])
        self.processes |= rival.processes
        self.identities.add(rival.identity)

    def has_sibling(self, rival: _Rival) -> bool:
        """Siblings come from the same source files, either in one process or with other arguments."""
        fit = rival.fit
        if not fit or not self.commands:
            return False
        if any(self.sources.get(name, value) != value for name, value in fit["sources"].items()):
            return False
        is_same_process = fit["process"] in self.processes
        if rival.identity in self.identities:  # a script may write its own inputs; in a notebook they were edited
            return is_same_process and "session" not in fit["sources"]
        return is_same_process or fit["command"] not in self.commands
