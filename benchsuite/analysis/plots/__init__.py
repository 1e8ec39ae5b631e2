"""Figures. Each kind is a function of the results and a canvas."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchsuite.analysis.caveats import comparability
from benchsuite.analysis.plots.canvas import STYLE, Canvas
from benchsuite.analysis.plots.curves import curves, iqm
from benchsuite.analysis.plots.scores import aggregate, distributions, intervals, profiles
from benchsuite.analysis.plots.settings import effects, heatmap, importance
from benchsuite.analysis.plots.timeline import timeline
from benchsuite.analysis.run_set import RunSet
from benchsuite.analysis.tables import output_path
from benchsuite.errors import BadInput, suggest

FUNCTIONS: tuple[Callable[..., None], ...] = (
    curves,
    iqm,
    intervals,
    aggregate,
    profiles,
    distributions,
    heatmap,
    effects,
    importance,
    timeline,
)
KINDS = {function.__name__: function for function in FUNCTIONS}


def draw(
    results: RunSet,
    path: str | os.PathLike[str] | None,
    kind: str,
    by: Any = None,
    where: Any = None,
    matched: bool = True,
    **options: Any,
) -> Figure:
    if kind not in KINDS:
        raise BadInput(f"There is no kind of plot called {kind!r}. {suggest(kind, KINDS)}")
    shared, own = list(inspect.signature(Canvas).parameters), list(inspect.signature(KINDS[kind]).parameters)[2:]
    if unknown := options.keys() - {*shared, *own}:
        raise BadInput(
            f"The {kind} plot has no option {min(unknown)!r}. {suggest(min(unknown), [*shared, *own, 'by', 'where'])}"
        )
    target = None if path is None else output_path(path, ".png", ".svg", ".pdf")
    results = results.filter(where) if where else results
    results = results if by is None else results.pool(by=by, matched=matched)
    if not len(results):
        raise BadInput("There are no runs to plot.")
    if not any(group.counted for group in results.groups):
        raise BadInput(
            "The groups share no values of the settings that are averaged over. Filter those, or plot all runs as "
            "they are with matched=False (--unmatched)."
        )
    if "matched" in own:
        options["matched"] = matched
    with matplotlib.rc_context(STYLE):
        canvas = Canvas(**{name: options.pop(name) for name in shared if name in options})
        canvas.cautions = comparability(results.groups)
        KINDS[kind](results, canvas, **options)
        if target:
            canvas.figure.savefig(target, dpi=200)
    return canvas.figure
