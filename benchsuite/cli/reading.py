"""The commands that read results."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchsuite.cli.options import given, option
from benchsuite.cli.selection import Selection
from benchsuite.errors import BadInput

if TYPE_CHECKING:
    from benchsuite.analysis.results import Results

TableFile = Annotated[Path | None, option("-o", "--output", help="Also write the table as .csv, .md or .tex.")]
KINDS = "curves, iqm, intervals, aggregate, profiles, distributions, heatmap, effects, importance or timeline."


def status(selection: Selection, output: TableFile = None) -> None:
    """Show scores so far, and the runs that are not done."""
    from benchsuite.analysis.status import describe_status
    from benchsuite.engines import CLUSTERS

    results = selection.results()
    print(describe_status(results))
    for folder in selection.folders:
        for cluster in CLUSTERS:
            jobs = cluster.jobs(folder)
            if jobs is not None:
                tally = ", ".join(f"{number} {state.lower()}" for state, number in Counter(jobs.values()).items())
                print(f"{cluster.__name__} jobs: {tally or 'none'}")
    if output:
        results.table(output)
    if any(item.status == "failed" for item in results.records):
        raise typer.Exit(1)


def compare(
    selection: Selection,
    baseline: Annotated[
        str | None, option("--baseline", help="Compare all others with this one.", metavar="DIR_OR_LABEL")
    ] = None,
    fail_if_worse: Annotated[
        bool, option("--fail-if-worse", help="Exit with 1 on a clear loss to the baseline, by default the first DIR.")
    ] = False,
    output: TableFile = None,
) -> None:
    """Say which variants, or which folders, are better or worse."""
    from benchsuite.analysis import folders, tables
    from benchsuite.analysis.comparisons import readable_baseline

    if fail_if_worse and baseline is None and len(selection.folders) > 1:
        baseline = str(selection.folders[0])
    if fail_if_worse and baseline in (None, "best"):
        raise BadInput("--fail-if-worse needs a --baseline: a folder, or a variant's label.")
    results, baseline_folder = _side_by_side(selection, baseline)
    if baseline_folder:
        table = folders.against_folder(results, baseline_folder)
    else:
        table = results.compare(baseline or readable_baseline(results.groups))

    print(f"{results}\n")
    print(
        tables.to_text(table.drop(columns=["p_value", "n_a", "n_b"])) if len(table) else "There is no pair to compare."
    )
    if alone := folders.not_compared(results, table):
        names = [f"{group.label} on {group.task}" for group in alone]
        print(f"Not compared: {'; '.join(names[:10])}{'; ...' if len(names) > 10 else '.'}")
    if output:
        results.table(output, table)
    if fail_if_worse:
        losses, blind_spots = folders.guard(results, table, baseline_folder or str(baseline))
        if losses:
            print(*losses, *blind_spots, sep="\n", file=sys.stderr)
            raise typer.Exit(1)
        if blind_spots:
            raise BadInput("\n".join(blind_spots))
        print("No clear loss.")


def _side_by_side(selection: Selection, baseline: str | None) -> tuple["Results", str | None]:
    """The runs of each folder, loaded by itself, and the baseline's name if it is a folder."""
    from benchsuite.analysis.baselines import suite_named
    from benchsuite.analysis.folders import side_by_side

    names = {folder.expanduser().resolve(): str(folder) for folder in selection.folders}
    loaded = {name: selection.read(Path(name)) for name in names.values()}
    results = side_by_side(loaded)
    if baseline is None:
        return selection.narrow(results), None
    path = Path(baseline).expanduser().resolve()
    if path not in names:
        is_source = path.exists() or suite_named(baseline)
        if not is_source or baseline in {group.label for group in results.groups}:
            return selection.narrow(results), None
        names[path] = baseline
        results = side_by_side({baseline: selection.read(Path(baseline)), **loaded})
    if len(names) == 1:
        raise BadInput(f"Name another folder to compare with {baseline}.")
    return selection.narrow(results), names[path]


def plot(
    selection: Selection,
    output: Annotated[Path, option("-o", "--output", help="A .png, .svg or .pdf file.")] = Path("curves.png"),
    kind: Annotated[str, option("--kind", help=KINDS)] = "curves",
    x: Annotated[str | None, option("--x", help="steps or wall_time for curves; a setting for a heat map.")] = None,
    y: Annotated[str | None, option("--y", help="The heat map's other setting.")] = None,
    smooth: Annotated[int | None, option("--smooth", help="Rows in the curves' moving average.")] = None,
    band: Annotated[str | None, option("--band", help="interval, deviation, range or none.")] = None,
    seeds: Annotated[bool, option("--seeds", help="Draw each run's curve too.")] = False,
    by: Annotated[list[str] | None, option("--by", help="Group by this setting, and pool over the others.")] = None,
    unmatched: Annotated[
        bool, option("--unmatched", help="Pool all runs, not only those with equal settings.")
    ] = False,
    title: Annotated[str | None, option("--title", help="The figure's title.")] = None,
) -> None:
    """Draw a figure."""
    options = given(x=x, y=y, smooth=smooth, band=band, seeds=seeds or None, title=title)
    if kind in ("curves", "iqm") and list(selection.scoring()) == ["metric"]:
        options["metric"] = selection.metric
        selection = replace(selection, metric=None)
    results = selection.results()
    if by:
        results = results.pool(by=by, matched=not unmatched)
    results.plot(output, kind, matched=not unmatched, **options)
    print(*results.warnings, f"Wrote {output}", sep="\n")


def table(
    selection: Selection,
    output: Annotated[Path, option("-o", "--output", help="A .tex or .md file.")] = Path("table.tex"),
    best: Annotated[bool, option("--best", help="Keep only each algorithm's best variant.")] = False,
    decimals: Annotated[int | None, option("--decimals", help="Decimals in every cell.")] = None,
) -> None:
    """Write a paper's table: envs by variants, with the best in bold."""
    results = selection.results().best() if best else selection.results()
    print(*results.warnings, f"Wrote {results.paper_table(output, decimals)}", sep="\n")
