"""Read the curves of one env at the same steps, so that logging more often is no advantage."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from benchsuite.analysis.curves import Line
from benchsuite.analysis.statistics import Array


@dataclass
class Grid:
    steps: Array
    spacing: float
    ends: Array
    """The last logged step of each variant."""

    def up_to(self, last: float) -> Array:
        """Its steps for a curve that ends at `last`. Curves that end less than a row apart get the same ones."""
        end = float(self.ends[self.ends > last - self.spacing].min(initial=last))
        within = self.steps[: np.searchsorted(self.steps, end, "right")]
        return within if len(within) else np.array([end])

    def covering(self, last: float) -> Array:
        """Its steps up to the first that would show a row at `last`."""
        return self.steps[: np.searchsorted(self.steps, last) + 1]


def spacing_of(steps: Array) -> float:
    """The usual steps between rows."""
    gaps = np.diff(np.unique(steps))
    return float(np.median(gaps)) if len(gaps) else float(steps[0])


def common_grid(rows: Mapping[object, Array], spacings: Mapping[object, float], until: float) -> Grid | None:
    """From each variant's logged steps: the sparsest's, from where all have begun. None if all log alike."""
    if len({(steps[0], spacings[variant]) for variant, steps in rows.items()}) <= 1:
        return None
    sparsest = max(rows, key=lambda variant: (spacings[variant], rows[variant][0], rows[variant][-1]))
    spacing, own = spacings[sparsest], np.unique(rows[sparsest])
    ends = np.array([steps[-1] for steps in rows.values()])
    further = np.arange(own[-1] + spacing, ends.max() + spacing, spacing)
    grid = np.concatenate([own, further])
    start = max(steps[0] for steps in rows.values())
    grid = grid[(grid >= start) & (grid <= until)]
    return Grid(grid if len(grid) else np.array([start]), spacing, ends)


def readings(line: Line, counts: Array | None, at: Array, spacing: float) -> list[Line]:
    """The curve at the steps `at` and, if it has no rows just there, also as its rows before and after those have it.

    With `counts`, each row is the mean of that many episodes, and a reading is the mean since the one before.
    """
    steps = line[0]
    if np.array_equal(steps, at):
        return [line]
    before = steps[np.maximum(np.searchsorted(steps, at, "right") - 1, 0)]
    after = steps[np.minimum(np.searchsorted(steps, at), len(steps) - 1)]
    places = [at] if np.array_equal(before, after) else [at, before, after]
    if counts is None:
        return [(at, np.interp(place, *line)) for place in places]
    return [(at, _means_between(line, counts, np.append(at[0] - spacing, place))) for place in places]


def _means_between(line: Line, counts: Array, edges: Array) -> Array:
    steps, values = line

    def between_edges(amounts: Array) -> Array:
        totals: Array = np.interp(edges, np.append(0, steps), np.append(0, amounts.cumsum()))
        return totals[1:] - totals[:-1]

    episodes = between_edges(counts)
    nearby = np.interp(edges[1:], steps, values)
    means = np.divide(between_edges(counts * values), episodes, out=nearby, where=episodes > 0)
    return np.asarray(means.round(9), np.float64)  # so that a curve at its ceiling stays exactly there
