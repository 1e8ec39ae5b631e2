"""Warn of a setting that was varied, but that the training function never read."""

from collections import defaultdict

from benchsuite.analysis.groups import varying
from benchsuite.analysis.run import Run


def note_unread(runs: list[Run]) -> list[Run]:
    """A run records all that it left unread. Only beside its siblings does it show which of those vary."""
    families = defaultdict(list)
    for run in runs:
        if run.details.get("unread_settings"):
            families[run.env, run.alg].append(run)
    if not families:
        return runs
    settings = defaultdict(list)
    for run in {run.key: run for run in runs}.values():
        settings[run.env, run.alg].append(run.settings)
    for family, members in families.items():
        varied = set(varying(settings[family]))
        for run in members:
            notes = [
                f"{run.alg} never read the setting {key}, so no difference in score comes from its value."
                for key in run.details["unread_settings"]
                if key in varied
            ]
            if notes:
                run.details["notes"] = list(dict.fromkeys([*run.details.get("notes", ()), *notes]))
    return runs
