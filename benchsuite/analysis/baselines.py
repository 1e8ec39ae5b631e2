"""The scores and thinned curves that come with the package."""

import os
from collections.abc import Iterable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from benchsuite.analysis.readers import bundle
from benchsuite.analysis.rescoring import final_evaluation
from benchsuite.analysis.run import Curve, Run, load_curves
from benchsuite.errors import BadInput, suggest

PREFIX = "baselines:"
FOLDER = Path(str(files("benchsuite.defaults"))) / "baselines"
POINTS = 50
KEPT = ("hash", "code", "env_code", "revision", "ranks", "cpu", "steps", "stop_reason", "suite", "error", "failure")
UNUSED = ("stable-baselines3", "sb3-contrib", "sbx-rl", "jax", "gym")  # packages with no part in a baseline


def suite_named(source: object) -> str | None:
    """As in `baselines:mujoco`, unless a file has that name."""
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    return text.removeprefix(PREFIX) if text.startswith(PREFIX) and not os.path.exists(text) else None


def read(suite: str) -> list[Run]:
    """They are never the same variant as a user's runs, whatever their settings."""
    known = sorted(path.stem for path in FOLDER.glob("*.zip"))
    if not isinstance(suite, str) or (name := suite.lower().removeprefix("suite:")) not in known:
        raise BadInput(f"There are no baselines for {suite!r}. {suggest(str(suite), known)}")
    runs = bundle.read(FOLDER / f"{name}.zip")
    for run in runs:
        run.details |= {"baseline": name, "hash": f"baseline/{run.details['hash']}"}
    return runs


def thinned(runs: Iterable[Run]) -> list[Run]:
    """Copies that are small enough to ship. Times are left out, since they hold for one machine."""
    runs = list(runs)
    load_curves(runs)
    return [replace(run, path="", details=_kept_details(run), curve=_thinned_curve(run.curve or {})) for run in runs]


def _kept_details(run: Run) -> dict[str, object]:
    versions = {name: version for name, version in run.details.get("versions", {}).items() if name not in UNUSED}
    details = {name: run.details[name] for name in KEPT if name in run.details}
    return details | {"versions": versions, "evaluation_means": final_evaluation(run)}


def _thinned_curve(curve: Curve) -> Curve:
    """A point is the mean of the episodes that ended in a stretch of epochs, as in a run with longer epochs."""
    if "train/episodes" not in curve:
        return {}
    rows = len(curve["steps"])
    starts = np.unique(np.arange(POINTS) * rows // POINTS)
    counts = np.nan_to_num(curve["train/episodes"])
    episodes = np.add.reduceat(counts, starts)
    points = {"steps": curve["steps"][np.append(starts[1:], rows) - 1], "train/episodes": episodes}
    for name in ("train/return", "train/length"):
        totals = np.add.reduceat(np.nan_to_num(curve[name]) * counts, starts)
        points[name] = (totals / np.where(episodes > 0, episodes, np.nan)).round(2)
    return points
