"""What a score measures, and which way is up."""

from collections.abc import Iterable
from dataclasses import dataclass

from benchsuite.analysis.run import Run
from benchsuite.errors import BadInput

RETURNS = {"train/return": "training return", "eval/return": "evaluation return"}


@dataclass(frozen=True)
class Measure:
    """The arguments of `rescore`. The defaults stand for a run's own final score."""

    how: str = "final"
    metric: str | None = None
    until: float | None = None
    threshold: float | None = None
    window: int | None = None
    metric_falls: bool = False
    """Whether less of the metric is better."""

    @property
    def is_duration(self) -> bool:
        return self.how in ("steps_to", "time_to")

    @property
    def counts_steps(self) -> bool:
        """Whether a score depends on what a step is."""
        return self.how in ("steps_to", "area") or bool(self.until)

    @property
    def is_return(self) -> bool:
        return not self.is_duration and self.metric in (None, *RETURNS)

    @property
    def sign(self) -> int:
        """A score times this is higher when it is better."""
        return -1 if self.is_duration or self.metric_falls else 1

    @property
    def subject(self) -> str:
        metric = RETURNS.get(self.metric or "", self.metric or "score")
        if self.is_duration:
            unit = "steps" if self.how == "steps_to" else "seconds"
            text = f"{unit} until {metric} {'falls to' if self.metric_falls else 'reaches'} {self.threshold:g}"
            limit = "within"
        elif self.how == "area":
            text, limit = f"mean {metric} over training", "up to"
        else:
            text, limit = (metric if self.until else f"final {metric}"), "at"
        if self.until:
            text += f" {limit} {self.until:,.0f} steps"
        if self.window:
            text += f", averaged over {self.window} rows"
        return text

    @property
    def name(self) -> str:
        return f"{self.subject} (lower is better)" if self.sign < 0 else self.subject

    @property
    def title(self) -> str:
        """The name at the start of a sentence or on an axis."""
        if self.metric and self.name.startswith(self.metric):
            return self.name
        return self.name[0].upper() + self.name[1:]


def shared_measure(runs: Iterable[Run]) -> Measure:
    found: list[dict[str, object] | None] = []
    for run in runs:
        if run.details.get("measure") not in found:
            found.append(run.details.get("measure"))
    measures = [Measure(**fields or {}) for fields in found]  # type: ignore[arg-type]
    if len(measures) > 1:
        raise BadInput(
            f"Some runs are scored by their {measures[0].name}, and some by their {measures[1].name}. "
            "Put the runs together first, and rescore them all."
        )
    return measures[0] if measures else Measure()
