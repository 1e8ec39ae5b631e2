"""Keep passwords and keys out of what is shown and written. What is compared is never hidden."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from benchsuite.runs.digests import digest

HIDDEN = re.compile(r"\(hidden[^)]*\)")
SECRET_NAME = re.compile(
    r"password|passwd|passphrase|secret|credential|authorization|(api|access|private|licen[cs]e|auth)[_-]?key"
    r"|token$|(^|[_.-])(auth|pass|cookies?)$|[_.-]pwd$|(?-i:^pwd$)",
    re.IGNORECASE,
)
SECRET_NUMBER_NAME = re.compile(r"(password|passwd|(api|access)[_-]?key)$", re.IGNORECASE)
KEY_NAME = re.compile(r"[_.-]key$", re.IGNORECASE)  # as in obs_key too, so the value must look like a key
KEY_VALUE = re.compile(r"(?=.*\d\D+\d)[\w+/=.-]{20,}")
URL_LOGIN = re.compile(r"(?<=://)(?P<secret>[^/\s]+)(?=@)")
ASSIGNMENT = re.compile(r"""(?<![\w.-])(?P<name>[\w.-]+)=(?=(?P<secret>[^\s&;,'"(=][^\s&;,'"]*))""")
JSON_MEMBER = re.compile(r'"(?P<name>[\w.-]+)"\s*:\s*"(?P<secret>[^"]+)"')
URL_KEY = re.compile(r"[?&;](key|sig|[\w-]*signature|pwd)=(?P<secret>[^\s&;'\"(]+)", re.IGNORECASE)
BEARER = re.compile(r"(?<=\bBearer )(?P<secret>[\w.~+/=-]+)")
SHORTEST = 4  # shorter secrets can't be told from the other words of a text
WORD = 7  # and ones shorter than this not from parts of words


def hidden(secret: object) -> str:
    """What stands for a secret. Different secrets look different, so that their runs are not taken for the same."""
    return f"(hidden {digest(secret)[:8]})"


def redacted(value: Any, name: str = "") -> Any:
    """Plain data as it may be shown. `name` is what the value is called."""
    return _redact(value, name, set())


def secrets_in(value: Any, name: str = "") -> set[str]:
    """The texts that `redacted` hides."""
    found: set[str] = set()
    _redact(value, name, found)
    return found


@lru_cache(maxsize=4096)
def _is_secret(name: str) -> bool:
    return SECRET_NAME.search(name) is not None


def _redact(value: Any, name: str, found: set[str]) -> Any:
    is_secret = _is_secret(name)
    if isinstance(value, dict):
        return {key: _redact(item, name if is_secret else str(key), found) for key, item in value.items()}
    if isinstance(value, list | tuple):
        # In ("api_key", "...") and ["--token", "..."] an item is named by the one before it.
        names = [name if is_secret else _as_name(before, len(value) == 2) for before in (None, *value)]
        return [_redact(item, item_name, found) for item, item_name in zip(value, names)]
    if isinstance(value, str) and HIDDEN.fullmatch(value):
        return value
    if isinstance(value, str) and KEY_NAME.search(name) and KEY_VALUE.fullmatch(value):
        is_secret = True
    if is_secret and value and (isinstance(value, str) or (type(value) is int and SECRET_NUMBER_NAME.search(name))):
        found.add(str(value))
        found.update(_parts(str(value)))
        return hidden(value)
    if isinstance(value, str) and re.search('[=@ "]', value):
        found.update(_parts(value))
        for start, end in reversed(_spans(value)):
            value = value[:start] + hidden(value[start:end]) + value[end:]
    return value


def _as_name(item: Any, is_pair: bool) -> str:
    return item if isinstance(item, str) and re.fullmatch(r"[\w.-]+" if is_pair else r"-[\w.-]+", item) else ""


def _spans(text: str) -> list[tuple[int, int]]:
    """Where a text holds secrets, in order and without overlaps."""
    matches = [*URL_LOGIN.finditer(text), *URL_KEY.finditer(text), *BEARER.finditer(text)]
    matches += [
        match for match in (*ASSIGNMENT.finditer(text), *JSON_MEMBER.finditer(text)) if _is_secret(match["name"])
    ]
    spans: list[tuple[int, int]] = []
    for start, end in sorted(match.span("secret") for match in matches if not HIDDEN.match(match["secret"])):
        if spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def _parts(text: str) -> Iterator[str]:
    for start, end in _spans(text):
        yield text[start:end]
        yield text[start:end].split(":", 1)[-1]  # a login's password


def environment_secrets() -> set[str]:
    """Without short values, which are switches such as USE_AUTH=true."""
    return {secret for secret in secrets_in(dict(os.environ)) if len(secret) >= WORD}


def scrub(text: str, secrets: Collection[str]) -> str:
    """Hide known secrets in a free text, such as an error, also where they are escaped."""
    spellings = {
        spelling: secret
        for secret in secrets
        if len(secret) >= SHORTEST
        for spelling in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret, safe=""))
        if spelling in text
    }
    if not spellings:
        return text
    longest_first = sorted(spellings, key=len, reverse=True)
    patterns = [re.escape(item) if len(item) >= WORD else rf"(?<!\w){re.escape(item)}(?!\w)" for item in longest_first]
    pattern = "|".join([HIDDEN.pattern, *patterns])
    return re.sub(pattern, lambda match: hidden(spellings[match[0]]) if match[0] in spellings else match[0], text)


def conceal(state: Any, secrets: Collection[str]) -> Any:
    """Saved state without its secrets. `reveal` puts them back."""
    return _replace(state, {secret: hidden(secret) for secret in secrets if len(secret) >= SHORTEST})


def reveal(state: Any, secrets: Collection[str]) -> Any:
    return _replace(state, {hidden(secret): secret for secret in secrets})


def _replace(state: Any, replacements: dict[str, str]) -> Any:
    pattern = re.compile("|".join(map(re.escape, sorted(replacements, key=len, reverse=True))))

    def replaced(value: Any) -> Any:
        if type(value) is str:
            return pattern.sub(lambda match: replacements[match[0]], value)
        if type(value) in (list, tuple):
            return type(value)(map(replaced, value))
        if type(value) is dict:
            return {key: replaced(item) for key, item in value.items()}
        return value

    return replaced(state) if replacements else state


def scrub_file(path: Path, secrets: Collection[str]) -> None:
    """In place, since processes may still append to it."""
    if not secrets:
        return
    with suppress(OSError), open(path, "r+", encoding="utf-8", errors="surrogateescape", newline="") as file:
        text = file.read()
        clean = scrub(text, secrets)
        if clean != text:
            file.seek(0)
            file.write(clean)
            file.truncate()
