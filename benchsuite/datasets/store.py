"""A dataset is converted once, into a file in the user's cache. Runs map that file, and so share its memory.

The file holds the arrays, then a table of contents as JSON, and then the length of that.
"""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from benchsuite.datasets.converting import Converter
from benchsuite.datasets.origins import Origin
from benchsuite.datasets.recording import Array
from benchsuite.datasets.source import DatasetSource
from benchsuite.envs.spaces import ActionLayout, ObservationLayout, describe_space
from benchsuite.errors import BadInput
from benchsuite.machine_code.store import cache_folders, locked

REVISION = 2  # raise it when a conversion would come out differently
ALIGNMENT = 64  # bytes
KEPT_SECONDS = 30 * 24 * 3600  # after its last use


@dataclass(frozen=True, eq=False)
class Dataset:
    frames: Array
    """Flat observations. An episode has one more than it has steps."""
    rows: Array
    """For each step, the frame that it starts from. It leads to the next one."""
    actions: Array
    rewards: Array
    terminated: Array
    ended: Array
    mean: Array
    """Of the columns of the observations that can be normalised."""
    variance: Array
    origins: dict[int, Origin]
    """By the first step of each part."""

    def __len__(self) -> int:
        return len(self.rows)

    def sampled_episodes(self, steps: int) -> Iterator[slice]:
        """Evenly spread ones, which have about this many steps in all."""
        stops = self.ended.nonzero()[0] + 1
        starts = np.append(0, stops[:-1])
        stride = max(1, len(self) // steps)
        for start, stop in zip(starts[::stride], stops[::stride]):
            yield slice(start, min(stop, start + steps))


def open_dataset(source: DatasetSource, layout: ObservationLayout, actions: ActionLayout) -> Dataset:
    spaces = [describe_space(layout.space), layout.mask_size, describe_space(actions.space)]
    subject = json.dumps([REVISION, source.digest, spaces], default=np.ndarray.tolist)
    name = f"dataset-{hashlib.sha256(subject.encode()).hexdigest()[:32]}"
    problem = "there is no private folder"
    for folder in cache_folders():
        path = folder / name
        try:
            if found := _mapped(path):
                return found
            with locked(path):
                return _mapped(path) or _converted(path, source, layout, actions)
        except OSError as error:
            problem = f"{folder}: {error.strerror}"
    raise BadInput(f"The dataset can't be put in the cache ({problem}). Set XDG_CACHE_HOME to a folder with room.")


def _mapped(path: Path) -> Dataset | None:
    """None, unless the file is there and whole."""
    try:
        content = np.memmap(path, np.uint8, "c").view(np.ndarray)  # private, since torch wants to be able to write
        length = int.from_bytes(content[-8:].tobytes(), "little")
        if not 0 < length < 2**24:
            return None
        table = json.loads(content[-8 - length : -8].tobytes())
        arrays = {name: np.ndarray(shape, kind, content, start) for name, (shape, kind, start) in table["at"].items()}
    except (FileNotFoundError, ValueError, TypeError):
        return None
    with suppress(OSError):
        os.utime(path)
    return Dataset(**arrays, origins={part["first"]: Origin(**part["origin"]) for part in table["parts"]})


def _converted(path: Path, source: DatasetSource, layout: ObservationLayout, actions: ActionLayout) -> Dataset:
    _drop_unused(path.parent)
    source.check_unchanged()
    draft = path.with_name(f"dataset_{uuid.uuid4().hex}_{path.name}")
    try:
        with open(draft, "wb") as file:
            _write(file, source, layout, actions)
            file.flush()
            os.fsync(file.fileno())
        source.check_unchanged()
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    dataset = _mapped(path)
    assert dataset is not None
    return dataset


def _write(file: BinaryIO, source: DatasetSource, layout: ObservationLayout, actions: ActionLayout) -> None:
    converter = Converter(layout, actions, lambda frames: file.write(frames.tobytes()))
    for path in source.paths:
        converter.add(path)
    places: dict[str, Any] = {"frames": [[converter.frames, layout.size], layout.dtype.name, 0]}
    for name, array in converter.arrays().items():
        file.write(bytes(-file.tell() % ALIGNMENT))
        places[name] = [array.shape, array.dtype.name, file.tell()]
        file.write(np.ascontiguousarray(array).data)
    table = json.dumps({"at": places, "parts": converter.parts}).encode()
    file.write(table + len(table).to_bytes(8, "little"))


def _drop_unused(folder: Path) -> None:
    for path in folder.glob("dataset*"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - KEPT_SECONDS:
                path.unlink()
