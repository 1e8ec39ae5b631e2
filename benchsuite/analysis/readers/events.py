"""TensorBoard event files."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchsuite.analysis.readers.columns import is_single_episodes
from benchsuite.analysis.readers.text import parse_value
from benchsuite.analysis.run import Curve, to_curve

Point = tuple[int, float, float]  # step, value, time
FINAL_EPISODES = "eval/episodic_return"


def read(files: list[Path]) -> tuple[Curve, dict[str, Any]]:
    """The scalars as columns, and the settings that CleanRL writes as text."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    series: dict[str, list[Point]] = defaultdict(list)
    settings: dict[str, Any] = {}
    started = math.inf
    for path in files:
        for event in LegacyEventFileLoader(str(path)).Load():
            started = min(started, event.wall_time)
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    _add(series[value.tag], (event.step, value.simple_value, event.wall_time - started))
                elif value.HasField("tensor") and (array := make_ndarray(value.tensor)).size == 1:
                    if array.dtype.kind in "fiu":
                        _add(series[value.tag], (event.step, array.item(), event.wall_time - started))
                    elif value.tag.startswith("hyperparameters"):
                        settings = _hyperparameters(array.item().decode(errors="replace"))
    return _columns(series), settings


def _add(points: list[Point], point: Point) -> None:
    """A run that starts again from an earlier step replaces what it had logged since."""
    while points and points[-1][0] > point[0]:
        points.pop()
    points.append(point)


def _hyperparameters(markdown: str) -> dict[str, Any]:
    rows = (line[1:-1].partition("|") for line in markdown.splitlines()[2:])
    return {key: parse_value(value) for key, _, value in rows}


def _columns(series: dict[str, list[Point]]) -> Curve:
    if not series:
        return {}
    final = series.get(FINAL_EPISODES, [])
    if final and [step for step, _, _ in final] == list(range(len(final))):
        # CleanRL evaluates once, after training, and logs each episode under its number in place of a step.
        end = max((points[-1][0] for tag, points in series.items() if tag != FINAL_EPISODES), default=0)
        series[FINAL_EPISODES] = [(end, value, time) for _, value, time in final]

    columns, times = {}, []
    for tag, points in series.items():
        frame = pd.DataFrame(points, columns=["steps", "value", "time"]).fillna(math.inf)
        if not is_single_episodes(tag.replace("length", "return")):
            merge = "mean" if "episod" in tag else "last"
            frame = frame.groupby("steps", as_index=False).agg({"value": merge, "time": "last"})
        frame = frame.set_index(["steps", frame.groupby("steps").cumcount()])  # episodes may end at the same step
        columns[tag] = frame.value.astype(np.float64)
        times.append(frame.time)
    table = pd.DataFrame(columns).sort_index()
    table["wall_time"] = pd.concat(times, axis=1).max(axis=1)
    table["steps"] = table.index.get_level_values(0)
    return to_curve(table)
