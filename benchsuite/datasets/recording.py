"""What a reader of any format gives: where the steps came from, and the steps."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from benchsuite.datasets.origins import Origin
from benchsuite.envs.spaces import Leaf, ObservationLayout, Space
from benchsuite.errors import BadInput

Array = NDArray[Any]
ENDLESS = 1e6  # a bound beyond it stands in for infinity


class Stretch(NamedTuple):
    """Consecutive steps. Unless one has `ended`, the following step starts from its next observation."""

    observations: Array  # flat
    actions: Array  # the env's
    rewards: Array
    next_observations: Array
    terminated: NDArray[np.bool_]
    ended: NDArray[np.bool_]


Recording = tuple[Origin, Iterator[Stretch]]


def check_spaces(observations: Space, actions: Space, layout: ObservationLayout, action_space: Space) -> None:
    """A recording's, against the env's. The order of a Dict's keys is left to the reader."""
    theirs = {leaf.path: leaf for leaf in ObservationLayout(observations).leaves}
    ours = {leaf.path: leaf for leaf in layout.leaves}
    if theirs.keys() != ours.keys() or not all(_are_same_leaves(theirs[path], ours[path]) for path in ours):
        raise BadInput(f"its observations are of {observations}, but the env's are of {layout.space}")
    if not _are_same(actions, action_space):
        raise BadInput(f"its actions are of {actions}, but the env's are of {action_space}")


def _are_same_leaves(first: Leaf, second: Leaf) -> bool:
    return first.is_image == second.is_image and _are_same(first.space, second.space)


def _are_same(first: Space, second: Space) -> bool:
    """But for the precision of their numbers."""
    if first.shape != second.shape:
        return False
    if isinstance(first, spaces.Box) and isinstance(second, spaces.Box):
        theirs, ours = (np.array([box.low, box.high], float).clip(-ENDLESS, ENDLESS) for box in (first, second))
        return bool(np.allclose(theirs, ours))
    alike = (np.array_equal(getattr(first, name, 0), getattr(second, name, 0)) for name in ("nvec", "start"))
    is_same_kind = any(
        isinstance(first, kind) and isinstance(second, kind)
        for kind in (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
    )
    return is_same_kind and spaces.flatdim(first) == spaces.flatdim(second) and all(alike)
