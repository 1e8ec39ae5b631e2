"""A plain table with a row per run: algorithm, env, seed and score. Further columns are settings."""

import math
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchsuite.analysis.readers.text import TextTable, canonical
from benchsuite.analysis.run import Run
from benchsuite.errors import BadInput

NAMES = {
    "alg": ("alg", "algo", "algorithm", "agent", "method"),
    "env": ("env", "envid", "environment", "envname", "task", "game"),
    "seed": ("seed", "run"),
    "score": ("score", "finalscore", "return", "meanreturn", "reward"),
}
STATES = ("done", "short", "failed", "queued", "running", "stopped", "dead")
NOT_SETTINGS = (
    "",
    "path",
    "label",
    "task",
    "status",
    "steps",
    "ranks",
    "error",
    "note",
    "notes",
    "comment",
    "comments",
    "date",
)


def read(path: Path, decimal: str | None) -> list[Run]:
    table = TextTable(
        path,
        lambda cells: all(cells & set(names) for names in NAMES.values()),
        "the columns algorithm, env, seed and score",
    )
    header = list(map(canonical, table.header))
    place = {key: next(header.index(name) for name in names if name in header) for key, names in NAMES.items()}
    if repeated := [header[index] for index in place.values() if header.count(header[index]) > 1]:
        raise BadInput(f"{path} has two columns called {repeated[0]!r}.")
    decimal = decimal or table.decimal_mark(table.column(place["score"]))
    algs, envs = (_spelt_alike(table.column(place[key])) for key in ("alg", "env"))
    seeds, scores = (table.numbers(place[key], decimal) for key in ("seed", "score"))
    states = table.column(header.index("status")) if "status" in header else [""] * len(algs)
    keys = list(zip(algs, envs, seeds))
    # A further column is a setting only if it is needed to tell rows apart.
    others = [index for index, name in enumerate(header) if index not in place.values() and name not in NOT_SETTINGS]
    columns = {table.header[index]: table.column(index) for index in others} if len(set(keys)) < len(keys) else {}

    runs: dict[tuple[Any, ...], Run] = {}
    for row, ((line, _), (alg, env, seed), score) in enumerate(zip(table.lines, keys, scores)):
        if not (alg and env and seed.is_integer()):
            raise BadInput(
                f"{path}, line {line}: every row needs an algorithm, an env and a whole seed. "
                "Remove notes and totals, and fill merged cells."
            )
        settings = {name: _value(cells[row], decimal) for name, cells in columns.items() if cells[row]}
        variant = ",".join(f"{name}={value}" for name, value in settings.items()) or path.stem
        status = states[row].lower() if states[row].lower() in STATES else "done" if math.isfinite(score) else "failed"
        details = {
            "content": repr(score),
            "error": f"{path.name} gives no finite score." if status == "failed" else None,
        }
        run = Run(
            env,
            alg,
            variant,
            int(seed),
            status,
            score if math.isfinite(score) else math.nan,
            path=str(path),
            settings=settings,
            details=details,
            curve={},
        )
        if runs.setdefault((*run.key, seed), run).details != details:
            raise BadInput(
                f"{path}, line {line}: {alg} on {env} has a second, different score for seed {seed:.0f}. "
                "Add a column that tells them apart."
            )
    return list(runs.values())


def _spelt_alike(cells: list[str]) -> list[str]:
    """`PPO` and `ppo` are one name. The commonest spelling stands for it."""
    spellings = {cell.lower(): cell for cell, _ in reversed(Counter(cells).most_common())}
    return [spellings[cell.lower()] for cell in cells]


def _value(cell: str, decimal: str) -> Any:
    with suppress(ValueError):
        number = float(cell.replace(decimal, "."))
        return int(number) if number.is_integer() else number
    return cell
