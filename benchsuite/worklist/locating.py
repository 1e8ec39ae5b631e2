"""Find the folder of a variant: one whose runs read what they would read now.

A folder's name ends in the variant's hash. When something that its runs read has changed, the variant gets a further
folder, which ends in "hash.2". So nothing is overwritten, and undoing the change leads back to the first.
"""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from benchsuite.experiment.inputs import Present
from benchsuite.experiment.variant import Variant
from benchsuite.runs.directory import QUEUED, RunDirectory, hash_of, seed_folders
from benchsuite.runs.ledgers import read_aliases, read_renewals
from benchsuite.worklist import adoption


class Locator:
    """It looks at each folder and input once, so a new look takes a new one."""

    def __init__(self) -> None:
        self.present = Present()
        self.changes: dict[Path, str] = {}
        """Why a variant that has runs needs this new folder."""
        self.adopted: dict[Variant, Path] = {}
        """Folders under a literal hash that were found for the first time."""
        self._found: dict[tuple[Path, Variant], Path] = {}
        self._new: dict[tuple[Path, str], Path] = {}  # two models may have two labels for one variant
        self._parents: dict[Any, Path] = {}
        self.renewals = cache(read_renewals)
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self._statuses: dict[Path, dict[str, dict[str, Any]]] = {}

    def find(self, log_dir: Path, variant: Variant) -> Path:
        if (log_dir, variant) not in self._found:
            self._found[log_dir, variant] = self._choose(log_dir, variant)
        return self._found[log_dir, variant]

    def status(self, folder: Path, name: str) -> dict[str, Any]:
        """Of a run in a folder that `find` gave."""
        return self._statuses.get(folder, {}).get(name) or dict(QUEUED)

    def _choose(self, log_dir: Path, variant: Variant) -> Path:
        parent = self._parent(log_dir, variant, literal=False)
        folders = self._listing(parent).get(variant.hash) or self._adopt(log_dir, variant)
        change = None
        for folder in folders:
            change = self._first_change(folder, variant)
            if change is None:
                return folder
        number = max((int(hash_of(folder).partition(".")[2] or 1) for folder in folders), default=0) + 1
        name = f"{variant.hash}.{number}" if folders else variant.hash
        folder = self._new.setdefault((parent, name), parent / f"{variant.label}-{name}")
        if change:
            self.changes[folder] = change
        return folder

    def _parent(self, log_dir: Path, variant: Variant, literal: bool) -> Path:
        key = log_dir, variant.code, literal
        if key not in self._parents:
            self._parents[key] = variant.parent_folder(log_dir, literal)
        return self._parents[key]

    def _adopt(self, log_dir: Path, variant: Variant) -> list[Path]:
        parent = self._parent(log_dir, variant, literal=True)
        if not self._listing(parent):  # which spares a new sweep a second hash of each variant
            return []
        for folder in self._listing(parent).get(variant.literal_hash, [])[:1]:
            if adoption.belongs_to(folder, variant, self.renewals(parent)):
                self.adopted[variant] = folder
                return [folder]
        return []

    def _listing(self, parent: Path) -> dict[str, list[Path]]:
        """Folders by hash, whatever label they were made with."""
        if parent not in self._listings:
            listing = self._listings[parent] = defaultdict(list)
            for variant_hash, folder in read_aliases(parent).items():
                listing[variant_hash].append(folder)
            with suppress(FileNotFoundError, NotADirectoryError):
                for name in sorted(os.listdir(parent)):
                    variant_hash, _, number = hash_of(name).partition(".")
                    if not number or number.isdecimal():
                        listing[variant_hash].append(parent / name)
        return self._listings[parent]

    def _first_change(self, folder: Path, variant: Variant) -> str | None:
        """All seeds count, asked for or not, since those of one folder are averaged."""
        statuses = self._statuses[folder] = {}
        for name in seed_folders(folder):
            statuses[name] = status = RunDirectory.status_in(f"{folder}/{name}")
            is_open = status["attempts"] and status["status"] != "done"
            change = variant.first_change(RunDirectory(folder / name).journal() if is_open else status, self.present)
            if change:
                return change
        return None
