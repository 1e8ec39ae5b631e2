"""What a user hands to a policy, as rows. Only shapes and types tell one observation from a batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from benchsuite.envs.masks import KEY, MaskLayout, is_in_observations
from benchsuite.envs.spaces import ActionLayout, ObservationLayout, Space
from benchsuite.errors import BadInput

Parts = list[NDArray[Any]]  # an array for each leaf


def flat_rows(layout: ObservationLayout, actions: ActionLayout, given: Any, mask: Any) -> tuple[NDArray[Any], bool]:
    """Flat observations with their masks, and whether `given` is a batch."""
    array = _numbers(given) if layout.is_plain else None
    if array is not None and array.shape == layout.space.shape:  # the usual case, kept quick
        observations, is_batch = [array], False
    else:
        observations, is_batch = _observations(layout, given)
        _check_choices(layout, observations)
    flat = layout.flatten(observations)
    if not layout.mask_size:
        if mask is not None:
            raise BadInput("This policy learned without action masks, so it takes none. Train with action_masks=True.")
        return flat, is_batch
    mask_layout = MaskLayout(actions.space)
    if mask is not None:
        masks = _mask_rows(mask_layout, mask, len(flat)) if is_batch else [mask]
    elif is_in_observations(layout.space):
        masks = [observation[KEY] for observation in observations]
    else:
        raise BadInput("This policy learned with action masks. Pass the env's: act(observation, mask=...).")
    return np.concatenate([flat, [mask_layout.flatten(item) for item in masks]], 1), is_batch


def reward_rows(reward: Any, rows: int) -> NDArray[np.float64]:
    rewards = np.asarray(reward)
    if rewards.dtype.kind not in "biuf" or rewards.size not in (1, rows):
        raise BadInput(f"reward must be a number, or one for each of {rows} observations, not {reward!r}.")
    return np.full(rows, rewards.ravel(), np.float64)


def _mask_rows(layout: MaskLayout, mask: Any, rows: int) -> list[Any]:
    if layout.has_a_part_per_choice(mask) and all(isinstance(part, np.ndarray) and part.ndim == 2 for part in mask):
        mask = list(zip(*mask))  # Gymnasium's batched form of a tuple
    if not _is_sequence(mask) or len(mask) != rows:
        raise BadInput(f"A batch needs a mask for each of its {rows} observations.")
    return list(mask)


def _observations(layout: ObservationLayout, given: Any) -> tuple[list[Any], bool]:
    """The observations in `given`, and whether it is a batch: a list of them, or Gymnasium's batched form."""
    parts = _parts(layout.space, given)
    if _fits(layout, parts, ()):
        return [given], False
    stacked = _unstacked(layout, parts)
    listed = _listed(layout, given)
    if stacked and listed:
        return (stacked if _is_stacked(given) else listed), True
    if stacked or listed:
        return stacked or listed, True
    if parts and all(part.size == np.prod(leaf.space.shape or ()) for part, leaf in zip(parts, layout.leaves)):
        return [given], False  # it has the numbers of just one, in another shape
    found = f"arrays of the shapes {', '.join(str(part.shape) for part in parts)}" if parts else "another structure"
    raise BadInput(f"Give one observation of {layout.space}, or a batch of one or more. This has {found}.")


def _check_choices(layout: ObservationLayout, observations: list[Any]) -> None:
    """A discrete part that is out of range would become another one's one-hot."""
    for leaf in layout.leaves:
        if isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
            values = np.array([np.reshape(leaf.of(item), leaf.space.shape or ()) for item in observations])
            sizes = leaf.space.n if isinstance(leaf.space, spaces.Discrete) else leaf.space.nvec
            is_inside = (values >= leaf.space.start) & (values < leaf.space.start + sizes)
            if values.dtype.kind == "f" or not is_inside.all():
                raise BadInput(f"An observation must hold whole numbers of {leaf.space}, not {values.squeeze()}.")


def _parts(space: Space, given: Any) -> Parts | None:
    """None if `given` lacks the space's structure."""
    if isinstance(space, spaces.Dict):
        if not isinstance(given, Mapping) or not space.spaces.keys() <= given.keys():
            return None
        inner = [_parts(part, given[key]) for key, part in space.spaces.items()]
    elif isinstance(space, spaces.Tuple):
        if not _is_sequence(given) or len(given) != len(space.spaces):
            return None
        inner = [_parts(part, item) for part, item in zip(space.spaces, given)]
    else:
        array = _numbers(given)
        return None if array is None else [array]
    if any(parts is None for parts in inner):
        return None
    return [array for parts in inner for array in parts or ()]


def _numbers(given: Any) -> NDArray[Any] | None:
    try:
        array = np.asarray(given)
    except ValueError:  # it is ragged
        return None
    return array if array.dtype.kind in "biuf" else None


def _is_sequence(given: Any) -> bool:
    return isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim > 0)


def _fits(layout: ObservationLayout, parts: Parts | None, rows: tuple[int, ...]) -> bool:
    if parts is None:
        return False
    return all(part.shape == rows + (leaf.space.shape or ()) for part, leaf in zip(parts, layout.leaves))


def _unstacked(layout: ObservationLayout, parts: Parts | None) -> list[Any]:
    if not parts or not _fits(layout, parts, parts[0].shape[:1]):
        return []
    return [layout.nest(row) for row in zip(*parts)]


def _listed(layout: ObservationLayout, given: Any) -> list[Any]:
    is_nested = isinstance(layout.space, spaces.Dict | spaces.Tuple)
    if is_nested and _is_sequence(given) and all(_fits(layout, _parts(layout.space, item), ()) for item in given):
        return list(given)
    return []


def _is_stacked(given: Any) -> bool:
    """With as many observations as a Tuple has parts, the shapes fit both forms. Then only the types can tell."""
    if isinstance(given, tuple) and all(isinstance(part, np.ndarray) for part in given):
        return True
    if isinstance(given, list) and all(isinstance(item, tuple) for item in given):
        return False
    raise BadInput(
        "This batch could hold a row for each observation or for each part of the Tuple. "
        "Give a list of tuples, or a tuple of arrays as Gymnasium's vector envs do."
    )
