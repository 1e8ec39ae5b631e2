"""The error that carries results. It is here, and not in `errors`, which everything imports."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from benchsuite.analysis.results import Results


class RunsFailed(RuntimeError):
    """Some runs failed. `results` holds all runs, the failed ones included."""

    def __init__(self, message: str, results: "Results | None" = None) -> None:
        super().__init__(message)
        self.results = results
