"""Between an env's spaces and the flat arrays that networks and buffers use."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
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

    def of(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation

    @cached_property
    def is_image(self) -> bool:
        """Bytes up to 255, with height and width, perhaps channels first or last, and perhaps stacked frames."""
        space = self.space
        return (
            isinstance(space, spaces.Box)
            and space.dtype == np.uint8
            and 2 <= len(space.shape) <= 4
            and bool((space.high == 255).all())
        )


class ObservationLayout:
    """The one flattening of observations. Discrete parts become one-hot; an observation of images alone stays bytes."""

    def __init__(self, space: Space, stack: int = 1, mask_size: int = 0) -> None:
        """An observation of `stack` frames holds the previous one's, but for the oldest.

        The `mask_size` flags of an action mask follow the observation's own columns.
        """
        self.space, self.size, self.stack = space, 0, stack
        self.leaves: list[Leaf] = []
        for path, part in _leaves(space, ()):
            self.leaves.append(Leaf(path, part, slice(self.size, self.size + spaces.flatdim(part))))
            self.size = self.leaves[-1].columns.stop
        self.own_size, self.mask_size = self.size, mask_size
        self.size += mask_size
        self.mask_columns = slice(self.own_size, self.size)
        images = np.concatenate([np.full(spaces.flatdim(leaf.space), leaf.is_image) for leaf in self.leaves])
        self.image_columns = np.append(images, np.full(mask_size, images.all()))  # beside bytes, a mask is bytes too
        self.vector_columns = (~images).nonzero()[0] if images.any() or mask_size else None  # None is all
        self.dtype = np.dtype(np.uint8 if images.all() else np.float32)
        self.is_plain = isinstance(space, spaces.Box)

    def flatten(self, observations: list[Any]) -> NDArray[Any]:
        """A row per observation, without a mask."""
        rows = observations if self.is_plain else [spaces.flatten(self.space, item) for item in observations]
        flat = np.array(rows, self.dtype).reshape(len(rows), -1)
        if flat.shape[1] != self.own_size:
            raise BadInput(
                f"An observation has {flat.shape[1]} numbers, but its space, {self.space}, has {self.own_size}."
            )
        return flat

    def unflatten(self, row: NDArray[Any]) -> Any:
        return spaces.unflatten(self.space, row)

    def zeros(self, rows: int) -> NDArray[Any]:
        return np.zeros((rows, self.size), self.dtype)

    def nest(self, parts: Iterable[Any]) -> Any:
        """Something for each leaf, in the structure of an observation."""
        remaining = iter(parts)

        def build(space: Space) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: build(part) for key, part in space.spaces.items()}
            return tuple(map(build, space.spaces)) if isinstance(space, spaces.Tuple) else next(remaining)

        return build(self.space)


def _leaves(space: Space, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(part, (*path, key))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space
    elif path == ("mission",):
        raise BadInput(
            "The observation's 'mission' is text, which the networks can't read. Leave it out, with MiniGrid's "
            "ImgObsWrapper or Gymnasium's FilterObservation, or encode it with MiniGrid's FlatObsWrapper."
        )
    else:
        where = f" (the part {'.'.join(map(str, path))!r})" if path else ""
        raise BadInput(
            f"Observations of {space}{where} are not supported. "
            "Wrap the env so that they are arrays or Discrete, or Dicts or Tuples of those."
        )


class ActionLayout:
    """Networks choose Box actions around -1 to 1, and discrete ones from 0. This maps them into the env's space."""

    def __init__(self, space: Space) -> None:
        self.space, self.shape = space, space.shape or ()
        self.size = math.prod(self.shape)
        self.feature_size = int(space.n) if isinstance(space, spaces.Discrete) else self.size
        self._start = start if np.any(start := getattr(space, "start", 0)) else None
        self._box = space if isinstance(space, spaces.Box) else None
        if isinstance(space, spaces.Box):
            low = np.where(_bounded(space), space.low, -1).astype(float)
            high = np.where(_bounded(space), space.high, 1).astype(float)
            self.center = ((high + low) / 2).astype(space.dtype)
            self.radius = ((high - low) / 2).astype(space.dtype)

    def to_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Rows of a network's actions as a new batch of the env's."""
        actions = actions.reshape(len(actions), *self.shape)
        if (box := self._box) is not None:
            actions = np.minimum(np.maximum(actions * self.radius + self.center, box.low), box.high)
        elif self._start is not None:
            actions = actions + self._start
        return actions.astype(self.space.dtype)

    def features(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Rows of a network's actions as a network's inputs."""
        features: NDArray[Any] = (
            actions == np.arange(self.feature_size) if isinstance(self.space, spaces.Discrete) else actions
        )
        return features


def _bounded(space: spaces.Box) -> NDArray[np.bool_]:
    """Beyond a million, a bound stands in for infinity."""
    bounded: NDArray[np.bool_] = np.maximum(np.abs(space.low), np.abs(space.high)) < 1e6
    return bounded


def action_kind(space: Space) -> str:
    """The name under which algorithms list the action spaces that they serve."""
    if isinstance(space, spaces.Box):
        return (
            "integer Box"
            if not np.issubdtype(space.dtype, np.floating)
            else "Box"
            if _bounded(space).all()
            else "unbounded Box"
        )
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
