"""A set of runs, and every question that can be asked of it. Figures and pages are made from one."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from benchsuite.analysis import aggregates, caveats, comparisons, effects, rescoring, tables
from benchsuite.analysis.aggregates import References
from benchsuite.analysis.budgets import unequal_budgets
from benchsuite.analysis.grouping import Pooling, pool_over, pooled_groups, variant_groups
from benchsuite.analysis.groups import Group, hashable, leaders, split, varying
from benchsuite.analysis.measures import Measure, shared_measure
from benchsuite.analysis.origin import Origin
from benchsuite.analysis.run import Run, load_curves
from benchsuite.analysis.summary import summarize
from benchsuite.analysis.verdicts import Family, Judge
from benchsuite.collector import collector_paused
from benchsuite.errors import BadInput, suggest
from benchsuite.experiment.trees import dotted, short

KEYS = ("env", "alg", "variant", "seed")
FIELDS = (*KEYS, "status", "score", "path", "name", "score_kind")


class RunSet:
    """`hidden` counts the runs of older code that were left out."""

    def __init__(
        self,
        records: Iterable[Run],
        hidden: int = 0,
        pooled: Mapping[str, Pooling] | None = None,
        winners: Mapping[Any, str] | None = None,
        origin: Origin | None = None,
    ) -> None:
        self.records = sorted(records, key=lambda run: (run.env, run.alg, run.variant, run.seed))
        self.hidden = hidden
        self.origin = origin or Origin()
        self.measure = shared_measure(self.records)
        self._pooled = dict(pooled or {})
        self._winners = dict(winners or {})  # by variant's key, a note on the grid that it won

    def _derive(self, records: Iterable[Run], **changes: Any) -> Self:
        pooled = changes.get("pooled", self._pooled)
        winners = changes.get("winners", self._winners)
        origin = self.origin.then(changes["step"]) if "step" in changes else self.origin
        return type(self)(records, self.hidden, pooled, winners, origin)

    def __len__(self) -> int:
        return len(self.records)

    @collector_paused()
    def __repr__(self) -> str:
        if not self.records:
            return "\n".join(["No runs.", *self.warnings])
        table = self._short_summary().drop(columns="median")
        lines = [] if self.measure == Measure() else [f"Score: {self.measure.name}."]
        return "\n".join([*lines, tables.to_text(table), *self.warnings])

    @cached_property
    @collector_paused()
    def variants(self) -> list[Group]:
        """A group for each variant, whatever is pooled."""
        return variant_groups(self.records, self.measure)

    @property
    def _own_variants(self) -> list[Group]:
        """Baselines are no points of the user's grid."""
        return [group for group in self.variants if not group.is_baseline]

    @cached_property
    def groups(self) -> list[Group]:
        return pooled_groups(self.variants, self._pooled) if self._pooled else self.variants

    @cached_property
    def judge(self) -> Judge:
        return Judge(Family(self.variants), self.groups)

    @cached_property
    def varying(self) -> list[str]:
        """The settings that differ between variants of one algorithm on one env."""
        families = split((group.runs[0] for group in self._own_variants), lambda run: (run.env, run.alg))
        return sorted({key for runs in families.values() for key in varying(run.settings for run in runs)})

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row per run."""
        columns = {name: self.values_of(name) for name in (*FIELDS, "label")}
        columns |= {
            name: [run.details.get(name) for run in self.records] for name in ("steps", "ranks", "stop_reason", "error")
        }
        for key in varying(group.runs[0].settings for group in self.variants):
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
        names = (*KEYS, "label")
        columns = {key: self.runs[key].array.take(rows) for key in names}
        for name in dict.fromkeys(name for curve in curves for name in curve if name not in names):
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
        return caveats.warnings(self.records, self.groups, self.hidden)

    def filter(self, conditions: dict[str, Any] | None = None, /, **more: Any) -> Self:
        """Keep the runs that match: `filter(alg="ppo")`, `filter({"actor.lr": [1e-4, 3e-4]})`.

        A value may be a list or a test.
        """
        kept = list(range(len(self.records)))
        described = []
        for key, wanted in dotted({**(conditions or {}), **more}).items():
            values = self.values_of(key)
            if callable(wanted):
                kept = [index for index in kept if values[index] is not None and wanted(values[index])]
                described.append(f"{key} passes a test")
            else:
                options = [hashable(wanted)]
                if isinstance(wanted, list | tuple | set | range):
                    options += map(hashable, wanted)
                kept = [index for index in kept if hashable(values[index]) in options]
                described.append(f"{key}={' or '.join(map(short, options[1:] or options))}")
        step = f"only {', '.join(described)} ({len(kept):,} of {len(self):,} runs)"
        return self._derive((self.records[index] for index in kept), step=step)

    def values_of(self, key: str) -> list[Any]:
        """Each run's label, or its value of a field or setting."""
        if key == "label":
            labels = {run: group.label for group in self.groups for run in group.runs}
            return [labels[run] for run in self.records]
        if key in FIELDS:
            return [getattr(run, key) for run in self.records]
        self.check_settings([key], (*FIELDS, "label"))
        return [run.settings.get(key) for run in self.records]

    def check_settings(self, names: Iterable[str], more: Iterable[str] = ()) -> None:
        known = {*more, *(key for group in self.groups for key in group.runs[0].settings), *self.varying}
        for name in names:
            if name not in known and self.records:
                raise BadInput(f"These runs have no setting {name!r}. {suggest(name, known)}")

    def rescore(
        self,
        how: str = "final",
        metric: str | None = None,
        *,
        until: float | None = None,
        threshold: float | None = None,
        window: int | None = None,
        lower_is_better: bool | None = None,
    ) -> Self:
        """The same runs, scored by the "final" value of a logged column, its "area", or the "steps_to" or "time_to" a
        `threshold`.

        `until` disregards all that came after that many steps. `window` averages that many rows.
        """
        return self._measured(
            rescoring.choose_measure(self.records, how, metric, until, threshold, window, lower_is_better)
        )

    def _measured(self, measure: Measure) -> Self:
        runs = rescoring.rescore(self.records, measure) if self.records else []
        winners = {new.key: self._winners[old.key] for old, new in zip(self.records, runs) if old.key in self._winners}
        return self._derive(runs, winners=winners)

    def pool(self, *over: str, by: str | Iterable[str] = (), matched: bool = True) -> Self:
        """Average over the named settings or, with none named, over all but those in `by`.

        Algorithms and envs stay apart. Only the cells count that all of an algorithm's groups have scores in, unless
        `matched` is false, which suits settings that were drawn at random.
        """
        kept = self._kept(by)
        self.check_settings(over, ("alg", "env", "name"))
        keys = over or self._all_but(kept)
        pooled = pool_over(keys, self.variants, matched, self._pooled)
        step = f"averaged over {', '.join(over)}" if over else f"averaged by {', '.join(kept) or 'algorithm'}"
        return self._derive(self.records, pooled=pooled, step=step)

    def _kept(self, by: str | Iterable[str]) -> list[str]:
        kept = [by] if isinstance(by, str) else list(by)
        self.check_settings(kept, ("alg", "env", "name"))
        return kept

    def _all_but(self, kept: Iterable[str]) -> set[str]:
        return {*self.varying, "name"} - set(kept)

    def best(self, by: str | Iterable[str] = ()) -> Self:
        """The best variant per env, algorithm and value of the settings in `by`. Their scores are optimistic."""
        kept = self._kept(by)
        runs, winners = [], dict(self._winners)
        for rivals in self._grids(kept):
            best = leaders(rivals)
            runs += best[0].counted or best[0].runs
            if note := _optimism(rivals, best):
                winners |= {run.key: note for run in best[0].runs}
        # What was tuned leaves the labels, so that a winner has the same one on every env.
        pooled = pool_over(self._all_but(kept), self.variants, False, self._pooled)
        return self._derive(runs, pooled=pooled, winners=winners, step="only the best of each grid")

    def _grids(self, kept: list[str]) -> list[list[Group]]:
        """The groups among which `best` chooses one."""

        def grid(group: Group) -> tuple[Any, ...]:
            run = group.runs[0]
            values = [run.name if key == "name" else hashable(run.settings.get(key)) for key in kept]
            return group.task, run.alg, run.is_baseline, run.details.get("confirms"), run.details.get("source"), *values

        return list(split(self.groups, grid).values())

    @cached_property
    def optimistic(self) -> dict[Group, str]:
        """The groups that won a grid, and so were partly picked for their luck, with a note that says so."""
        notes: dict[Group, str] = {}
        for rivals in self._grids([]):
            best = leaders(rivals)
            if note := _optimism(rivals, best):
                notes |= dict.fromkeys(best, note)
        for group in self.groups if self._winners else ():
            if group.runs[0].key in self._winners:
                notes[group] = self._winners[group.runs[0].key]
        return notes

    def summary(self) -> pd.DataFrame:
        """A row per env, algorithm and variant: the mean score with its 95% t interval, the median, and counts."""
        return summarize(self.groups, self._pooled, self.optimistic)

    def _short_summary(self) -> pd.DataFrame:
        steps = ["steps"] if unequal_budgets(self.groups) else []
        return self.summary()[["env", "label", "score", "low", "high", "median", "n", *steps, "note"]]

    def compare(self, baseline: str | None = None) -> pd.DataFrame:
        """Per env, each pair's difference `a - b` with an interval, a verdict on `a`, and the seeds that would settle
        it.
        """
        return comparisons.compare(self.groups, self.judge, baseline)

    @collector_paused()
    def effect(self, *settings: str, baselines: dict[str, Any] | None = None, matched: bool = True) -> pd.DataFrame:
        """How each value of a setting scores against its baseline or lowest, where all other settings are equal.

        With `matched` false it averages all runs as they are, which suits settings that were drawn at random.
        """
        self.check_settings([*settings, *(baselines or ())])

        def judge_by(setting: str) -> Judge:
            pooling = pool_over(self._all_but([setting]), self.variants, matched, {})
            return Judge(self.judge.variants, pooled_groups(self.variants, pooling))

        return effects.effects(self._own_variants, list(settings or self.varying), baselines or {}, matched, judge_by)

    def importance(self) -> pd.DataFrame:
        """Per env and algorithm, the settings by their share of the variance among the scores."""
        from benchsuite.analysis.importance import importance  # SciPy's solvers are slow to import

        return importance(self.variants)

    def aggregate(self, references: References | None = None, seed: int = 0) -> pd.DataFrame:
        """Across envs: the interquartile mean and optimality gap of normalised scores.

        `references` maps env to (low, high).
        """
        return aggregates.aggregate(aggregates.normalize(self.groups, references), seed)

    def probability_of_improvement(self, seed: int = 0) -> pd.DataFrame:
        """Across envs: the chance that a run of `a` beats a run of `b`."""
        as_they_are = {group.task: (0, 1) for group in self.groups}  # only the order of scores counts
        return aggregates.improvements(aggregates.normalize(self.groups, as_they_are), seed)


def _optimism(rivals: list[Group], best: list[Group]) -> str:
    if len(rivals) == 1 or not best[0].scored:
        return ""
    return "best of a grid: optimistic" if len(best) == 1 else f"one of {len(best)} tied best of a grid: optimistic"
