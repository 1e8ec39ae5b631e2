"""Where a set of runs came from."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Origin:
    sources: tuple[str, ...] = ()
    """The folders and files that were loaded."""
    steps: tuple[str, ...] = ()
    """What was done to them since, in words."""

    def then(self, step: str) -> Self:
        return replace(self, steps=(*self.steps, step))

    def __add__(self, other: "Origin") -> "Origin":
        sources = tuple(dict.fromkeys(self.sources + other.sources))
        if self.steps == other.steps:
            return Origin(sources, self.steps)
        return Origin(sources, tuple(f"in one part, {step}" for step in self.steps + other.steps))
