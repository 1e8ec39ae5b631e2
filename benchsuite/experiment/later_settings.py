"""A run's settings, with those that came after it was made. It had them in effect at their class defaults."""

from functools import cache
from typing import Any

from benchsuite.experiment.algorithms import BASES, BUILT_IN
from benchsuite.experiment.defaults import class_defaults
from benchsuite.experiment.settings import RunSettings
from benchsuite.experiment.trees import dotted
from benchsuite.experiment.variant import plain


def completed(settings: dict[str, Any], alg: str) -> dict[str, Any]:
    """By dotted key. So an earlier run differs from a new one in none of them."""
    later = _later(frozenset(settings), alg)
    return settings | later if later else settings


@cache
def _later(names: frozenset[str], alg: str) -> dict[str, Any]:
    if "keep_checkpoints" not in names:  # a training function's
        candidates = [RunSettings] if "eval_step_limit" in names else []
    elif alg in BUILT_IN:
        candidates = [BUILT_IN[alg].settings_class]
    else:
        candidates = [source.settings_class for source in (*BUILT_IN.values(), *BASES)]

    def closeness(defaults: dict[str, Any]) -> tuple[int, int]:
        """A subclass's parent has most of its settings, and of those that do, the fewest others."""
        return len(defaults.keys() & names), -len(defaults)

    defaults = max(map(_defaults, candidates), key=closeness, default={})
    return {name: value for name, value in defaults.items() if name not in names}


@cache
def _defaults(kind: type[RunSettings]) -> dict[str, Any]:
    return dotted(plain(class_defaults(kind)))
