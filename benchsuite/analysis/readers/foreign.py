"""Other tools' logs: Stable-Baselines3, Spinning Up and its descendants, monitor files and TensorBoard events."""

import math
import re
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchsuite.analysis.readers.text import TextTable, canonical
from benchsuite.analysis.run import Curve, Run, to_curve
from benchsuite.errors import BadInput
from benchsuite.experiment.trees import dotted
from benchsuite.runs.files import read_json

COLUMNS = {
    "steps": ("time/total_timesteps", "TotalEnvInteracts", "TotalEnvSteps", "steps"),
    "epoch": ("time/iterations", "Epoch"),
    "wall_time": ("time/time_elapsed", "Time", "wall_time"),
    "train/return": ("rollout/ep_rew_mean", "AverageEpRet", "EpRet/Mean", "charts/episodic_return", "train/return"),
    "train/length": ("rollout/ep_len_mean", "EpLen", "EpLen/Mean", "charts/episodic_length", "train/length"),
    "eval/return": ("eval/mean_reward", "AverageTestEpRet", "TestEpRet/Mean", "eval/episodic_return", "eval/return"),
}
OUR_NAMES = {canonical(theirs): ours for ours, names in COLUMNS.items() for theirs in names}
ALGORITHM = re.compile(
    r"(?<![a-z0-9])(a2c|ars|c51|crossq|ddpg|dqn|iwpg|npg|ppo|qrdqn|sac|td3|tqc|trpo|vpg)(?![a-z0-9])", re.IGNORECASE
)
ENV = re.compile(r"[A-Za-z][A-Za-z0-9]*-v\d+")
SEED = re.compile(r"(?:^|[_-]+)(?:seed|run|s)?[_=-]?(\d+)$", re.IGNORECASE)
TIME_STAMP = re.compile(r"\d{4}-\d\d-\d\d(_+\d\d-\d\d-\d\d)?_?")
NOT_SETTINGS = re.compile(
    r"(seed|alg|env_id|env|exp_name|log_dir|output_dir|verbose|save_freq)$|(logger|logger_kwargs|env_fn)\b|.*<"
)
LAST_EPISODES = 100


class Hints(NamedTuple):
    alg: str | None
    env: str | None
    monitor: str
    pattern: str | None
    step_column: str | None
    return_column: str | None


def is_log(name: str) -> bool:
    return (
        name.lower() in ("progress.csv", "progress.txt") or name.lower().endswith("monitor.csv") or "tfevents" in name
    )


def read(folder: Path, root: Path, hints: Hints) -> Run | None:
    files = sorted(path for path in folder.iterdir() if is_log(path.name))
    monitors = [
        _table(path, {"r", "l"}, "the columns r and l")
        for path in files
        if path.name.lower().endswith("monitor.csv") and path.stat().st_size
    ]
    progress = next((path for path in files if path.name.lower().startswith("progress.")), None)
    episodes = not progress and bool(monitors)
    curve = _progress(progress) if progress else _episodes(monitors, hints.monitor) if monitors else _events(files)
    if not curve and not progress and not monitors:
        return None

    config = read_json(folder / "config.json") or {}
    parts = [folder.name, *(parent.name for parent in folder.parents)][: len(folder.relative_to(root).parts) + 3]
    stated_env = next(
        (match[1] for table in monitors if (match := re.search(r'env_id"+: *"+([^"]+)', table.above))), None
    )
    env = hints.env or config.get("env_id") or config.get("env") or stated_env or _first(ENV, parts)
    alg = hints.alg or config.get("alg") or (_first(ALGORITHM, [str(config.get("exp_name", "")), *parts]) or "").lower()
    if not env or not alg:
        missing = "alg" if env else "env"
        raise BadInput(
            f"Neither the files nor the folders of {folder} name its {missing}. Say which with {missing}=... "
            f"(--{missing})."
        )
    seed = config.get("seed", int(match[1]) if (match := SEED.search(folder.name)) else 0)

    settings = {key: value for key, value in dotted(config).items() if not NOT_SETTINGS.match(key)}
    # Without a config, only runs in one place that differ in nothing but their number are seeds of one variant.
    place = TIME_STAMP.sub("", str(folder.parent / SEED.sub("", folder.name)))
    variant = f"{zlib.crc32(repr(sorted(settings.items()) or place).encode()):08x}"
    variant = variant if settings else f"{'/'.join(Path(place).parts[-2:])}-{variant}"

    kind = "evaluation" if np.isfinite(curve.get("eval/return", [])).any() else "training"
    returns = curve.get("eval/return" if kind == "evaluation" else "train/return", np.zeros(0))
    returns = returns[~np.isnan(returns)]
    counted = returns if episodes and kind == "evaluation" else returns[-LAST_EPISODES:] if episodes else returns[-1:]
    score = float(counted.mean()) if len(counted) else math.nan
    steps = float(np.nanmax(curve.get("steps", [0]), initial=0))
    details = {"steps": steps, "content": zlib.crc32(returns.tobytes())}
    status = "done" if math.isfinite(score) else "short"
    return Run(str(env), str(alg), variant, int(seed), status, score, kind, str(folder), None, settings, details, curve)


