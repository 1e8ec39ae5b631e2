"""What is known of variants beyond their runs' own files. These lie beside the variants' folders, and only grow."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchsuite.runs.files import append_line, read_lines

FITS = ".fits.jsonl"
ALIASES = ".aliases.jsonl"
RENEWALS = ".renewals.jsonl"
SUITES = ".suites.jsonl"


def log_fit(parent: Path, origin: dict[str, Any], hashes: Iterable[str]) -> None:
    """Who asked for which variants. It tells old code from current code."""
    append_line(parent / FITS, origin | {"time": time.time(), "variants": sorted(hashes)})


def read_fits(parent: str | Path) -> list[dict[str, Any]]:
    """Oldest first."""
    return read_lines(Path(parent, FITS))


def log_alias(parent: Path, variant_hash: str, folder: Path) -> None:
    """A variant whose folder is named by another hash."""
    parent.mkdir(parents=True, exist_ok=True)
    append_line(parent / ALIASES, {"hash": variant_hash, "folder": os.path.relpath(folder, parent)})


def read_aliases(parent: Path) -> dict[str, Path]:
    aliases = {}
    for line in read_lines(parent / ALIASES):
        folder = Path(os.path.normpath(parent / line["folder"]))
        if folder.is_relative_to(parent.parents[1]) and folder.is_dir():
            aliases[line["hash"]] = folder
    return aliases


def log_renewal(parent: Path, folder_hash: str, changes: dict[str, Any]) -> None:
    """What the configs in a folder, which have no `code`, would say if they were written now."""
    append_line(parent / RENEWALS, {"hash": folder_hash, "changes": changes})


def read_renewals(parent: str | Path) -> dict[str, dict[str, Any]]:
    return {line["hash"]: line["changes"] for line in read_lines(Path(parent, RENEWALS))}


def log_suite(parent: Path, folder_hash: str, suite: dict[str, Any]) -> None:
    """The suite for which a variant was last asked. Its runs may be older than that, so their configs can't say."""
    append_line(parent / SUITES, {"hash": folder_hash, "suite": suite})


def read_suites(parent: str | Path) -> dict[str, dict[str, Any]]:
    """By variant, the last. One that states no scores leaves those of another suite in force."""
    suites: dict[str, dict[str, Any]] = {}
    for line in read_lines(Path(parent, SUITES)):
        suite, earlier = line["suite"], suites.get(line["hash"])
        if suite["scores"] or not earlier or earlier["name"] == suite["name"]:
            suites[line["hash"]] = suite
    return suites
