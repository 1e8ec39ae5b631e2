"""YAML and JSON files that users write, and their sections."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from benchsuite.errors import BadInput, suggest
from benchsuite.experiment.text import parse_yaml
from benchsuite.experiment.trees import Tree, dotted

LARGEST_FILE = 1_000_000
MOST_VALUES = 500_000
SYNONYMS = {
    "alg": "algorithms",
    "algs": "algorithms",
    "algorithm": "algorithms",
    "env": "envs",
    "import": "imports",
    "param_grid": "grid",
}


def load_document(path: Path) -> Any:
    if not path.is_file():
        raise BadInput(f"{path} does not exist.")
    if path.stat().st_size > LARGEST_FILE:
        raise BadInput(f"{path} is larger than the limit of 1 MB. Build so large an experiment in Python.")
    content = path.read_bytes()
    try:
        if path.suffix.lower() == ".json":
            return json.loads(content, object_pairs_hook=_without_repeats)
        if b"*" in content:
            _refuse_alias_bomb(content)
        return parse_yaml(content)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise BadInput(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: {getattr(error, 'problem', None) or error}"
        ) from None


def _refuse_alias_bomb(content: bytes) -> None:
    """Values are counted before aliases are expanded."""
    pending = [YAML(typ="safe", pure=True).compose(content)]
    for _ in range(MOST_VALUES):
        node = pending.pop()
        if isinstance(node, tuple):  # a mapping's key and value
            pending += node
        elif isinstance(getattr(node, "value", None), list):
            pending += node.value
        if not pending:
            return
    raise ValueError(f"its aliases expand to more than {MOST_VALUES:,} values")


def _without_repeats(pairs: list[tuple[str, Any]]) -> Tree:
    unique: Tree = {}
    for key, value in pairs:
        if key in unique:
            raise ValueError(f'found duplicate key "{key}"')
        unique[key] = value
    return unique


def checked_section(value: Any, where: str, known: Sequence[str] | None = None) -> Tree:
    """A mapping, with its keys checked. An empty one may be left blank."""
    if not isinstance(value, Mapping | None):
        raise BadInput(f"{where} must be a mapping of keys to values, not {value!r}.")
    pairs = [(str(key).strip(), item) for key, item in (value or {}).items()]
    if known:
        pairs = [(SYNONYMS.get(key.lower(), key.lower()), item) for key, item in pairs]
        if unknown := [key for key, _ in pairs if key not in known]:
            raise BadInput(
                f"{where}: unknown key {unknown[0]!r}. "
                f"{suggest(unknown[0], known)}{' Settings go under `settings`.' * ('settings' in known)}"
            )
    try:
        _without_repeats(
            [(name, None) for key, item in pairs for name in (dotted({key: item}) if not known else [key])]
        )
        return _without_repeats(pairs)
    except ValueError as error:
        raise BadInput(f"{where}: {error}") from None
