"""One run as the analysis sees it, whichever tool made it."""

import io
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchsuite.errors import BadInput
from benchsuite.runs.progress import whole_lines

Curve = dict[str, NDArray[np.float64]]


@dataclass(eq=False)
class Run:
    env: str
    alg: str
    variant: str
    seed: int
    status: str = "done"
    """done, short, failed, queued, running, stopped or dead. Only `done` runs count towards a score."""
    score: float = math.nan
    score_kind: str = "evaluation"  # or "training"
    path: str = ""
    name: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # by dotted key
    details: dict[str, Any] = field(default_factory=dict)  # the rest of config.json and status.json
    curve: Curve | None = None  # None until `progress.csv` is read

    @property
    def is_baseline(self) -> bool:
        """Whether it came with the package."""
        return "baseline" in self.details

    @property
    def key(self) -> tuple[Any, ...]:
        """Runs with the same key are seeds of one variant."""
        return (
            self.env,
            self.alg,
            self.details.get("hash", self.variant),
            self.score_kind,
            self.details.get("confirms", False),
            self.details.get("origin"),  # set where repeats of one seed gave different results
        )


def to_curve(frame: pd.DataFrame) -> Curve:
    return {str(name): pd.to_numeric(frame[name], errors="coerce").to_numpy(float) for name in frame}


def load_curves(runs: Iterable[Run]) -> None:
    """Read the missing curves. Files with the same header are parsed as one, which is ten times faster."""
    by_header: dict[bytes, list[Run]] = defaultdict(list)
    bodies: dict[Run, bytes] = {}
    for run in runs:
        if run.curve is None:
            header, _, bodies[run] = whole_lines(f"{run.path}/progress.csv").partition(b"\n")
            by_header[header].append(run)
    for header, group in by_header.items():
        for first in range(0, len(group), 500):
            _parse(header, {run: bodies.pop(run) for run in group[first : first + 500]})


def _parse(header: bytes, bodies: dict[Run, bytes]) -> None:
    text = b"".join([header, b"\n", *bodies.values()])
    try:
        columns = to_curve(pd.read_csv(io.BytesIO(text), skip_blank_lines=False, index_col=False)) if header else {}
    except ValueError as error:
        if len(bodies) == 1:
            raise BadInput(f"{next(iter(bodies)).path}/progress.csv is damaged: {error}") from None
        for run, body in bodies.items():  # find the one at fault
            _parse(header, {run: body})
        return
    start = 0
    for run, body in bodies.items():
        end = start + body.count(b"\n")
        run.curve, start = {name: values[start:end] for name, values in columns.items()}, end
