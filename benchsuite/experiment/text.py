"""Values as people type them, in YAML 1.2, where `3e-4` is a number."""

from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from benchsuite.errors import BadInput


def parse_yaml(text: str | bytes) -> Any:
    return YAML(typ="safe", pure=True).load(text)


def parse_assignment(text: str, as_list: bool = False) -> tuple[str, Any]:
    """`key=value`, or with `as_list`, `key=a,b`."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key or not (value or as_list):
        raise BadInput(f"Write {text!r} as {'key=a,b' if as_list else 'key=value'}, such as actor.lr=3e-4.")
    try:
        return key, _python_none(parse_yaml(f"[{value}]" if as_list else value))
    except YAMLError:
        raise BadInput(
            f"The value in {text!r} can't be read. Write a list as [64, 64], and put quotes around odd text."
        ) from None


def _python_none(value: Any) -> Any:
    return [_python_none(item) for item in value] if isinstance(value, list) else None if value == "None" else value
