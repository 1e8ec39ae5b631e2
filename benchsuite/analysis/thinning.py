"""Fewer points for a curve, without losing a collapse or a spike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.analysis.statistics import Array


def extremes(values: Array, lengths: Any, limits: Any) -> NDArray[np.bool_]:
    """Which values to keep of lines that lie end to end, so that each has at most its limit, or four.

    A line that is too long is cut into equal stretches. It keeps its ends, and each stretch's lowest and highest value.
    """
    lengths = np.atleast_1d(lengths)
    if (lengths <= limits).all():
        return np.ones(len(values), bool)
    stretches = np.where(lengths <= limits, lengths, np.minimum(lengths, np.maximum(1, (limits - 2) // 2)))
    line_starts = lengths.cumsum() - lengths
    lines = np.repeat(np.arange(len(lengths)), stretches)
    numbers = np.arange(len(lines)) - (stretches.cumsum() - stretches)[lines]
    starts = line_starts[lines] + numbers * lengths[lines] // stretches[lines]
    sizes = np.diff(starts, append=len(values))

    kept = np.zeros(len(values), bool)
    places = np.arange(len(values))
    for extreme in (np.fmin, np.fmax):
        is_extreme = values == np.repeat(extreme.reduceat(values, starts), sizes)
        kept[np.maximum(starts, np.maximum.reduceat(places * is_extreme, starts))] = True
    kept[line_starts[lengths > 0]] = True
    kept[(line_starts + lengths - 1)[lengths > 0]] = True
    return kept
