"""Give runs their folders before any of them starts, and tell the user what was found there."""

import time
import warnings
from collections import defaultdict
from collections.abc import Iterable

from benchsuite.errors import BadInput
from benchsuite.runs.claims import Claim
from benchsuite.runs.directory import hash_of
from benchsuite.runs.ledgers import log_alias, log_fit, log_suite, read_fits
from benchsuite.scheduling import Task
from benchsuite.worklist import adoption
from benchsuite.worklist.doubts import doubts_about, fit_record, restless_value
from benchsuite.worklist.locating import Locator
from benchsuite.worklist.relatives import introduce_relatives
from benchsuite.worklist.tasks import RunTask


def announce(tasks: Iterable[Task], quiet: bool = True) -> None:
    """Give every run its folder, so that `status` and results show the queued ones too."""
    by_folder = defaultdict(list)
    for task in tasks:
        if isinstance(task, RunTask):
            by_folder[task.log_dir].append(task)
    for log_dir, runs in by_folder.items():
        locator = Locator()
        try:
            log_dir.mkdir(parents=True, exist_ok=True)
            with Claim(log_dir / ".lock", wait=True):  # else two sweeps could give one variant two labels
                _make_folders(runs, locator)
                surprises = _log_fits(runs)
        except OSError as error:
            raise BadInput(f"The log folder {log_dir} can't be written: {error}.") from None
        introduce_relatives(runs)
        for change in () if quiet else dict.fromkeys(locator.changes.values()):
            print(f"Earlier runs read another version of {change}. They are kept, and not reused.", flush=True)
        for doubt in (*surprises, *doubts_about(runs)):
            warnings.warn(doubt, stacklevel=6)


def _make_folders(runs: list[RunTask], locator: Locator) -> None:
    now, folders = time.time(), {}
    for task in runs:
        task.locate(locator)
        task.announced = True
        folders[task.variant] = task.run.path
        if not task.recorded["attempts"]:
            task.run.announce(task.config() | {"created": now})
    for variant, path in folders.items():
        folder, parent = path.parent, path.parent.parent
        if variant.suite:
            log_suite(parent, hash_of(folder), variant.suite)
        if variant in locator.adopted:  # so that its own hash finds it from now on, also after a move
            log_alias(variant.parent_folder(runs[0].log_dir), variant.hash, folder)
        if (variant in locator.adopted or variant.hides_settings) and hash_of(folder) not in locator.renewals(parent):
            adoption.renew(folder, variant)


def _log_fits(runs: list[RunTask]) -> list[str]:
    """Returns warnings of code that differs from the last fit's with no edit."""
    fitted, surprises = defaultdict(list), []
    for variant, path in {task.variant: task.run.path for task in runs}.items():
        fitted[path.parent.parent, variant.code].append(hash_of(path.parent))
    for (parent, code), hashes in fitted.items():
        fits = read_fits(parent)
        surprises.append(restless_value(code, fits))
        log_fit(parent, fit_record(code, fits), hashes)
    return list(filter(None, surprises))
