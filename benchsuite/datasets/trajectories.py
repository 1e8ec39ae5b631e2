"""The .npz files that `eval --trajectories` writes."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from benchsuite.datasets.origins import Origin
from benchsuite.datasets.recording import Array, Recording, Stretch, check_spaces
from benchsuite.envs.spaces import ActionLayout, ObservationLayout, build_space, describe_space
from benchsuite.errors import BadInput

PER_STEP = ("episode", "observations", "actions", "rewards", "next_observations")
ENDINGS = ("terminated", "truncated", "cut")
STRETCH_BYTES = 2**24


def write(
    path: Path, columns: Mapping[str, Any], origin: Origin, observations: ObservationLayout, actions: ActionLayout
) -> None:
    """`columns` are those of PER_STEP, and `ending`."""
    spaces = {"observation_space": describe_space(observations.space), "action_space": describe_space(actions.space)}
    about = json.dumps(asdict(origin) | spaces, default=np.ndarray.tolist)
    arrays = {name: np.array(values) for name, values in columns.items()}
    np.savez_compressed(path, allow_pickle=False, origin=np.array(about), **arrays)


def read(path: Path, layout: ObservationLayout, actions: ActionLayout) -> Recording:
    arrays = _load(path)
    origin = _checked_origin(arrays["origin"], layout, actions) if "origin" in arrays else Origin()
    _check_shapes(arrays, layout)
    return origin, _stretches(arrays)


def _load(path: Path) -> dict[str, Array]:
    try:
        if not zipfile.is_zipfile(path):
            raise BadInput("it is no whole .npz file, such as `benchsuite eval --trajectories` writes")
        with np.load(path, allow_pickle=False) as file:
            if missing := [name for name in (*PER_STEP, "ending") if name not in file]:
                raise BadInput(f"it lacks the arrays {', '.join(missing)}")
            return {name: file[name] for name in (*PER_STEP, "ending", "origin") if name in file}
    except BadInput:
        raise
    except Exception as error:  # damage shows as errors of many kinds
        raise BadInput(f"it can't be read ({type(error).__name__}: {error})") from None


def _checked_origin(text: Array, layout: ObservationLayout, actions: ActionLayout) -> Origin:
    try:
        about = json.loads(text.item(), object_hook=_with_arrays)
        observation_space = build_space(about.pop("observation_space"))
        action_space = build_space(about.pop("action_space"))
        origin = Origin(**about)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise BadInput("its array `origin` is not one that `benchsuite eval` wrote") from None
    check_spaces(observation_space, action_space, layout, actions.space)
    if [leaf.path for leaf in ObservationLayout(observation_space).leaves] != [leaf.path for leaf in layout.leaves]:
        raise BadInput(f"its flat observations are in the order of {observation_space}, not that of {layout.space}")
    return origin


def _with_arrays(space: dict[str, Any]) -> dict[str, Any]:
    names = {"Box": ("low", "high"), "MultiDiscrete": ("nvec", "start")}.get(space.get("kind", ""), ())
    return space | {name: np.array(space[name], space.get("dtype")) for name in names}


def _check_shapes(arrays: dict[str, Array], layout: ObservationLayout) -> None:
    episode, ending = arrays["episode"], arrays["ending"]
    steps = episode.size
    for name in PER_STEP:
        if arrays[name].dtype.kind not in "biuf" or arrays[name].shape[:1] != (steps,):
            raise BadInput(f"its {name} must be numbers, with a row for each of {steps} steps")
    for name in ("observations", "next_observations"):
        if arrays[name].shape[1:] != (layout.size,):
            masks = " and its action mask" if layout.mask_size else ""
            raise BadInput(
                f"its {name} have the shape {arrays[name].shape[1:]}, but one of {layout.space}{masks} is "
                f"{layout.size} flat numbers. Wrappers and action_masks must be those that it was recorded with"
            )
    if ending.ndim != 1 or ending.dtype.kind != "U" or not np.isin(ending, ENDINGS).all():
        raise BadInput(f"its ending must list one of {', '.join(ENDINGS)} for each episode")
    if episode.ndim != 1 or episode.dtype.kind not in "iu" or ((episode < 0) | (episode >= len(ending))).any():
        raise BadInput(f"its episode must hold whole numbers that count its {len(ending)} endings from 0")


def _stretches(arrays: dict[str, Array]) -> Iterator[Stretch]:
    episode, observations, reached = arrays["episode"], arrays["observations"], arrays["next_observations"]
    is_last = np.append(episode[1:] != episode[:-1], True)[: len(episode)]
    if is_last.sum() != len(np.unique(episode[is_last])):
        raise BadInput("the steps of each episode must lie together, and in order")
    terminated = is_last & (arrays["ending"] == "terminated")[episode]
    size = STRETCH_BYTES // (observations.itemsize * observations.shape[1]) + 1
    for first in range(0, len(episode), size):
        rows = slice(first, first + size)
        following = observations[first + 1 : first + size + 1]
        ended = is_last[rows].copy()
        ended[: len(following)] |= (reached[rows][: len(following)] != following).any(1)  # steps were left out
        yield Stretch(
            observations[rows], arrays["actions"][rows], arrays["rewards"][rows], reached[rows], terminated[rows], ended
        )