def _first(pattern: re.Pattern[str], texts: list[str]) -> str | None:
    return next((match[0] for text in texts if (match := pattern.search(text))), None)


def _table(path: Path, needed: set[str], wanted: str, any_of: bool = False) -> TextTable:
    table = TextTable(
        path, lambda cells: bool(cells & needed) and len(cells) > 1 if any_of else needed <= cells, wanted
    )
    if not table.complete and table.lines and len(table.lines[-1][1]) < len(table.header):
        table.lines.pop()  # it is being written
    return table


def _frame(table: TextTable, required: set[str]) -> pd.DataFrame:
    """The columns that hold numbers. Text in a required one is an error."""
    plain = table.separator == "," and not any("," in cell for _, cells in table.lines for cell in cells)
    decimal = "." if plain else table.decimal_mark(cell for _, cells in table.lines for cell in cells)
    columns = {}
    for index, name in enumerate(table.header):
        try:
            columns[name] = table.numbers(index, decimal)
        except BadInput:
            if canonical(name) in required:
                raise
    return pd.DataFrame(columns)


def _renamed(frame: pd.DataFrame) -> Curve:
    # Stable-Baselines3 files its losses under train/, which here means training episodes.
    names = {name: OUR_NAMES.get(canonical(name), re.sub("^train/", "loss/", name)) for name in frame if name}
    frame = frame[list(names)].rename(columns=names)
    return to_curve(frame.loc[:, ~frame.columns.duplicated()])


def _progress(path: Path) -> Curve:
    if not path.stat().st_size:
        return {}
    table = _table(
        path, set(map(canonical, COLUMNS["steps"])), f"a step count ({', '.join(COLUMNS['steps'])})", any_of=True
    )
    return _renamed(_frame(table, set(OUR_NAMES)))


def _episodes(tables: list[TextTable], kind: str) -> Curve:
    frames = []
    for table in tables:
        frame = _frame(table, {"r", "l", "t"}).rename(columns=canonical)
        started = re.search(r't_start"+: *([\d.]+)', table.above)
        frames.append(frame.assign(start=float(started[1]) if started else 0.0, t=frame.get("t", math.nan)))
    episodes = pd.concat(frames)
    episodes = episodes.assign(t=episodes.t + (episodes.start - episodes.start.min())).sort_values("t", kind="stable")
    prefix = "eval" if kind == "evaluation" else "train"
    return to_curve(
        pd.DataFrame(
            {
                "steps": episodes.l.cumsum(),
                "wall_time": episodes.t,
                f"{prefix}/return": episodes.r,
                f"{prefix}/length": episodes.l,
            }
        )
    )


def _events(files: list[Path]) -> Curve:
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    rows: dict[int, dict[str, Any]] = defaultdict(dict)
    started = math.inf
    for path in files:
        for event in EventFileLoader(str(path)).Load():
            started = min(started, event.wall_time)
            for value in event.summary.value:
                if (
                    value.metadata.plugin_data.plugin_name in ("", "scalars")
                    and (array := make_ndarray(value.tensor)).size == 1
                    and array.dtype.kind in "fiu"
                ):
                    rows[event.step] |= {
                        "steps": event.step,
                        "wall_time": event.wall_time - started,
                        value.tag: array.item(),
                    }
    return _renamed(pd.DataFrame([rows[step] for step in sorted(rows)]))
