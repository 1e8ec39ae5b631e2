"""The arithmetic of DQN's targets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
SLOPE = 1e-3


def project(probabilities: Array, positions: Array, support: Array) -> Array:
    """Share each atom's probability between its two neighbours on an even `support` (https://arxiv.org/abs/1707.06887)."""
    rows, atoms = probabilities.shape
    place = ((positions - support[0]) / (support[1] - support[0])).clip(0, atoms - 1)
    lower = np.minimum(place.astype(np.intp), atoms - 2)
    upper_share, cells = probabilities * (place - lower), (lower + atoms * np.arange(rows)[:, None]).ravel()
    shared = np.bincount(cells, (probabilities - upper_share).ravel(), rows * atoms) + np.bincount(
        cells + 1, upper_share.ravel(), rows * atoms
    )
    return shared.reshape(rows, atoms)


def rescale(values: Array) -> Array:
    """Compress large values, so that rewards need no clipping (https://arxiv.org/abs/1805.11593)."""
    scaled: Array = np.sign(values) * (np.sqrt(np.abs(values) + 1) - 1) + SLOPE * values
    return scaled


def unscale(values: Array) -> Array:
    root = (np.sqrt(1 + 4 * SLOPE * (np.abs(values, dtype=np.float64) + 1 + SLOPE)) - 1) / (2 * SLOPE)
    unscaled: Array = np.sign(values) * (root**2 - 1)
    return unscaled
