"""benchsuite's own run folders. Their two JSON files are nearly all that loading a large sweep costs."""

import json
import math
import os
from functools import cache
from typing import Any

from pydantic_core import from_json

from benchsuite.analysis.run import Run
from benchsuite.experiment.later_settings import completed
from benchsuite.experiment.trees import dotted
from benchsuite.runs.directory import RunDirectory, check_format
from benchsuite.runs.ledgers import read_suites

CHUNK = 32_768  # bytes
SETTINGS_START = b'\n "settings": {\n'  # as `write_json` indents them
SETTINGS_END = b"\n }"


class Reader:
    """Settings are most of a config, and the same for all seeds. So they are parsed once, and the seeds share them."""

    def __init__(self) -> None:
        self._settings: dict[bytes, dict[str, Any]] = {}
        self._suites = cache(read_suites)

    def read(self, folder: str) -> Run | None:
        details = self._config(folder)
        if not details:
            return None
        status = _parse(_content(f"{folder}/status.json"))
        if status.get("status") != "done":  # only its claim shows whether a run is alive
            status = RunDirectory(folder).status()
        details.update(status)
        score = details.pop("score", None)
        above, _, parent = folder.rpartition("/")[0].rpartition("/")
        if suite := self._suites(above).get(details["hash"]):
            details["suite"] = suite
        return Run(
            env=details.pop("env"),
            alg=details.pop("alg"),
            variant=parent if parent.endswith(details["hash"]) else details["hash"],  # the folder may have been moved
            seed=details.pop("seed"),
            status=details.pop("status"),
            score=math.nan if score is None else score,
            path=folder,
            name=details.pop("name"),
            settings=details.pop("settings"),
            details=details,
        )

    def _config(self, folder: str) -> dict[str, Any] | None:
        """With its settings by dotted key."""
        content = _content(f"{folder}/config.json")
        before, _, rest = content.partition(SETTINGS_START)
        settings, _, after = rest.partition(SETTINGS_END)
        known = self._settings.get(settings)
        config = _parse(before + SETTINGS_START + SETTINGS_END + after if known else content)
        if "format" not in config or "hash" not in config:
            return None
        check_format(config, folder)
        config["settings"] = known or completed(dotted(config["settings"]), config["alg"])
        if settings:
            self._settings[settings] = config["settings"]
        return config


def _content(path: str) -> bytes:
    """Nothing, if the file is missing. This takes half the time of `open`."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return b""
    try:
        chunks = [os.read(descriptor, CHUNK)]
        while len(chunks[-1]) == CHUNK:
            chunks.append(os.read(descriptor, CHUNK))
        return b"".join(chunks)
    finally:
        os.close(descriptor)


def _parse(content: bytes) -> dict[str, Any]:
    """Empty, if the content is damaged."""
    if not content:
        return {}
    for parse in (from_json, json.loads):  # the first is over twice as fast, but refuses escapes of undecodable names
        try:
            value = parse(content)
        except ValueError:
            continue
        return value if isinstance(value, dict) else {}
    return {}
