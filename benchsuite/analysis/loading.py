"""Find runs under folders and in files, and count each once."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from benchsuite.analysis.budgets import mark_short
from benchsuite.analysis.readers import bundle, foreign, native, table
from benchsuite.analysis.results import Results
from benchsuite.analysis.run import Run
from benchsuite.analysis.versions import current_code
from benchsuite.errors import BadInput


def load_results(
    *paths: str | os.PathLike[str],
    alg: str | None = None,
    env: str | None = None,
    monitor: Literal["training", "evaluation"] = "training",
    decimal: Literal[".", ","] | None = None,
    pattern: str | None = None,
    step_column: str | None = None,
    return_column: str | None = None,
) -> Results:
    """Load run folders, other tools' logs, score tables and exported bundles. It runs no code from them.

    `alg` and `env` name other tools' runs, and `monitor` says what the episodes in their monitor files are.
    `decimal` settles a table whose numbers are ambiguous.
    """
    if monitor not in ("training", "evaluation") or decimal not in (None, ".", ","):
        raise BadInput(
            f"monitor must be 'training' or 'evaluation', and decimal '.' or ',', not {monitor!r} and {decimal!r}."
        )
    hints, runs = foreign.Hints(alg, env, monitor, pattern, step_column, return_column), []
    for given in paths or ("runs",):
        path = Path(os.path.abspath(os.path.expanduser(given)))
        if not path.exists():
            raise BadInput(f"{given} does not exist.")
        if path.suffix.lower() == ".zip":
            found = bundle.read(path)
        elif path.is_file() and not foreign.is_log(path.name):
            found = table.read(path, decimal)
        else:
            found = list(_walk(path if path.is_dir() else path.parent, hints))
        if not found:
            raise BadInput(f"There are no runs in {given}. To load a score table or a bundle, name the file itself.")
        runs += found
    shown, hidden = current_code(_once_each(runs))
    return Results(mark_short(shown), hidden)


def load_runs(folders: Iterable[Path]) -> Results:
    """Exactly these folders of ours, as far as they exist."""
    return Results(mark_short([run for folder in folders if (run := native.read(str(folder)))]))


def _walk(root: Path, hints: foreign.Hints) -> Iterator[Run]:
    seen = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        status = os.stat(folder)
        if (status.st_dev, status.st_ino) in seen:  # a link that leads back
            subfolders.clear()
            continue
        seen.add((status.st_dev, status.st_ino))
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if "config.json" in files and (run := native.read(folder)):
            subfolders.clear()
            yield run
        elif ".claim" in files:
            warnings.warn(
                f"The run in {folder} is left out, because its config.json is missing or damaged.", stacklevel=3
            )
        elif any(map(foreign.is_log, files)) and (run := foreign.read(Path(folder), root, hints)):
            yield run


def _once_each(runs: list[Run]) -> list[Run]:
    unique: dict[tuple[object, ...], Run] = {}
    for run in runs:
        key = (*run.key, run.seed, run.details.get("content"))  # other tools' runs have no hash to tell copies by
        if key not in unique or (run.status == "done" and unique[key].status != "done"):
            unique[key] = run
    return list(unique.values())
