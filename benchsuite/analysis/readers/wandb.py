"""The CSV file of a Weights & Biases chart: a column of steps, then `run - metric` with its `__MIN` and `__MAX`."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from benchsuite.analysis.readers.columns import find, read_log, step_names
from benchsuite.analysis.readers.configs import Stated
from benchsuite.analysis.readers.hints import Hints
from benchsuite.analysis.readers.identity import identify
from benchsuite.analysis.readers.text import TextTable
from benchsuite.analysis.readers.variants import Found
from benchsuite.analysis.run import Curve
from benchsuite.errors import BadInput

LINE = re.compile(r"(?P<run>.+) - (?P<metric>.+?)(?P<bound>__MIN|__MAX)?", re.IGNORECASE)


def is_chart(header: list[str]) -> bool:
    return len(header) > 1 and any(" - " in name and name.upper().endswith("__MIN") for name in header)


def read_chart(table: TextTable, path: PurePath, hints: Hints) -> list[Found]:
    lines = {name: match for name in table.header if (match := LINE.fullmatch(name)) and not match["bound"]}
    axis = find(step_names(hints), table.header)
    if not axis:
        raise BadInput(
            f"The x axis of {table.path} is {table.header[0]!r}. Export the chart over env steps or, if that is what "
            "this counts, say so with step_column=... (--step-column)."
        )
    columns = table.numeric_columns({axis, *lines}, hints.decimal)
    runs: dict[str, Curve] = defaultdict(dict)
    for name, match in lines.items():
        if ": " in match["run"]:
            raise BadInput(
                f"{table.path}: {match['run']!r} is the mean of a group of runs, which hides their spread. "
                "Turn the chart's grouping off and export it again."
            )
        runs[match["run"]][match["metric"]] = columns[name]

    found = []
    for name, metrics in runs.items():
        logged = ~np.isnan(list(metrics.values())).all(0)
        rows = np.flatnonzero(logged)[np.argsort(columns[axis][logged], kind="stable")]
        log = {metric: values[rows] for metric, values in (metrics | {axis: columns[axis]}).items()}
        outcome = read_log(log, replace(hints, step_column=axis), f"{name} in {table.path}")
        outcome.notes.append("A chart's export may hold only a sample of the logged points.")
        if axis.lower() == "step" and not hints.step_column:
            outcome.notes.append(
                "The chart's Step counts calls of wandb.log unless the code set it. "
                "If it counts env steps, say so with step_column='Step'."
            )
        inside = path / name.strip("/")
        identity = identify(inside, len(inside.parts) - len(path.parts) - 1, Stated(), hints)
        found.append(Found(identity, outcome, str(inside)))
    return found
