"""Between an env's spaces and the flat arrays that networks and buffers use."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from benchsuite.errors import BadInput

Space = spaces.Space[Any]


@dataclass(frozen=True)
class Leaf:
    """One array of a possibly nested observation, and its columns in the flat one."""

    path: tuple[str | int, ...]
    space: Space
    columns: slice

    @property
    def is_image(self) -> bool:
        """Bytes with three axes: height, width, and channels first or last."""
        return isinstance(self.space, spaces.Box) and self.space.dtype == np.uint8 and len(self.space.shape) == 3


class ObservationLayout:
    """The one flattening of observations. Discrete parts become one-hot; an observation of images alone stays bytes."""

    def __init__(self, space: Space) -> None:
        self.space, self.size = space, 0
        self.leaves: list[Leaf] = []
        for path, part in _leaves(space, ()):
            self.leaves.append(Leaf(path, part, slice(self.size, self.size + spaces.flatdim(part))))
            self.size = self.leaves[-1].columns.stop
        self.dtype = np.dtype(np.uint8 if all(leaf.is_image for leaf in self.leaves) else np.float32)
        self._plain = isinstance(space, spaces.Box)

    def flatten(self, observations: list[Any]) -> NDArray[Any]:
        """A row per observation."""
        rows = observations if self._plain else [spaces.flatten(self.space, item) for item in observations]
        flat = np.array(rows, self.dtype).reshape(len(rows), -1)
        if flat.shape[1] != self.size:
            raise BadInput(f"An observation has {flat.shape[1]} numbers, but its space, {self.space}, has {self.size}.")
        return flat

    def unflatten(self, row: NDArray[Any]) -> Any:
        return spaces.unflatten(self.space, row)


def _leaves(space: Space, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(part, (*path, key))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space
    else:
        raise BadInput(f"Observations of {space} are not supported. Wrap the env so that they are arrays or Discrete, or Dicts or Tuples of those.")


class ActionLayout:
    """Networks choose Box actions around -1 to 1, and discrete ones from 0. This maps them into the env's space."""

    def __init__(self, space: Space) -> None:
        self.space, self.shape = space, space.shape or ()
        self.size = math.prod(self.shape)
        if isinstance(space, spaces.Box):
            low, high = space.low.astype(np.float64), space.high.astype(np.float64)
            bounded = (np.abs(low) < 1e6) & (np.abs(high) < 1e6)  # beyond that, a bound stands in for infinity
            low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
            self._center, self._radius = ((high + low) / 2).astype(space.dtype), ((high - low) / 2).astype(space.dtype)

    def to_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Rows of a network's actions as a batch of the env's."""
        space, actions = self.space, actions.reshape(len(actions), *self.shape)
        if isinstance(space, spaces.Box):
            clipped: NDArray[Any] = np.minimum(np.maximum(actions * self._radius + self._center, space.low), space.high)
            return clipped.astype(space.dtype, copy=False)
        return (actions + getattr(space, "start", 0)).astype(space.dtype, copy=False)


def action_kind(space: Space) -> str:
    """The name under which algorithms list the action spaces that they serve."""
    if isinstance(space, spaces.Box):
        return "Box" if np.issubdtype(space.dtype, np.floating) else "integer Box"
    kinds = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
    return next((kind.__name__ for kind in kinds if isinstance(space, kind)), type(space).__name__)


def describe_space(space: Any) -> dict[str, Any]:
    """A space as plain data, for a policy file. It goes by class names, so it also reads the old `gym`'s spaces."""
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Dict" in kinds:
        return {"kind": "Dict", "spaces": [(key, describe_space(part)) for key, part in space.spaces.items()]}
    if "Tuple" in kinds:
        return {"kind": "Tuple", "spaces": [describe_space(part) for part in space.spaces]}
    if "Box" in kinds:
        return {"kind": "Box", "low": space.low, "high": space.high, "dtype": space.dtype.name}
    if "Discrete" in kinds:
        return {"kind": "Discrete", "n": int(space.n), "start": int(getattr(space, "start", 0))}
    if "MultiDiscrete" in kinds:
        return {"kind": "MultiDiscrete", "nvec": space.nvec, "start": getattr(space, "start", None)}
    if "MultiBinary" in kinds:
        return {"kind": "MultiBinary", "n": space.shape}
    raise BadInput(f"The space {space} is not supported.")


def build_space(description: dict[str, Any]) -> Space:
    arguments = dict(description)
    kind = arguments.pop("kind")
    if kind == "Dict":
        return spaces.Dict([(key, build_space(part)) for key, part in arguments["spaces"]])
    if kind == "Tuple":
        return spaces.Tuple(map(build_space, arguments["spaces"]))
    classes = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
    space: Space = {option.__name__: option for option in classes}[kind](**arguments)
    return space
