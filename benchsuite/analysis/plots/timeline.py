"""Which core ran what, and when."""

from benchsuite.analysis.plots.canvas import Canvas, literal
from benchsuite.analysis.run import load_curves
from benchsuite.analysis.run_set import RunSet
from benchsuite.errors import BadInput


def timeline(results: RunSet, canvas: Canvas) -> None:
    spans = []
    load_curves(
        run for run in results.records if any("ended" not in attempt for attempt in run.details.get("history", []))
    )
    for group in results.groups:
        for run in group.runs:
            history = run.details.get("history", [])
            for attempt, following in zip(history, [*history[1:], None]):
                # An attempt that was killed left no end. It lasted no longer than the run did, or until the next one.
                latest = attempt["started"] + max((run.curve or {}).get("wall_time", []), default=0)
                end = attempt.get("ended", min(latest, following["started"]) if following else latest)
                whole = following is None and run.status == "done"
                spans += [
                    ((attempt["host"], core), attempt["started"], end, group.label, whole) for core in attempt["cores"]
                ]
    if not spans:
        raise BadInput("None of these runs has been started by benchsuite, so there is no timeline.")
    canvas.arrange(results.groups)
    cores, first = sorted({span[0] for span in spans}), min(span[1] for span in spans)
    (panel,) = canvas.panels([""], 7.0, 0.9 + 0.25 * len(cores))
    for label, whole in dict.fromkeys(span[3:] for span in spans):
        rows, starts, ends = zip(*((cores.index(span[0]), *span[1:3]) for span in spans if span[3:] == (label, whole)))
        widths, lefts = [end - start for start, end in zip(starts, ends)], [start - first for start in starts]
        panel.barh(
            rows,
            widths,
            0.8,
            lefts,
            color=canvas.style(label)["color"],
            edgecolor="white",
            linewidth=0.6,
            hatch=None if whole else "////",
        )
    several = len({host for host, _ in cores}) > 1
    panel.set_yticks(range(len(cores)), [literal(f"{host} {core}" if several else core) for host, core in cores])
    panel.set_ylim(len(cores) - 0.5, -0.5)
    panel.grid(False, axis="y")
    canvas.finish(
        "Seconds since the first start",
        "Core",
        "A bar per attempt and core. Hatched: the attempt did not finish its run.",
        dict.fromkeys(canvas.styles, ""),
    )
