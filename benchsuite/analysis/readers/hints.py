"""What the user says about other tools' files, where the files themselves don't."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from benchsuite.errors import BadInput

EXAMPLE = 'pattern="{env}/{alg}/seed_{seed}"'
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def is_log(name: str) -> bool:
    """Whether a file of this name makes its folder a run."""
    name = name.lower()
    return (
        name in ("progress.csv", "progress.txt", "evaluations.npz")
        or name.endswith("monitor.csv")
        or "tfevents" in name
    )


class Match(NamedTuple):
    fields: dict[str, str]
    rest: list[str]
    """The path's parts above and below those that the pattern covers."""


class Pattern:
    """The end of a path, with `{fields}` and with `*` for what doesn't matter."""

    def __init__(self, text: str) -> None:
        self.text = text
        parts = PurePath(text.strip("/")).parts
        if parts and is_log(parts[-1]):
            parts = parts[:-1]
        self.depth = len(parts)
        pieces = re.split(r"(\{[^{}/]+\}|\*+)", "/".join(parts))
        if len(pieces) == 1 or any(re.search("[{}]", literal) for literal in pieces[::2]):
            raise BadInput(f"The pattern {text!r} needs fields in braces, as in {EXAMPLE}.")
        self.names = [piece.strip("{ }") for piece in pieces[1::2] if piece.startswith("{")]
        self.is_for_tables = parts[-1].lower().endswith(TABLE_SUFFIXES)
        self._readings = [self._compile(pieces, greed) for greed in ("", "?")]

    @staticmethod
    def _compile(pieces: list[str], greed: str) -> re.Pattern[str]:
        expression = ""
        for piece in pieces:
            if piece.startswith("*"):
                expression += f"[^/]*{greed}"
            elif piece.strip("{ }") == "seed" and piece.startswith("{"):
                expression += r"(?<!\d)(\d+)(?!\d)"
            elif piece.startswith("{"):
                expression += f"([^/]+{greed})"
            else:
                expression += re.escape(piece)
        return re.compile(expression)

    def match(self, path: PurePath, below: int = 0) -> Match | None:
        """Up to `below` parts of the path may lie below the pattern's end."""
        parts = list(path.parts)
        for end in range(len(parts), max(len(parts) - below, self.depth + 1) - 1, -1):
            covered = "/".join(parts[end - self.depth : end])
            longest, shortest = (reading.fullmatch(covered) for reading in self._readings)
            if not longest or not shortest:
                continue
            fields = dict(zip(self.names, longest.groups()))
            if longest.groups() != shortest.groups():
                other = dict(zip(self.names, shortest.groups()))
                raise BadInput(
                    f"The pattern {self.text!r} reads {covered} both as {fields} and as {other}. "
                    "Spell out more of the name in it."
                )
            if tuple(fields[name] for name in self.names) == longest.groups():  # a repeated field has one value
                return Match(fields, parts[: end - self.depth] + parts[end:])
        return None


@dataclass(frozen=True)
class Hints:
    alg: str | None = None
    env: str | None = None
    monitor: str = "training"
    decimal: str | None = None
    pattern: Pattern | None = None
    step_column: str | None = None
    return_column: str | None = None

    def __post_init__(self) -> None:
        if self.monitor not in ("training", "evaluation"):
            raise BadInput(f"monitor must be 'training' or 'evaluation', not {self.monitor!r}.")
        if self.decimal not in (None, ".", ","):
            raise BadInput(f"decimal must be '.' or ',', not {self.decimal!r}.")
