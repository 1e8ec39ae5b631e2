"""Nested dicts of settings. A list is one value."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel

from benchsuite.errors import BadInput

Tree = dict[str, Any]


def merge(*layers: Mapping[str, Any]) -> Tree:
    """Later layers win, key by key at every depth. No dict of the result is one of the layers'."""
    merged: Tree = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                value = merge(merged[key], value) if isinstance(merged.get(key), dict) else merge(value)
            merged[key] = value
    return merged


def nest(values: Mapping[str, Any]) -> Tree:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`. Keys inside values, such as an env's own dicts, stay as they are."""
    branches = []
    for key, value in values.items():
        if not isinstance(key, str):
            raise BadInput(f"A setting's name must be text, not {key!r}.")
        if isinstance(value, BaseModel):
            value = value.model_dump(exclude_unset=True)
        if isinstance(value, np.generic):
            value = value.item()
        for part in reversed(key.split(".")):
            value = {part: value}
        branches.append(value)
    return merge(*branches)


def dotted(tree: Mapping[str, Any], prefix: str = "", keep_empty: bool = False) -> Tree:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`. An empty dict leaves nothing, unless it is to be kept."""
    flat: Tree = {}
    for key, value in tree.items():
        if isinstance(value, dict) and (value or not keep_empty):
            flat.update(dotted(value, f"{prefix}{key}.", keep_empty))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def short(value: Any) -> str:
    """A setting's value in a label."""
    if isinstance(value, list | tuple):
        separator = "+" if all(isinstance(item, str) for item in value) else "x"
        return separator.join(map(short, value)) or "none"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
