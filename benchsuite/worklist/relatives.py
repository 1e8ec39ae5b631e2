"""Tell each unfinished run where the variants are that differ from its own only in their budget or evaluation."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchsuite.experiment.defaults import class_defaults
from benchsuite.experiment.settings import AlgorithmSettings, RunSettings
from benchsuite.experiment.trees import Tree, dotted
from benchsuite.experiment.variant import ENDING, MISSING, Variant, plain
from benchsuite.runs.directory import RunDirectory, seed_folders
from benchsuite.worklist.locating import Locator
from benchsuite.worklist.tasks import RunTask


def introduce_relatives(tasks: Iterable[RunTask]) -> None:
    """The tasks must have been located. Their own variants count too, since those may finish first."""
    by_variant = defaultdict(list)
    for task in tasks:
        if isinstance(task.variant.settings, AlgorithmSettings):
            by_variant[task.log_dir, task.variant].append(task)
    if all(task.recorded["status"] == "done" for seeds in by_variant.values() for task in seeds):
        return
    families = defaultdict(list)
    for (log_dir, variant), seeds in by_variant.items():
        families[log_dir, variant.beginning].append(seeds)

    earlier = _EarlierVariants({seeds[0].run.path.parent for seeds in by_variant.values()})
    for (log_dir, _), family in families.items():
        todo = [task for seeds in family for task in seeds if task.recorded["status"] != "done"]
        if not todo:
            continue
        folders = (*(seeds[0].run.path.parent for seeds in family), *earlier.related_to(todo[0].variant, log_dir))
        if len(folders) > 1:
            for task in todo:
                task.take_relatives(folders)


class _EarlierVariants:
    """Those in the log folder that are not part of this sweep."""

    def __init__(self, own: set[Path]) -> None:
        self.own = own
        self.locator = Locator()
        self.indices: dict[Any, dict[str, list[tuple[Path, Tree]]]] = {}
        self.defaults: dict[type, Tree] = {}

    def related_to(self, variant: Variant, log_dir: Path) -> list[Path]:
        """A folder's config only suggests it. It counts if this variant, with that ending, would be found there."""
        kind = type(variant.settings)
        if (log_dir, variant.code) not in self.indices:
            self.indices[log_dir, variant.code] = self._index(variant.parent_folder(log_dir), kind)
        index = self.indices[log_dir, variant.code]
        if not index:
            return []
        folders = []
        for folder, ending in index.get(self._likeness(variant.recorded, kind), ()):
            relative = replace(variant, settings=variant.settings.model_copy(update=ending))
            if self.locator.find(log_dir, relative) == folder:
                folders.append(folder)
        return folders

    def _index(self, parent: Path, kind: type[RunSettings]) -> dict[str, list[tuple[Path, Tree]]]:
        index = defaultdict(list)
        for folder in sorted(set(parent.glob("*-*")) - self.own):
            configs = (RunDirectory(folder / name).config() for name in seed_folders(folder))
            settings = next(filter(None, configs), {}).get("settings")
            if isinstance(settings, dict):
                values = class_defaults(kind) | settings
                ending = {name: values[name] for name in ENDING if name in kind.model_fields}
                index[self._likeness(settings, kind)].append((folder, ending))
        return index

    def _likeness(self, settings: Tree, kind: type[RunSettings]) -> str:
        """The same for relatives, also if one was made before a setting was added or before a path moved."""
        if kind not in self.defaults:
            self.defaults[kind] = dotted(plain(class_defaults(kind)))
        return repr(
            sorted(
                (key, value)
                for key, value in dotted(settings).items()
                if value != self.defaults[kind].get(key, MISSING)
                and key.partition(".")[0] not in (*ENDING, *kind.LOGGING)
                and "/" not in str(value)
            )
        )
