"""Fields of the envs' `info`, as arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.errors import BadInput

TAKEN = {
    "acted_features", "actions", "advantages", "ages", "context", "critic_state", "discounts", "ended", "importance",
    "last_steps", "log_probs", "next_context", "next_noise", "next_observations", "next_state", "next_target_state",
    "noise", "numbers", "observations", "outputs", "pixels", "returns", "rewards", "self", "state", "targets",
    "terminated", "transition", "values",
}  # fmt: skip


def check_info_fields(names: Any) -> None:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise BadInput(f"info_fields must be a tuple of names, such as ('cost',), not {names!r}.")
    for name in TAKEN.intersection(names):
        raise BadInput(f"info_fields has {name!r}, a name that batches use. Rename it with a wrapper of the env.")


def info_arrays(names: Sequence[str], infos: Sequence[Mapping[str, Any]]) -> dict[str, NDArray[np.float32]]:
    """With a row per env."""
    return {name: _array(name, infos or [{}]) for name in names}


def _array(name: str, infos: Sequence[Mapping[str, Any]]) -> NDArray[np.float32]:
    for info in infos:
        if name not in info:
            raise BadInput(
                f"info_fields has {name!r}, but a step's info has only {list(info)}. Every step must give it."
            )
    values = [info[name] for info in infos]
    try:
        array = np.array(values)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise BadInput(f"info[{name!r}] must be a number, or an array of one shape, but the envs gave {values!r}.")
    return array.astype(np.float32)


def store(field: NDArray[Any], place: int, name: str, values: NDArray[Any]) -> None:
    if values.shape != field.shape[1:]:
        raise BadInput(f"info[{name!r}] changed its shape from {field.shape[2:]} to {values.shape[1:]}.")
    field[place] = values
