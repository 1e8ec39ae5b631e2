"""Whole files are written beside their place and renamed, so a reader never sees half of one."""

import json
import os
import uuid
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


def read_json(path: str | Path) -> dict[str, Any] | None:
    """The file's object, or None if it is missing or damaged."""
    try:
        with open(path, "rb") as file:
            value = json.load(file)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return value if isinstance(value, dict) else None
