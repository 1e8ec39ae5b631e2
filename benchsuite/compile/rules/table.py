"""Which rule breaks down which operator.

A rule's parameters have the names of the operator's own, with `values` for `self` and `input`. An overload whose
parameters no rule takes is left to torch, so an option that nobody thought of is never ignored.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    in_place: bool  # it changes `values`, which is a copy unless the operator works in place too


_rules: dict[str, list[Rule]] = defaultdict(list)


def rule(*names: str, in_place: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for name in names or [function.__name__.strip("_")]:
            _rules[name].append(Rule(function, in_place))
        return function

    return register


def rules(**functions: Callable[..., Any]) -> None:
    for name, function in functions.items():
        rule(name)(function)


@cache
def find(name: str, parameters: tuple[str, ...]) -> Rule | None:
    for candidate in _rules.get(name, ()):
        try:
            inspect.signature(candidate.function).bind(**dict.fromkeys(parameters))
        except TypeError:
            continue
        return candidate
    return None
