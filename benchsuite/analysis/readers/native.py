"""benchsuite's own run folders."""

import math
import os
from typing import Any

from benchsuite.analysis.run import Run
from benchsuite.experiment.trees import dotted
from benchsuite.runs.directory import RunDirectory, check_format
from benchsuite.runs.files import read_json


class Reader:
    """The seeds of a variant share one dict of settings, which spares a large sweep most of its time and memory."""

    def __init__(self) -> None:
        self._settings: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}

    def read(self, folder: str) -> Run | None:
        try:
            details = read_json(f"{folder}/config.json")
        except (PermissionError, IsADirectoryError):
            return None
        if not details or "format" not in details or "hash" not in details:
            return None
        check_format(details, folder)
        status = read_json(f"{folder}/status.json")
        if not status or status.get("status") != "done":
            status = RunDirectory(folder).status()
        details.update(status)
        score = details.pop("score", None)
        parent = os.path.basename(os.path.dirname(folder))
        return Run(
            env=details.pop("env"),
            alg=details.pop("alg"),
            variant=parent if parent.endswith(details["hash"]) else details["hash"],  # the folder may have been moved
            seed=details.pop("seed"),
            status=details.pop("status"),
            score=math.nan if score is None else score,
            path=folder,
            name=details.pop("name"),
            settings=self._dotted(details["hash"], details.pop("settings")),
            details=details,
        )

    def _dotted(self, variant: str, settings: dict[str, Any]) -> dict[str, Any]:
        if variant not in self._settings or self._settings[variant][0] != settings:
            self._settings[variant] = settings, dotted(settings)
        return self._settings[variant][1]
