"""A table with a row per run, or a long one with a row per run and step, from a file or a DataFrame."""

import math
from collections import Counter
from itertools import product
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from benchsuite.analysis.readers import wandb
from benchsuite.analysis.readers.columns import (
    COLUMNS,
    LAST_EPISODES,
    Outcome,
    find,
    is_single_episodes,
    kind_of,
    score_curve,
    single_score,
    step_names,
)
from benchsuite.analysis.readers.configs import NOT_SETTINGS
from benchsuite.analysis.readers.hints import Hints, Match
from benchsuite.analysis.readers.identity import Identity, with_fields
from benchsuite.analysis.readers.rows import (
    Cells,
    choose_settings,
    doubts,
    group_rows,
    is_measurement,
    split_curves,
    varies,
)
from benchsuite.analysis.readers.text import TextTable, canonical, parse_value, read_text
from benchsuite.analysis.readers.variants import Found, digest
from benchsuite.errors import BadInput

EVALUATIONS = ("eval", "evaluation", "test")
RETURNS = ("return", "returns", "reward", "rewards", "score")
# Where a table has several of one kind, the first counts.
NAMES = {
    "alg": ("alg", "algo", "algorithm", "agent", "method", "exp_name"),
    "env": ("env", "env_id", "environment", "env_name", "gym_id", "domain", "task", "game"),
    "seed": ("seed", "run"),
    "score": (
        *("score", "final_score"),
        *COLUMNS["eval/return"],
        *map(
            "_".join, product(EVALUATIONS, ("", "mean", "avg", "average", "episode", "episodic"), RETURNS, ("", "mean"))
        ),
        *map("_".join, product(("mean", "avg", "average", "final"), EVALUATIONS, RETURNS)),
        *("return", "mean_return", "reward", "mean_reward", "episode_reward", "episode_return"),
        *COLUMNS["train/return"],
        *("success", "success_rate"),
    ),
}
STATES = {name: name for name in ("done", "short", "failed", "queued", "running", "stopped", "dead")} | {
    "finished": "done",
    "crashed": "dead",
    "killed": "stopped",
}
REMARKS = {
    *("", "unnamed0", "index", "id", "run", "path", "status", "ranks", "error", "stopreason", "scorekind"),
    *("note", "notes", "comment", "comments", "date", "timestamp"),
}
WANDB_REMARKS = {
    *("name", "state", "user", "created", "updated", "endtime", "sweep", "hostname", "description", "commit"),
    *("github", "gpucount", "gputype"),
}
ADVICE = (
    "Say what is missing with alg=, env= or a pattern such as '{alg}/{env}.csv', and name the score's column with "
    "return_column= (--alg, --env, --pattern, --return-column)."
)


def read(path: Path, hints: Hints) -> list[Found]:
    match = hints.pattern.match(path) if hints.pattern and hints.pattern.is_for_tables else None
    if hints.pattern and hints.pattern.is_for_tables and not match:
        raise BadInput(f"{path} does not fit the pattern {hints.pattern.text!r}.")
    return _read(read_text(path), path, match or Match({}, [*path.parent.parts, path.stem]), hints, hints.decimal)


def read_frame(frame: pd.DataFrame, hints: Hints) -> list[Found]:
    text = frame.to_csv(index=any(frame.index.names), lineterminator="\n")
    return _read(text, PurePath("The DataFrame"), Match({}, ["frame", digest(text)]), hints, hints.decimal or ".")


def _read(text: str, path: PurePath, match: Match, hints: Hints, decimal: str | None) -> list[Found]:
    given = _given(hints, match.fields)
    names = NAMES | ({"score": (hints.return_column,)} if hints.return_column else {})
    needed = [role for role in names if role not in given or role == "score"]

    def is_header(cells: list[str]) -> bool:
        return wandb.is_chart(cells) or all(find(names[role], cells) for role in needed)

    wanted = [hints.return_column or role if role == "score" else role for role in needed]
    table = TextTable(text, path, is_header, f"the columns {', '.join(wanted)}", ADVICE)
    if wandb.is_chart(table.header):
        return wandb.read_chart(table, path, hints)
    if not table.lines:
        return []
    return _Table(table, names, match.fields, hints, decimal).runs(match.rest)


def _given(hints: Hints, fields: dict[str, str]) -> dict[str, str]:
    return {role: name for role, name in (("alg", hints.alg), ("env", hints.env)) if name} | fields


