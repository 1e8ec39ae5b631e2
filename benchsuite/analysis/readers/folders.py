"""Walk a tree of folders, and hand each run in it to its reader."""

import os
import warnings
from pathlib import Path

from benchsuite.analysis.readers import foreign, native, table
from benchsuite.analysis.readers.hints import Hints
from benchsuite.analysis.readers.variants import Found, to_runs
from benchsuite.analysis.run import Run


def read(root: Path, hints: Hints) -> list[Run]:
    reader = native.Reader()
    runs: list[Run] = []
    found: list[Found] = []
    seen = set()
    waiting = [(str(root), 0, False)]
    links: list[tuple[str, int, bool]] = []  # they come last, so that a run is known by its own name, not as `latest`
    while waiting or links:
        folder, depth, nested = (waiting or links).pop()
        if run := reader.read(folder):  # most folders are ours, and those need no listing
            runs.append(run)
            continue
        status = os.stat(folder)
        if (status.st_dev, status.st_ino) in seen:
            continue
        seen.add((status.st_dev, status.st_ino))

        subfolders, files = _listing(folder)
        if ".claim" in files:
            warnings.warn(
                f"The run in {folder} is left out, because its config.json is missing or damaged.", stacklevel=4
            )
            continue
        if hints.pattern and hints.pattern.is_for_tables:
            for name in files:
                if hints.pattern.match(Path(folder, name)):
                    found += table.read(Path(folder, name), hints)
        elif foreign.logs_among(files):
            names = [entry.name for entry in subfolders]
            if item := foreign.read(Path(folder), files, names, depth, hints, nested):
                found.append(item)
                nested = True
        for entry in reversed(subfolders):
            (links if entry.is_symlink() else waiting).append((entry.path, depth + 1, nested))
    return runs + to_runs(found)


def _listing(folder: str) -> tuple[list[os.DirEntry[str]], list[str]]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        warnings.warn(f"{folder} is left out: {error.strerror}.", stacklevel=5)
        return [], []
    subfolders = [entry for entry in entries if entry.is_dir() and not entry.name.startswith(".")]
    return subfolders, [entry.name for entry in entries if not entry.is_dir()]
