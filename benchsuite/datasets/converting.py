"""From recordings to the arrays that batches are read from: flat observations, and the networks' actions."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from benchsuite.datasets import minari_folders, trajectories
from benchsuite.datasets.recording import Array, Stretch
from benchsuite.envs.spaces import ActionLayout, ObservationLayout
from benchsuite.errors import BadInput
from benchsuite.scheduling import report

ROUNDING = 1e-5  # how far an action may lie beyond a bound, which is at 1


class Converter:
    """Observations are most of a dataset, so they are handed on as they come. Each is there once."""

    def __init__(self, layout: ObservationLayout, actions: ActionLayout, keep_frames: Callable[[Array], Any]) -> None:
        self.parts: list[dict[str, Any]] = []
        """For each path, its first step and its origin."""
        self.steps = 0
        self.frames = 0
        self._layout = layout
        self._actions = actions
        self._keep_frames = keep_frames
        self._fields: list[dict[str, Array]] = []
        self._columns = slice(None) if layout.vector_columns is None else layout.vector_columns
        self._shift: Array | None = None  # without it, a large mean would drown the variance
        self._sums: Any = 0.0

    def add(self, path: Path) -> None:
        first = self.steps
        reader = minari_folders if path.is_dir() else trajectories
        try:
            origin, stretches = reader.read(path, self._layout, self._actions)
            for stretch in stretches:
                self._add_stretch(stretch)
                report()
            if self.steps == first:
                raise BadInput("it has no steps")
        except BadInput as error:
            raise BadInput(f"The dataset {path} can't be used: {str(error).rstrip('.')}.") from None
        self.parts.append({"first": first, "origin": asdict(origin)})

    def arrays(self) -> dict[str, Array]:
        """All but the frames."""
        fields = {name: np.concatenate([part.pop(name) for part in self._fields]) for name in list(self._fields[0])}
        mean, mean_square = self._sums / self.steps
        return fields | {"mean": self._shift + mean, "variance": np.maximum(mean_square - mean**2, 0)}

    def _add_stretch(self, stretch: Stretch) -> None:
        ended, steps = stretch.ended, len(stretch.ended)
        if stretch.rewards.size != steps:
            raise BadInput("it needs one reward for each step")
        observations = self._as_seen(stretch.observations)
        finals = self._as_seen(stretch.next_observations[ended])
        self._keep_frames(np.insert(observations, ended.nonzero()[0] + 1, finals, 0))
        fields = {
            "rows": self.frames + np.arange(steps) + ended.cumsum() - ended,
            "actions": _as_chosen(stretch.actions, steps, self._actions),
            "rewards": _finite("rewards", stretch.rewards.reshape(steps)),
            "terminated": stretch.terminated,
            "ended": ended,
        }
        self._fields.append(fields)
        self.steps += steps
        self.frames += steps + len(finals)

        numbers = observations[:, self._columns].astype(np.float64)
        if self._shift is None:
            self._shift = numbers[0].copy()
        numbers -= self._shift
        self._sums += np.array([numbers.sum(0), np.square(numbers).sum(0)])

    def _as_seen(self, observations: Array) -> Array:
        if self._layout.dtype != np.uint8:
            return _finite("observations", observations)
        if observations.dtype != np.uint8:
            raise BadInput(f"its observations are {observations.dtype}, but the env's images are uint8")
        return observations


def _finite(name: str, values: Array) -> Array:
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    if not np.isfinite(values).all():
        raise BadInput(f"it has {name} that are not finite")
    return values


def _as_chosen(actions: Array, steps: int, layout: ActionLayout) -> Array:
    """The inverse of `ActionLayout.to_env`."""
    space = layout.space
    if len(actions) != steps or actions[0].size != layout.size:
        raise BadInput(f"its actions have the shape {actions.shape[1:]}, but the env's are of {space}")
    given = _finite("actions", actions).reshape(steps, -1)
    if isinstance(space, spaces.Box):
        radius = np.where(layout.radius > 0, layout.radius, 1).ravel()
        slack = ROUNDING * np.maximum(radius, np.abs(given))
        is_inside = (given >= space.low.ravel() - slack) & (given <= space.high.ravel() + slack)
        chosen = (actions.reshape(steps, -1) - layout.center.ravel()) / radius
    else:
        sizes = 2 if isinstance(space, spaces.MultiBinary) else np.ravel(getattr(space, "nvec", layout.feature_size))
        chosen = given - np.ravel(getattr(space, "start", 0))
        is_inside = (chosen >= 0) & (chosen < sizes) & (chosen % 1 == 0)
    if not is_inside.all():
        raise BadInput(f"it has the action {actions[np.argmin(is_inside.all(1))]}, which is not one of {space}")
    return np.asarray(chosen, np.float32)
