"""Whole files are written beside their place and renamed, so a reader never sees half of one."""

import json
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any


def write_whole(path: Path, content: bytes, durable: bool = True, replace: bool = True) -> None:
    """`durable` waits for the disk. Without `replace`, an existing file stays."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        with open(draft, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if replace or not path.exists():
            os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any, durable: bool = True, replace: bool = True) -> None:
    write_whole(path, (json.dumps(value, indent=1) + "\n").encode(), durable, replace)


def append_line(path: Path, value: dict[str, Any]) -> None:
    """The break comes first, so that a line that a kill cut short can't spoil the next."""
    with open(path, "ab") as file:
        file.write(b"\n" + json.dumps(value).encode())


def read_lines(path: Path) -> list[dict[str, Any]]:
    """The whole lines that `append_line` wrote."""
    lines = []
    with suppress(FileNotFoundError, NotADirectoryError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):
                lines.append(json.loads(line))
    return lines


def read_json(path: str | Path) -> dict[str, Any] | None:
    """The file's object, or None if it is missing or damaged."""
    try:
        with open(path, "rb") as file:
            value = json.load(file)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return value if isinstance(value, dict) else None
