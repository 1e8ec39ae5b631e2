"""What the setting `dataset` names, and the digest of its content."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchsuite.datasets import minari_folders
from benchsuite.errors import BadInput
from benchsuite.runs.digests import digest

MINARI_ID = re.compile(r"[\w-]+(/[\w-]+)*-v\d+")


@dataclass(frozen=True)
class DatasetSource:
    paths: tuple[Path, ...]
    """Files of trajectories and Minari folders, whose steps are joined."""
    digest: str

    @classmethod
    def at(cls, paths: tuple[Path, ...]) -> "DatasetSource":
        return cls(paths, digest([_content_digests(path) for path in paths]))

    @property
    def setting(self) -> str | tuple[str, ...]:
        texts = tuple(map(str, self.paths))
        return texts[0] if len(texts) == 1 else texts

    def check_unchanged(self) -> None:
        if not all(path.exists() for path in self.paths) or self.at(self.paths) != self:
            raise BadInput(f"The dataset {name_of(self.setting)} has changed or gone since compile(). Compile again.")


def locate(given: Any) -> tuple[Path, ...]:
    entries = given if isinstance(given, list | tuple) else [given]
    if not entries or not all(isinstance(entry, str | os.PathLike) and entry for entry in entries):
        raise BadInput(f"dataset must be a path, the id of a local Minari dataset, or a list of those, not {given!r}.")
    return tuple(map(_locate_one, entries))


def name_of(setting: Any) -> str:
    """For labels."""
    return "+".join(map(os.path.basename, setting if isinstance(setting, list | tuple) else [setting]))


def _locate_one(entry: str | os.PathLike[str]) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(entry)))
    if path.is_file():
        return path
    if not path.exists() and isinstance(entry, str) and MINARI_ID.fullmatch(entry):
        return minari_folders.find(entry)
    if not path.exists():
        raise BadInput(f"The dataset {path} does not exist.")
    if not minari_folders.is_dataset(path):
        raise BadInput(f"The dataset {path} is a folder, but has no data/metadata.json as Minari's do. Name its files.")
    return path


def _content_digests(path: Path) -> list[str]:
    found = []
    for file in [path] if path.is_file() else minari_folders.files_of(path):
        try:
            with open(file, "rb") as content:
                found.append(hashlib.file_digest(content, "sha256").hexdigest())
        except OSError as error:
            raise BadInput(f"The dataset {file} can't be read: {error.strerror}.") from None
    return found
