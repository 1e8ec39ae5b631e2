"""Files that compiled code may open, unseen by Python: those that the user's code, settings and files name."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from benchsuite.envs.installed import is_users_file

MODEL_SUFFIXES = (".xml", ".mjcf", ".mjb", ".urdf", ".sdf", ".obj", ".mtl")  # they name further files
TEXT_SUFFIXES = (*MODEL_SUFFIXES, ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".txt")
SOURCE_SUFFIXES = (".py", ".pyc", ".ipynb")
REPORT_SUFFIXES = (".log", ".out", ".err", ".html", ".md", ".tex", ".pdf", ".svg")  # for people, not for simulators
LONGEST_TEXT = 4_000_000  # bytes of a file in which to look for names
LONGEST_PATH = 1024


def is_model(path: str) -> bool:
    return path.lower().endswith(MODEL_SUFFIXES)


def texts_in(path: str) -> set[str]:
    """What may be a name in a model or a configuration file."""
    with suppress(OSError):
        if path.lower().endswith(TEXT_SUFFIXES) and os.path.getsize(path) <= LONGEST_TEXT:
            content = Path(path).read_text(errors="replace")
            quoted = re.findall(r'"([^"\n]*)"', content)
            return {text for text in (*quoted, *re.findall(r"[\w./~+-]+", content)) if re.search("[A-Za-z]", text)}
    return set()


def mentioned_files(texts: Iterable[str], folders: Iterable[str]) -> set[str]:
    """The files that `texts` name, counting from `folders`, with those that the models among them name."""
    found: set[str] = set()
    open_questions = [(set(texts), set(folders))]
    while open_questions:
        names, starts = open_questions.pop()
        for path in set(_resolve(names, starts)) - found:
            found.add(path)
            if is_model(path):
                # An included file's paths may count from the model that includes it, and from its meshdir.
                folder_names = {name for name in names if not os.path.splitext(name)[1]}
                open_questions.append((texts_in(path) | folder_names, starts | {os.path.dirname(path)}))
    return found


def _resolve(texts: set[str], starts: set[str]) -> Iterator[str]:
    names = {os.path.expanduser(text) for text in texts if len(text) < LONGEST_PATH and text.isprintable()}
    names = {name.removeprefix("package://").removeprefix("file://") for name in names if name.strip("/.")}
    folder_names = names | {os.path.dirname(name) for name in names if not os.path.splitext(name)[1]} - {"", "/"}
    named_folders: set[str] = set()
    for _ in range(2):  # as in Path("assets") / "robots"
        named_folders |= {path for _, path in _existing(folder_names, starts | named_folders) if os.path.isdir(path)}
    hits = [(name, path) for name, path in _existing(names, starts | named_folders) if os.path.isfile(path)]
    files = [path for _, path in hits]
    # The end of a model's name, as in f"{robot}.xml", stands for all models that end so.
    endings = {re.split(r"[*}/]|%\w", name)[-1] for name in names - {name for name, _ in hits} if is_model(name)}
    if endings:
        files += [path for path in _nearby(starts, named_folders) if path.endswith(tuple(endings))]
        files = list(filter(os.path.isfile, files))
    for path in files:
        # An empty file is a marker, such as one that says that a job is done.
        if not path.endswith(SOURCE_SUFFIXES + REPORT_SUFFIXES) and is_users_file(path) and os.path.getsize(path):
            yield path


def _existing(names: set[str], folders: set[str]) -> Iterator[tuple[str, str]]:
    """Names with their paths. One listing for each folder, since there may be many more texts than files."""
    for name in names:
        if os.path.isabs(name) and os.path.exists(name):
            yield name, os.path.normpath(name)
    for folder in folders:
        entries = {os.curdir, os.pardir, *_listing(folder)}
        for name in names:
            relative = name.lstrip("/")  # as in f"{HERE}/robot.xml"
            if relative.partition("/")[0] in entries and os.path.exists(os.path.join(folder, relative)):
                yield name, os.path.normpath(os.path.join(folder, relative))


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _nearby(starts: set[str], named_folders: set[str]) -> Iterator[str]:
    """The files in all these folders, and one level further down in those that are named."""
    below = {os.path.join(folder, name) for folder in named_folders - starts for name in _listing(folder)}
    for folder in starts | named_folders | below:
        yield from (os.path.join(folder, name) for name in _listing(folder))
