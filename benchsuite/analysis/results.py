"""Results: a set of runs as users hold it, which can also be rerun, drawn and written to files."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from benchsuite.analysis import paper, tables
from benchsuite.analysis.aggregates import References
from benchsuite.analysis.measures import shared_measure
from benchsuite.analysis.readers import bundle
from benchsuite.analysis.readers.copies import once_each
from benchsuite.analysis.run import Run
from benchsuite.analysis.run_set import RunSet
from benchsuite.errors import BadInput

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PathLike = str | os.PathLike[str]


class Results(RunSet):
    rerun: Callable[["Results", int], "Results"] | None = None
    """Set by the Model that made these."""

    def _derive(self, records: Iterable[Run], **changes: Any) -> Self:
        derived = super()._derive(records, **changes)
        derived.rerun = self.rerun
        return derived

    def __add__(self, other: "Results") -> "Results":
        shared_measure([*self.records[:1], *other.records[:1]])
        latest = {(*run.key, run.seed, run.path): run for run in [*self.records, *other.records]}
        own, others = ({run.alg for run in part.records if not run.is_baseline} for part in (self, other))
        shared = own & others
        pooled = {alg: keys for alg, keys in (self._pooled | other._pooled).items() if alg not in shared}
        winners = self._winners | other._winners
        origin = self.origin + other.origin
        return Results(once_each(latest.values()), self.hidden + other.hidden, pooled, winners, origin)

    def confirm(self, num_runs: int = 5, by: str | Iterable[str] = ()) -> "Results":
        """Rerun the winners of `best(by)` on fresh seeds, and return only those runs."""
        if self.rerun is None:
            raise BadInput(
                "Only results from Model.fit() know the code to rerun. "
                "Run the script again, which skips finished runs, and confirm there."
            )
        winners = self if self._winners else self.best(by)
        confirmed = self.rerun(winners, num_runs)._measured(self.measure)
        return confirmed._derive(confirmed.records, pooled=winners._pooled)

    def plot(self, path: PathLike | None = None, kind: str = "curves", **options: Any) -> "Figure":
        """Draw a figure, and save it if given a .png, .svg or .pdf path.

        The manual lists the kinds and their options.
        """
        from benchsuite.analysis.plots import draw  # Matplotlib is slow to import

        return draw(self, path, kind, **options)

    def table(self, path: PathLike, table: pd.DataFrame | None = None) -> Path:
        """Write the summary, or another table, as .csv, .md or .tex."""
        if table is None:
            table = self.summary() if Path(path).suffix.lower() == ".csv" else self._short_summary()
        return tables.write_table(table, path)

    def paper_table(self, path: PathLike, decimals: int | None = None) -> Path:
        """Write envs by variants as .tex or .md, with the best and those that can't be told from it in bold."""
        return paper.write(self.groups, self.judge, self.optimistic, path, decimals)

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
