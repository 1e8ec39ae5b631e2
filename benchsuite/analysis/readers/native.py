"""benchsuite's own run folders."""

import math
import os

from benchsuite.analysis.run import Run
from benchsuite.experiment.trees import dotted
from benchsuite.runs.directory import RunDirectory, check_format


def read(folder: str) -> Run | None:
    directory = RunDirectory(folder)
    config = directory.config()
    if not config or "format" not in config or "hash" not in config:
        return None
    check_format(config, folder)
    details = config | directory.status()
    named = {key: details.pop(key) for key in ("env", "alg", "seed", "status", "name")}
    score, settings = details.pop("score", None), dotted(details.pop("settings"))
    parent = os.path.basename(os.path.dirname(folder))
    variant = parent if parent.endswith(config["hash"]) else config["hash"]  # the folder may have been moved
    return Run(
        variant=variant,
        score=math.nan if score is None else score,
        path=folder,
        settings=settings,
        details=details,
        **named,
    )
