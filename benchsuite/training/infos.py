"""The columns that `log_info` adds."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any


def episode_means(infos: Sequence[Mapping[str, Any]], names: Sequence[str], prefix: str) -> dict[str, float]:
    """Over the episodes whose last `info` has the name."""
    values = {name: [info[name] for info in infos if name in info] for name in names}
    return {f"{prefix}{name}": fmean(found) for name, found in values.items() if found}


def doubts_about(infos: Sequence[Mapping[str, Any]], names: Sequence[str]) -> list[str]:
    return [
        f"Some episodes ended without {name!r} in their last info, and info/{name} leaves those out."
        for name in names
        if any(name not in info for info in infos)
    ]
