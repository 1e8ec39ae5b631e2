"""A variant is an algorithm, an env and settings. With a seed it is a run."""

import json
import re
import uuid
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path, PurePath
from typing import Any

from benchsuite.envs.naming import callable_name
from benchsuite.envs.source import EnvSource, import_registry
from benchsuite.errors import BadInput
from benchsuite.experiment.algorithms import AlgorithmSource
from benchsuite.experiment.callbacks import Callback
from benchsuite.experiment.defaults import class_defaults
from benchsuite.experiment.fingerprint import Fingerprint, digest
from benchsuite.experiment.settings import RunSettings
from benchsuite.experiment.trees import Tree, dotted, merge, short
from benchsuite.runs.directory import FORMAT, folder_name

SECRET = re.compile(r"password|passwd|secret|credential|(api|access|private)_?key|token$", re.IGNORECASE)
MISSING = object()
PROCESS = uuid.uuid4()


@dataclass(eq=False)
class Code:
    """The code behind a variant, shared by all variants of one algorithm and env."""

    algorithm: AlgorithmSource
    env: EnvSource
    files: tuple[Path, ...] = ()  # depends_on
    callbacks: tuple[Callback, ...] = ()
    registry: dict[str, bytes] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.digest, self.parts = self._fingerprint()
        self.process = PROCESS
        self.env_digest = Fingerprint(self.env.maker).value

    def _fingerprint(self) -> tuple[str, dict[str, str]]:
        algorithm = self.algorithm
        callbacks = [callback for callback in self.callbacks if callback.affects_results]
        fingerprint = Fingerprint(
            [self.env.maker, None if isinstance(algorithm.target, str) else algorithm.target, *callbacks]
        )
        files = {str(path): file_digest(path) for path in self.files}
        return digest([fingerprint.value, algorithm.revision, sorted(files.values())]), fingerprint.parts | files

    def enter(self) -> None:
        """In a worker: register the user's env ids, and make sure that this is the code that was compiled."""
        if self.process == PROCESS:  # in-process, these are the very objects, whose runs may have moved their state on
            return
        import_registry(self.registry)
        now, parts = self._fingerprint()
        if now != self.digest:
            changed = [name for name in parts if parts[name] != self.parts.get(name)]
            raise BadInput(
                "The code that the worker sees is not the code that was compiled: "
                f"{changed[0] if changed else 'something'} differs. "
                "If you edited it, compile again (in a notebook, reload its module first). "
                "Workers import modules afresh, "
                "so pass values that your script sets or computes through env_kwargs or settings."
            )


def file_digest(path: Path) -> str:
    if not path.exists():
        raise BadInput(f"{path} does not exist.")
    if path.is_dir():
        inside = sorted(item for item in path.rglob("*") if item.is_file() and "__pycache__" not in item.parts)
        return digest([(str(item.relative_to(path)), file_digest(item)) for item in inside])
    return digest(path.read_bytes())


def plain(value: Any, key: str = "", redact: bool = False) -> Any:
    """A setting as JSON. An object becomes its name and the digest of its code and state."""
    if isinstance(value, PurePath):
        value = str(value)
    if isinstance(value, str) and redact:
        return "(hidden)" if SECRET.search(key) else re.sub(r"(?<=://)[^/@\s]+(?=@)", "(hidden)", value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [plain(item, key, redact) for item in value]
    if isinstance(value, dict):
        return {str(name): plain(item, str(name), redact) for name, item in value.items()}
    return f"{callable_name(value)}#{Fingerprint(value).value[:8]}"


@dataclass(eq=False)
class Variant:
    code: Code
    settings: RunSettings
    name: str | None = None
    label_keys: tuple[str, ...] = ()  # what the user chose, most telling first
    start_digest: str | None = None  # of the weights that `init_from` names
    confirms: bool = False  # it reruns a winner on fresh seeds
    fixes: tuple[str, ...] = ()
    """Fixes that change this variant's results and not all of its algorithm's. Runs from before them are not reused."""

    @cached_property
    def values(self) -> Tree:
        return dict(_as_tree(self.settings))

    @cached_property
    def recorded(self) -> Tree:
        """The settings as files show them."""
        return dict(plain(self.values, redact=True))

    @cached_property
    def settings_hash(self) -> str:
        defaults = _plain_defaults(type(self.settings))
        chosen = {
            key: value for key, value in dotted(plain(self.values)).items() if value != defaults.get(key, MISSING)
        }
        chosen = {key: value for key, value in chosen.items() if key not in self.settings.LOGGING}
        chosen |= {"init_from": self.start_digest} if self.start_digest else {}
        return digest(json.dumps(chosen, sort_keys=True).encode())

    @cached_property
    def hash(self) -> str:
        code = self.code
        return digest([code.algorithm.name, code.env.name, code.digest, self.settings_hash, *self.fixes])[:12]

    def take_fixes(self, fixes: tuple[str, ...]) -> None:
        """They are known only once the env has been made."""
        self.fixes = fixes
        vars(self).pop("hash", None)

    @cached_property
    def label(self) -> str:
        values = dotted(self.recorded)
        pairs = [
            f"{key}={short(values[key])}"
            for key in self.label_keys
            if key in values and key not in self.settings.LOGGING
        ]
        return folder_name(",".join([self.name, *pairs] if self.name else pairs) or "default")

    @property
    def eval_env_kwargs(self) -> Tree:
        return merge(self.settings.env_kwargs, self.settings.eval_env_kwargs)

    def parent_folder(self, log_dir: Path) -> Path:
        return log_dir / folder_name(self.code.env.name) / folder_name(self.code.algorithm.name)

    def config(self, seed: int, ranks: int) -> Tree:
        algorithm, env = self.code.algorithm, self.code.env
        return {
            "format": FORMAT,
            "env": env.name,
            "alg": algorithm.name,
            "name": self.name,
            "hash": self.hash,
            "settings_hash": self.settings_hash,
            "code": self.code.digest,
            "env_code": self.code.env_digest,
            "confirms": self.confirms,
            "revision": algorithm.revision,
            "seed": seed,
            "ranks": ranks,
            "settings": self.recorded,
        }


def _as_tree(value: Any) -> Any:
    # Not `model_dump`, which would take users' dataclasses apart and lose their code.
    return {name: _as_tree(item) for name, item in value} if hasattr(type(value), "model_fields") else value


@cache
def _plain_defaults(kind: type) -> Tree:
    return dotted(plain(class_defaults(kind)))
