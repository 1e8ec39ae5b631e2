"""Results: a set of runs, and every question that can be asked of it."""

import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from benchsuite.analysis import aggregates, comparisons, tables
from benchsuite.analysis.aggregates import References
from benchsuite.analysis.groups import Group, hashable, make_groups, split, varying
from benchsuite.analysis.readers import bundle
from benchsuite.analysis.run import Run, load_curves
from benchsuite.analysis.statistics import mean_interval
from benchsuite.errors import BadInput, suggest
from benchsuite.experiment.trees import dotted, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KEYS = ("env", "alg", "variant", "seed")
FIELDS = (*KEYS, "status", "score", "path", "name", "score_kind")
PathLike = str | os.PathLike[str]


class Results:
    """`hidden` counts the runs of older code that were left out."""

    def __init__(
        self,
        records: Iterable[Run],
        hidden: int = 0,
        pooled: dict[str, set[str]] | None = None,
        winners: Collection[Any] = (),
    ) -> None:
        self.records = sorted(records, key=lambda run: (run.env, run.alg, run.variant, run.seed))
        self.hidden, self._pooled, self._winners = hidden, pooled or {}, frozenset(winners)
        self.rerun: Callable[[Results, int], Results] | None = None  # set by the Model that made these

    def _derive(self, records: Iterable[Run], **changes: Any) -> "Results":
        derived = Results(
            records, self.hidden, changes.get("pooled", self._pooled), changes.get("winners", self._winners)
        )
        derived.rerun = self.rerun
        return derived

    def __len__(self) -> int:
        return len(self.records)

    def __add__(self, other: "Results") -> "Results":
        runs = {(*run.key, run.seed, run.details.get("content")): run for run in [*self.records, *other.records]}
        shared = {run.alg for run in self.records} & {run.alg for run in other.records}
        pooled = {alg: keys for alg, keys in (self._pooled | other._pooled).items() if alg not in shared}
        return Results(runs.values(), self.hidden + other.hidden, pooled, self._winners | other._winners)

    def __repr__(self) -> str:
        table = self.summary()
        columns = [
            name for name in ("env", "label", "score", "low", "high", "n", "note") if name != "note" or table.note.any()
        ]
        text = table[columns].map(tables.cell_text).to_string(index=False, max_rows=60) if len(table) else "No runs."
        return "\n".join([text, *self.warnings])

    @cached_property
    def groups(self) -> list[Group]:
        return make_groups(self.records, self._pooled)

    @cached_property
    def varying(self) -> list[str]:
        """The settings that differ between variants of one algorithm on one env."""
        firsts = {run.key: run for run in self.records}.values()
        families = split(firsts, lambda run: (run.env, run.alg)).values()
        return sorted({key for runs in families for key in varying(run.settings for run in runs)})

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row per run."""
        labels = {run: group.label for group in self.groups for run in group.runs}
        columns = {name: [getattr(run, name) for run in self.records] for name in FIELDS} | {
            "label": [labels[run] for run in self.records]
        }
        columns |= {
            name: [run.details.get(name) for run in self.records] for name in ("steps", "ranks", "stop_reason", "error")
        }
        for key in varying({run.key: run.settings for run in self.records}.values()):
            columns[key if key not in columns else f"settings.{key}"] = [
                hashable(run.settings.get(key)) for run in self.records
            ]
        return pd.DataFrame(columns)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row per logged epoch."""
        load_curves(self.records)
        curves = [run.curve or {} for run in self.records]
        lengths = [len(next(iter(curve.values()), ())) for curve in curves]
        rows = np.repeat(np.arange(len(curves)), lengths)
        columns = {key: self.runs[key].array.take(rows) for key in KEYS}
        for name in dict.fromkeys(name for curve in curves for name in curve if name not in KEYS):
            values = np.concatenate(
                [curve[name] if name in curve else np.full(length, np.nan) for curve, length in zip(curves, lengths)]
            )
            columns[name] = (
                values.astype(np.int64) if name in ("epoch", "steps") and (values % 1 == 0).all() else values
            )
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader should know before trusting these results."""
        states = Counter(run.status for run in self.records if run.status != "done")
        notes = (
            [f"Not counted in any score: {', '.join(f'{number} {state}' for state, number in states.items())}."]
            if states
            else []
        )
        notes += (
            [f"{self.hidden} runs of older code are hidden. Load their folders to see them."] if self.hidden else []
        )
        notes += [f"Runs were made with different versions of {mixed}." for mixed in _mixed_versions(self.records)]
        for text, number in {
            "were not resumed exactly (see status.json)": sum(
                run.details.get("exact_resume") is False for run in self.records
            ),
            "had evaluation episodes cut at eval_step_limit": sum(
                "cut_episodes" in run.details for run in self.records
            ),
        }.items():
            notes += [f"{number} runs {text}."] if number else []
        noted = Counter(note for run in self.records for note in run.details.get("notes", ()))
        notes += [f"{number} of {len(self.records)} runs: {note}" for note, number in noted.items()]
        return notes

    def filter(self, conditions: dict[str, Any] | None = None, /, **more: Any) -> "Results":
        """Keep the runs that match: `filter(alg="ppo")`, `filter({"actor.lr": [1e-4, 3e-4]})`.

        A value may be a list or a test.
        """
        runs, labels = self.records, {run: group.label for group in self.groups for run in group.runs}
        for key, wanted in dotted({**(conditions or {}), **more}).items():
            self.check_settings([key], (*FIELDS, "label"))
            options = (
                [hashable(wanted), *map(hashable, wanted)]
                if isinstance(wanted, list | tuple | set | range)
                else [wanted]
            )
            values = [
                labels[run] if key == "label" else getattr(run, key) if key in FIELDS else run.settings.get(key)
                for run in runs
            ]
            runs = [
                run
                for run, value in zip(runs, values)
                if (value is not None and wanted(value) if callable(wanted) else hashable(value) in options)
            ]
        return self._derive(runs)

    def check_settings(self, names: Iterable[str], more: Iterable[str] = ()) -> None:
        known = {*more, *(key for group in self.groups for key in group.runs[0].settings), *self.varying}
        for name in names:
            if name not in known and self.records:
                raise BadInput(f"These runs have no setting {name!r}. {suggest(name, known)}")

    def pool(self, *over: str, by: str | Iterable[str] = ()) -> "Results":
        """Average over the named settings or, with none named, over all but those in `by`.

        Algorithms and envs stay apart.
        """
        kept = [by] if isinstance(by, str) else list(by)
        self.check_settings([*over, *kept], ("alg", "env", "name"))
        return self._derive(self.records, pooled=self._pooling(set(over) or {*self.varying, "name"} - set(kept)))

    def _pooling(self, keys: set[str]) -> dict[str, set[str]]:
        """By algorithm, what is pooled already, and those of `keys` that its labels show."""
        return {
            alg: keys & {"name"}.union(*(group.settings for group in groups)) | self._pooled.get(alg, set())
            for alg, groups in split(self.groups, lambda group: group.runs[0].alg).items()
        }

    def best(self, by: str | Iterable[str] = ()) -> "Results":
        """The best variant per env, algorithm and value of the settings in `by`. Their scores are optimistic."""
        kept = [by] if isinstance(by, str) else list(by)
        self.check_settings(kept, ("alg", "env", "name"))
        winners, contested = self._best_groups(kept)
        runs = [run for group in winners for run in group.runs]
        # What was tuned leaves the labels, so that a winner has the same one on every env.
        return self._derive(
            runs,
            pooled=self._pooling({*self.varying, "name"} - set(kept)),
            winners={run.key for group in contested for run in group.runs},
        )

    def _best_groups(self, kept: list[str]) -> tuple[list[Group], list[Group]]:
        def field(group: Group) -> tuple[Any, ...]:
            run = group.runs[0]
            values = (run.name if key == "name" else hashable(run.settings.get(key)) for key in kept)
            return group.task, run.alg, run.details.get("confirms"), *values

        winners = {
            max(rivals, key=lambda group: group.merit): len(rivals) for rivals in split(self.groups, field).values()
        }
        return list(winners), [group for group, rivals in winners.items() if rivals > 1 and len(group.scores)]

    @cached_property
    def optimistic(self) -> set[Group]:
        """Groups that won a grid, and so were partly picked for their luck."""
        return {*self._best_groups([])[1], *(group for group in self.groups if group.runs[0].key in self._winners)}

    def confirm(self, num_runs: int = 5, by: str | Iterable[str] = ()) -> "Results":
        """Rerun the winners of `best(by)` on fresh seeds, and return only those runs."""
        if self.rerun is None:
            raise BadInput(
                "Only results from Model.fit() know the code to rerun. "
                "Run the script again, which skips finished runs, and confirm there."
            )
        winners = self if self._winners else self.best(by)
        confirmed = self.rerun(winners, num_runs)
        return confirmed._derive(confirmed.records, pooled=winners._pooled)

    def summary(self) -> pd.DataFrame:
        """A row per env, algorithm and variant: the mean score with its 95% t interval, the median, and counts."""
        rows, keys = [], sorted({key for group in self.groups for key in group.settings})
        flagged = {
            task
            for task, groups in split(self.groups, lambda group: group.task).items()
            if _mixed_versions(run for group in groups for run in group.runs)
        }
        for group in self.groups:
            first, missing, variants = group.runs[0], group.missing, {run.variant for run in group.runs}
            # A winner's label leaves out what was tuned, but a reader must still learn what won.
            tuned = sorted(first.settings.keys() & self._pooled.get(first.alg, set())) if len(variants) == 1 else []
            notes = [", ".join(f"{key}={short(first.settings[key])}" for key in tuned)] if tuned else []
            notes += [f"{number} {status}" for status, number in missing.items()]
            notes += ["best of a grid: optimistic"] * (group in self.optimistic) + ["mixed package versions"] * (
                group.task in flagged
            )
            variant = first.variant if len(variants) == 1 else f"{len(variants)} pooled"
            median = float(np.median(group.scores)) if len(group.scores) else math.nan
            counts = len(group.scores), missing["failed"], missing.total() - missing["failed"]
            settings = (hashable(group.settings.get(key)) for key in keys)
            rows.append(
                (
                    group.task,
                    first.alg,
                    variant,
                    group.label,
                    *map(float, mean_interval(group.scores)),
                    median,
                    *counts,
                    "; ".join(notes),
                    *settings,
                )
            )
        columns = [
            "env",
            "alg",
            "variant",
            "label",
            "score",
            "low",
            "high",
            "median",
            "n",
            "failed",
            "unfinished",
            "note",
        ]
        return pd.DataFrame(rows, columns=[*columns, *(f"settings.{key}" if key in columns else key for key in keys)])

    def compare(self, baseline: str | None = None) -> pd.DataFrame:
        """Per env, each pair's difference `a - b` with an interval, a verdict on `a`, and the seeds that would settle
        it.
        """
        return comparisons.compare(self.groups, baseline)

    def effect(self, *settings: str, baselines: dict[str, Any] | None = None) -> pd.DataFrame:
        """How each value of a setting scores against its baseline or lowest, pooled over all other settings."""
        self.check_settings([*settings, *(baselines or ())])
        return comparisons.effects(self.groups, list(settings or self.varying), baselines or {})

    def aggregate(self, references: References | None = None, seed: int = 0) -> pd.DataFrame:
        """Across envs: the interquartile mean and optimality gap of normalised scores.

        `references` maps env to (low, high).
        """
        return aggregates.aggregate(aggregates.normalize(self.groups, references), seed)

    def probability_of_improvement(self, seed: int = 0) -> pd.DataFrame:
        """Across envs: the chance that a run of `a` beats a run of `b`."""
        return aggregates.improvements(aggregates.normalize(self.groups, None), seed)

    def plot(self, path: PathLike | None = None, kind: str = "curves", **options: Any) -> "Figure":
        """Draw a figure, and save it if given a .png, .svg or .pdf path.

        The manual lists the kinds and their options.
        """
        from benchsuite.analysis.plots import draw

        return draw(self, path, kind, **options)

    def table(self, path: PathLike, table: pd.DataFrame | None = None) -> Path:
        """Write the summary, or another table, as .csv, .md or .tex."""
        if table is None:
            table = self.summary()
            table = (
                table
                if Path(path).suffix.lower() == ".csv"
                else table[["env", "label", "score", "low", "high", "median", "n", "note"]]
            )
        return tables.write_table(table, path)

    def report(self, path: PathLike = "report.html", references: References | None = None) -> Path:
        """Write one HTML file that works offline."""
        from benchsuite.analysis.report import write_report

        return write_report(self, tables.output_path(path, ".html", ".htm"), references)

    def export(self, path: PathLike = "results.zip") -> Path:
        """Write a small bundle that `load_results` reads."""
        if not self.records:
            raise BadInput("There are no runs to export.")
        bundle.write(self.records, path := tables.output_path(path, ".zip"))
        return path


def _mixed_versions(runs: Iterable[Run]) -> list[str]:
    seen = {pair for run in runs for pair in run.details.get("versions", {}).items()}
    packages = split(sorted(seen), lambda pair: pair[0])
    return [
        f"{package} ({', '.join(version for _, version in pairs)})"
        for package, pairs in packages.items()
        if len(pairs) > 1
    ]
