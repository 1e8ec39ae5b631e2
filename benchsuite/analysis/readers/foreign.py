"""A folder of another tool's logs: a progress table, monitor files, saved evaluations or TensorBoard events."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchsuite.analysis.readers import configs, events
from benchsuite.analysis.readers.columns import (
    COLUMNS,
    LAST_EPISODES,
    NAME_THE_RETURN,
    NAME_THE_STEPS,
    Outcome,
    find,
    read_log,
    score_curve,
    step_names,
)
from benchsuite.analysis.readers.hints import Hints, is_log
from benchsuite.analysis.readers.identity import identify
from benchsuite.analysis.readers.text import TextTable, canonical, listed, read_text
from benchsuite.analysis.readers.variants import Found
from benchsuite.analysis.run import Curve, to_curve
from benchsuite.errors import BadInput

# Tonic's log and Ray Tune's record of a failure have names too common to count without the file beside them.
BESIDE = {"log.csv": "config.yaml", "error.txt": "params.json"}


def logs_among(files: list[str]) -> list[str]:
    return sorted(name for name in files if is_log(name) or (name in BESIDE and BESIDE[name] in files))


def read(folder: Path, files: list[str], subfolders: list[str], depth: int, hints: Hints, nested: bool) -> Found | None:
    """A folder that is `nested` in a run's, and holds no returns, is a part of that run."""
    logs = [folder / name for name in logs_among(files)]
    progress = [path for path in logs if path.stem.lower() in ("progress", "log")]
    monitors = [path for path in logs if path.name.lower().endswith("monitor.csv")]
    event_files = [path for path in logs if "tfevents" in path.name]
    evaluations = folder / "evaluations.npz"
    stated = configs.read(folder, files, subfolders)
    tables = [table for table in map(_monitor_table, monitors) if table]

    if progress:
        outcome = read_log(_progress(progress[0], hints), hints, progress[0])
    elif evaluations in logs and hints.monitor == "training" and not hints.return_column:
        outcome = _evaluations(evaluations, _episodes(tables, hints))
    elif monitors:
        outcome = _score_episodes(_episodes(tables, hints), hints, monitors[0])
    elif event_files:
        columns, settings = events.read(event_files)
        if not columns and not settings:
            return None
        outcome = read_log(columns, hints, folder)
        if settings and not stated:
            stated = configs.state(settings, "the hyperparameter text")
    elif evaluations in logs:
        outcome = _evaluations(evaluations, {})
    else:
        outcome = Outcome()
    if folder / "error.txt" in logs:
        _record_error(outcome)
    if nested and outcome.unread:
        return None

    stated = stated or configs.Stated()
    envs = {env for table in tables for env in re.findall(r'env_id"+: *"+([^"]+)', table.above)} - {"None"}
    kinds = {re.sub(r"^\d*\.?", "", path.name) for path in monitors}  # the envs of one run differ only by number
    if len(envs) > 1 or (len(kinds) > 1 and not progress):
        raise BadInput(
            f"{folder} holds monitor files that may be of different runs ({listed(path.name for path in monitors)}). "
            "Give each run a folder, or number the files of one run's envs: 0.monitor.csv, 1.monitor.csv."
        )
    if envs and not stated.env:
        stated.env = envs.pop()
        stated.source = f"{stated.source} and the monitor file".removeprefix(" and ")
    return Found(identify(folder, depth, stated, hints), outcome, str(folder))


def _record_error(outcome: Outcome) -> None:
    if outcome.status == "done":  # the file stays when a retry succeeds
        outcome.notes.append("The trial had an error (see its error.txt).")
    else:
        outcome.status = "failed"
        outcome.error = outcome.error or "The trial had an error (see its error.txt)."


def _without_torn_line(table: TextTable) -> TextTable:
    if not table.complete and table.lines and len(table.lines[-1][1]) < len(table.header):
        table.lines.pop()  # it is being written
    return table


def _progress(path: Path, hints: Hints) -> Curve:
    text = read_text(path)
    if not text.strip():
        return {}
    steps = step_names(hints)
    returns = (hints.return_column,) if hints.return_column else COLUMNS["eval/return"] + COLUMNS["train/return"]

    def is_header(cells: list[str]) -> bool:
        found = find(steps, cells)
        # A word as common as "steps" may stand in a title.
        return bool(found and (find(returns, cells) or canonical(found) not in ("steps", "step", "frames", "frame")))

    wanted = f"the column {hints.step_column!r}" if hints.step_column else "a known step count and return"
    table = _without_torn_line(TextTable(text, path, is_header, wanted, f"{NAME_THE_STEPS} {NAME_THE_RETURN}"))
    used = [find(names, table.header) for names in (steps, returns, COLUMNS["train/return"], COLUMNS["wall_time"])]
    return table.numeric_columns([name for name in used if name], hints.decimal)


def _monitor_table(path: Path) -> TextTable | None:
    text = read_text(path)
    if not text.strip():
        return None
    table = TextTable(text, path, lambda cells: find(["r"], cells) and find(["l"], cells), "the columns r and l")
    return _without_torn_line(table)


def _episodes(tables: list[TextTable], hints: Hints) -> Curve:
    """The episodes of all envs, in the order in which they ended."""
    frames = []
    for table in tables:
        required = [name for name in table.header if canonical(name) in ("r", "l", "t")]
        frame = pd.DataFrame(table.numeric_columns(required, hints.decimal))
        frame = frame.rename(columns={name: canonical(name) for name in required})
        started = re.search(r't_start"+: *([\d.]+)', table.above)
        frames.append(frame.assign(start=float(started[1]) if started else 0.0, t=frame.get("t", np.nan)))
    if not frames:
        return {}
    episodes = pd.concat(frames)
    start = episodes.pop("start")
    episodes["t"] += (start - start.min()).to_numpy()
    episodes = episodes.sort_values("t", kind="stable")
    episodes["steps"] = episodes.l.cumsum()
    prefix = "eval" if hints.monitor == "evaluation" else "train"
    return to_curve(episodes.rename(columns={"t": "wall_time", "l": f"{prefix}/length"}))


def _score_episodes(episodes: Curve, hints: Hints, path: Path) -> Outcome:
    if not episodes:
        return Outcome(kind=hints.monitor)
    returns = find([hints.return_column or "r"], episodes)
    if not returns:
        raise BadInput(f"{path} has no {hints.return_column!r} among its columns: {listed(episodes)}.")
    if hints.monitor == "training":
        return score_curve(episodes, "steps", returns, "training", LAST_EPISODES)
    outcome = score_curve(episodes, "steps", returns, "evaluation", len(episodes["steps"]))
    outcome.how = f"the mean of all episodes of {returns}"
    outcome.steps = None  # the files count the evaluation's steps, not the training's
    return outcome


def _evaluations(path: Path, episodes: Curve) -> Outcome:
    """Stable-Baselines3's `EvalCallback` saves a row of returns per evaluation."""
    try:
        with np.load(path, allow_pickle=False) as saved:
            steps = saved["timesteps"]
            means = saved["results"].reshape(len(steps), -1).mean(1)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise BadInput(f"{path} does not hold evaluations as Stable-Baselines3 saves them: {error}") from None
    evaluations = pd.DataFrame({"steps": steps, path.name: np.where(np.isfinite(means), means, np.inf)})
    training = pd.DataFrame(episodes).rename(columns={"r": "train/return"})
    outcome = score_curve(to_curve(pd.concat([training, evaluations])), "steps", path.name, "evaluation")
    outcome.windows["train/return"] = LAST_EPISODES
    return outcome