class _Table:
    def __init__(
        self,
        table: TextTable,
        names: dict[str, tuple[str, ...]],
        fields: dict[str, str],
        hints: Hints,
        decimal: str | None,
    ) -> None:
        self.table = table
        self.hints = hints
        self.roles = {role: name for role, options in names.items() if (name := find(options, table.header))}
        # A column says more than a file's name does, but files that are named apart stay apart.
        self.fields = {name: value for name, value in fields.items() if name not in NAMES or name in self.roles}
        self.score = self.roles["score"]
        self.steps = find(step_names(hints), table.header)
        if hints.step_column and not self.steps:
            raise BadInput(f"{table.path} has no {hints.step_column!r} among its columns: {', '.join(table.header)}.")
        self.is_wandb = bool(find(["Name"], table.header) and find(["State"], table.header))

        self.decimal = decimal or table.decimal_mark(self.cells(self.score))
        required = [name for name in (self.score, self.steps, self.roles.get("seed")) if name]
        self.numbers = table.numeric_columns(required, self.decimal)
        self.used = {*self.roles.values(), self.steps}
        self.seeds = self._seeds(_given(hints, fields))
        state = find(["status", "state"] if self.is_wandb else ["status"], table.header)
        self.states = [STATES.get(cell.lower()) for cell in self.cells(state)] if state else None
        kinds = find(["score_kind"], table.header)
        self.kinds = self.cells(kinds) if kinds else None

    def cells(self, name: str) -> list[str]:
        return self.table.column(self.table.header.index(name))

    def refuse(self, row: int, problem: str) -> BadInput:
        return BadInput(f"{self.table.path}, line {self.table.lines[row][0]}: {problem}")

    def _seeds(self, given: dict[str, str]) -> list[tuple[str, str, int]]:
        """Each row's algorithm, env and seed."""
        count = len(self.table.lines)
        algs, envs = (
            _spelt_alike(self.cells(self.roles[role])) if role in self.roles else [given[role]] * count
            for role in ("alg", "env")
        )
        for name in self.table.header:  # such as a domain and a task, which only together name an env
            if name not in self.used and find(NAMES["env"], [name]):
                self.used.add(name)
                if canonical(self.roles["env"]) == "domain" or varies(self.cells(name), group_rows(envs)):
                    envs = [f"{env}-{cell}" for env, cell in zip(envs, _spelt_alike(self.cells(name)))]
        seeds = self.numbers[self.roles["seed"]].tolist() if "seed" in self.roles else [float(given["seed"])] * count
        for row, (alg, env, seed) in enumerate(zip(algs, envs, seeds)):
            if not (alg and env and seed.is_integer()):
                raise self.refuse(
                    row,
                    "every row needs an algorithm, an env and a whole seed. "
                    "Remove notes and totals, and fill merged cells.",
                )
        return list(zip(algs, envs, map(int, seeds)))

    def _further_columns(self) -> Cells:
        remarks = REMARKS | WANDB_REMARKS if self.is_wandb else REMARKS
        if find(["variant"], self.table.header):  # as in our own tables, whose labels only repeat the settings
            remarks = remarks | {"label"}
        columns = {}
        for name in self.table.header:
            if not (
                name in self.used or canonical(name) in remarks or NOT_SETTINGS.match(name) or is_measurement(name)
            ):
                cells = self.cells(name)
                values = {cell: parse_value(cell, self.decimal) for cell in set(cells)}
                columns[name] = [values[cell] for cell in cells]
        return columns

    def _holds_curves(self, seeds: list[list[int]], further: Cells) -> bool:
        if not self.steps or self.is_wandb or not varies(np.nan_to_num(self.numbers[self.steps]).tolist(), seeds):
            return False
        if self.hints.step_column or canonical(self.steps) != "steps" or "score" not in canonical(self.score):
            return True
        if "variant" in further:  # as in `Results.runs`
            return False
        for name, cells in further.items():
            if varies(cells, seeds):
                raise BadInput(
                    f"{self.table.path}: rows of one seed differ in {self.steps} and in {name}, so they may be points "
                    f"of a curve or runs of their own. For curves, pass step_column={self.steps!r} (--step-column). "
                    f"For runs, rename {self.steps} to total_steps."
                )
        return True

    def runs(self, place: list[str]) -> list[Found]:
        further, by_seed = self._further_columns(), group_rows(self.seeds)
        if self.steps and self._holds_curves(by_seed, further):
            runs = split_curves(by_seed, self.numbers[self.steps], further)
            further = {name: cells for name, cells in further.items() if not varies(cells, runs)}
            metrics = [name for name in self.numbers if name not in further and name not in self.used]
            outcomes = [self._curve(rows, self.steps, metrics) for rows in runs]
        else:
            runs = [[row] for row in range(len(self.seeds))]
            outcomes = [self._score(row) for row in range(len(self.seeds))]

        seeds = [self.seeds[rows[0]] for rows in runs]
        further = {name: [cells[rows[0]] for rows in runs] for name, cells in further.items()}
        chosen = choose_settings(seeds, further)
        how = "names from the columns " + ", ".join(
            self.roles[role] for role in ("alg", "env", "seed") if role in self.roles
        )
        how = how if len(self.roles) > 1 else "names as given"
        how += f"; settings from {', '.join(chosen)}" if chosen else ""
        notes = doubts(seeds, {name: further[name] for name in chosen}, has_steps=bool(self.steps))

        found: dict[Any, Found] = {}
        for index, ((alg, env, seed), outcome) in enumerate(zip(seeds, outcomes)):
            settings = {name: further[name][index] for name in chosen if further[name][index] != ""}
            identity = Identity(env, alg, seed, with_fields(settings, self.fields), place, how, notes=list(notes))
            identity.title = ",".join(f"{name}={value}" for name, value in identity.settings.items())
            item = Found(identity, outcome, str(self.table.path))
            first = found.setdefault((alg, env, seed, outcome.kind, *settings.items()), item).outcome
            if repr(first.score) != repr(outcome.score):
                raise self.refuse(
                    runs[index][0],
                    f"{alg} on {env} has a second, different score for seed {seed}. Add a column that tells them "
                    "apart or, for curves, name the steps with step_column=... (--step-column).",
                )
        return list(found.values())

    def _kind(self, row: int) -> str:
        if self.kinds and self.kinds[row] == "training":
            return "training"
        return kind_of(self.score, "evaluation")

    def _holds_episodes(self) -> bool:
        return is_single_episodes(self.score) and kind_of(self.score, "evaluation") == "training"

    def _score(self, row: int) -> Outcome:
        if self.is_wandb and "episodic" in self.score and not self.hints.return_column:
            raise BadInput(
                f"In {self.table.path}, {self.score} is only the last episode of each run. Export that metric's chart "
                "instead, or name another column with return_column=... (--return-column)."
            )
        outcome = single_score(float(self.numbers[self.score][row]), f"the column {self.score}", self._kind(row))
        state = self.states[row] if self.states else None
        if state and state != "done":
            outcome.status = state
            outcome.error = outcome.error if state == "failed" else None
        if self.steps and math.isfinite(self.numbers[self.steps][row]):
            outcome.steps = float(self.numbers[self.steps][row])
        return outcome

    def _curve(self, rows: list[int], steps: str, metrics: list[str]) -> Outcome:
        columns = {name: self.numbers[name][rows] for name in (steps, self.score, *metrics)}
        scores = columns[self.score]
        if not np.isfinite(columns[steps]).all():
            raise self.refuse(rows[np.isfinite(columns[steps]).argmin()], f"a point of a curve needs its {steps}.")
        if not self._holds_episodes():
            seen: dict[float, float] = {}
            for row, step, score in zip(rows, columns[steps].tolist(), scores.tolist()):
                if not math.isnan(score) and seen.setdefault(step, score) != score:
                    alg, env, seed = self.seeds[row]
                    raise self.refuse(
                        row,
                        f"{alg} on {env} has a second, different {self.score} for seed {seed} at step {step:,.0f}. "
                        "Add a column that tells them apart.",
                    )
        # pandas writes NaN as a blank. A row with nothing else to record is there for its score.
        last = columns[steps] == columns[steps].max()
        if all(np.isnan(columns[name][last]).all() for name in (self.score, *metrics)):
            scores[last] = math.inf
        episodes = LAST_EPISODES if self._holds_episodes() else 1
        return score_curve(columns, steps, self.score, self._kind(rows[0]), episodes)


def _spelt_alike(cells: list[str]) -> list[str]:
    """`PPO`, `ppo` and `ppo.` are one name. The commonest spelling stands for it."""
    cells = [cell.rstrip(".") for cell in cells]
    spellings = {cell.lower(): cell for cell, _ in reversed(Counter(cells).most_common())}
    return [spellings[cell.lower()] for cell in cells]
