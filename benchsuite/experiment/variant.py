"""A variant is an algorithm, an env and settings. With a seed it is a run."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel

from benchsuite.datasets.source import DatasetSource, name_of
from benchsuite.envs.installed import ORIGINAL_ROOTS, package_versions, portable, project_root, script_path
from benchsuite.envs.naming import callable_name
from benchsuite.envs.source import EnvSource, import_registry
from benchsuite.envs.wrapping import CODE_DIGEST, Wrapper, describe_wrappers
from benchsuite.errors import BadInput
from benchsuite.experiment.algorithms import AlgorithmSource
from benchsuite.experiment.callbacks import Callback
from benchsuite.experiment.defaults import class_defaults
from benchsuite.experiment.fingerprint import SCRIPTS, Fingerprint
from benchsuite.experiment.inputs import Present
from benchsuite.experiment.lost_types import lost_types
from benchsuite.experiment.origin import PROCESS, origin_of
from benchsuite.experiment.parents import Parents
from benchsuite.experiment.script import ScriptGlobals, plugins_of, restore_globals
from benchsuite.experiment.settings import RunSettings
from benchsuite.experiment.trees import Tree, dotted, merge, short
from benchsuite.runs.digests import digest
from benchsuite.runs.directory import FORMAT, folder_name
from benchsuite.runs.secrets import environment_secrets, redacted, secrets_in
from benchsuite.seeding import derive_seed

MISSING = object()
SCALARS = (type(None), bool, int, float, str)
ENGINES = {
    "gymnasium.envs.mujoco": "mujoco",
    "gymnasium.envs.box2d": "Box2D",
    "pybullet_envs": "pybullet",
    "benchsuite.envs.bullet": "pybullet",
    "mpe2.": "mpe2",
    "pettingzoo.": "pettingzoo",
}
"""The physics behind entry points that start so."""
EVALUATION = ("eval_episodes", "eval_env_kwargs", "eval_sample", "eval_epsilon", "eval_step_limit")
ENDING = ("total_steps", *EVALUATION)
"""The settings that say where a run ends and how it is then scored."""


@dataclass(eq=False)
class Code:
    """The code behind a variant, shared by all variants of one algorithm and env."""

    algorithm: AlgorithmSource
    env: EnvSource
    files: tuple[Path, ...] = ()  # depends_on
    callbacks: tuple[Callback, ...] = ()
    registry: dict[str, bytes] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.process, self.root, self.script = PROCESS, project_root(), script_path()
        self.original_root = self.root
        """A worker may have a copy of the project, whose path ends in this one."""
        fingerprint, files = Fingerprint(self.subject, self.root), self._file_digests()
        self.reach = fingerprint.reach
        self.reach.script_globals = ScriptGlobals(self.reach.script_globals)
        self.digest, self.literal_digest = (
            digest([value, self.algorithm.revision, sorted(files.values())])
            for value in (fingerprint.value, Fingerprint(self.subject, literal=True).value)
        )
        self.whole, self.named, self.parts = fingerprint.value, fingerprint.named, fingerprint.named_parts
        self.plugins = plugins_of(self.script) if self.reach.modules.difference(SCRIPTS) else []
        self.constants = fingerprint.constants | files
        self.origin = origin_of(self.reach, self.root, files | {"revision": str(self.algorithm.revision)})

        env = Fingerprint(self.env.maker, self.root)
        self.env_digest = env.value
        self.literal_forms: dict[str, str] = {}
        """How configs without `code` spell these digests, as far as that spelling covers all of the code."""
        if fingerprint.value == fingerprint.named:
            self.literal_forms[self.literal_digest] = self.digest
        if env.value == env.named:
            self.literal_forms[Fingerprint(self.env.maker, literal=True).value] = self.env_digest
        engines = {engine for start, engine in ENGINES.items() for text in env.reach.texts if text.startswith(start)}
        self.packages = package_versions((env.reach.packages | engines) - {"benchsuite", "numpy", "torch"})
        """The versions of the packages that provide the env."""

    @property
    def subject(self) -> list[Any]:
        """All that the user brought and that may change results."""
        target = self.algorithm.target if self.algorithm.is_users else None
        return [self.env.maker, target, *(callback for callback in self.callbacks if callback.affects_results)]

    @property
    def folders(self) -> set[str]:
        return {self.root, os.path.dirname(self.script)} if self.script else {self.root}

    def from_root(self, path: str) -> str:
        """A relative path, which is the same whether the worker has the project or a copy."""
        copy = self.root.removesuffix(self.original_root)
        return os.path.relpath(os.path.abspath(path).removeprefix(copy), self.original_root)

    def _file_digests(self) -> dict[str, str]:
        return {portable(str(path), self.root): file_digest(path) for path in self.files}

    def enter(self) -> None:
        """In a worker: register the user's env ids, and make sure that this is the code that was compiled."""
        if self.process == PROCESS:  # in-process, these are the very objects, whose runs may have moved their state on
            return
        import_registry(self.registry)
        restore_globals(self.reach)
        sys.argv[:] = self.reach.command_line or sys.argv  # a cluster's job has a command line of its own
        now = Fingerprint(self.subject, self.root)
        for name in self.plugins:
            if now.value != self.whole and name not in sys.modules:
                import_module(name)
                now = Fingerprint(self.subject, self.root)
        constants = now.constants | self._file_digests()
        changed = [name for name, value in constants.items() if value != self.constants.get(name, value)]
        if now.named != self.named:
            changed += [name for name, value in now.named_parts.items() if value != self.parts.get(name)]
            changed += ["something"]
        if changed:
            raise BadInput(
                f"The code that the worker sees is not the code that was compiled: {changed[0]} differs. "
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


def plain(value: Any, redact: bool = False, root: str | None = None, literal: bool = False) -> Any:
    """A setting as JSON. An object becomes its name and the digest of its code and state.

    `redact` is for what is shown, and never for what is compared.
    """
    if redact:
        return redacted(plain(value, root=root))
    if isinstance(value, SCALARS):
        return value
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, list | tuple):
        return [plain(item, False, root, literal) for item in value]
    if isinstance(value, dict):
        return {str(name): plain(item, False, root, literal) for name, item in value.items()}
    if isinstance(value, Wrapper):
        name = value.stock_name or plain(value.func, False, root, literal)
        return {name: plain(value.keywords, False, root, literal)} if value.keywords else name
    return f"{callable_name(value, literal)}#{Fingerprint(value, root, literal).value[:8]}"


def _portable(value: Any, root: str) -> Any:
    if isinstance(value, list):
        return [_portable(item, root) for item in value]
    if isinstance(value, dict):
        return {name: _portable(item, root) for name, item in value.items()}
    return portable(value, root) if isinstance(value, str) else value


@dataclass(eq=False)
class Variant:
    code: Code
    settings: RunSettings
    name: str | None = None
    label_keys: tuple[str, ...] = ()  # what the user chose, most telling first
    start_digest: str | None = None  # of the weights that `init_from` names, or of `parents`
    confirms: bool = False  # it reruns a winner on fresh seeds
    fixes: tuple[str, ...] = ()
    """Fixes that change this variant's results and not all of its algorithm's. Runs from before them are not reused."""
    parents: Parents | None = None
    dataset: DatasetSource | None = None
    suite: Tree | None = None  # its name and scores, which are no part of the identity

    @cached_property
    def values(self) -> Tree:
        return dict(_as_tree(self.settings))

    @cached_property
    def _plain(self) -> Tree:
        return dict(plain(self.values, root=self.code.root))

    @cached_property
    def recorded(self) -> Tree:
        """The settings as files show them."""
        return dict(redacted(self._plain))

    @cached_property
    def _chosen(self) -> Tree:
        return self._beyond_defaults(self._plain, literal=False)

    def _beyond_defaults(self, values: Tree, literal: bool) -> Tree:
        defaults = _plain_defaults(type(self.settings), literal)
        flat = dotted(values, keep_empty=not literal)  # walls={} is not the env's own default
        chosen = {key: value for key, value in flat.items() if value != defaults.get(key, MISSING)}
        chosen = {key: value for key, value in chosen.items() if key not in self.settings.LOGGING}
        if self.dataset:  # its content counts, wherever it is
            chosen["dataset"] = self.dataset.digest
        return chosen | {"init_from": self.start_digest} if self.start_digest else chosen

    @cached_property
    def settings_hash(self) -> str:
        return digest(json.dumps(_portable(self._chosen, self.code.root), sort_keys=True).encode())

    @cached_property
    def hash(self) -> str:
        code = self.code
        return digest([code.algorithm.name, code.env.name, code.digest, self.settings_hash, *self.fixes])[:12]

    @property
    def beginning(self) -> str:
        """A digest of its identity without the ENDING. Variants that share it are relatives."""
        code = self.code
        chosen = {key: value for key, value in self._chosen.items() if key.partition(".")[0] not in ENDING}
        return digest([code.algorithm.name, code.env.name, code.digest, sorted(chosen.items()), self.fixes])

    @property
    def literal_hash(self) -> str:
        """It names the folders whose configs have no `code`."""
        chosen = self._beyond_defaults(plain(self.values, literal=True), literal=True)
        settings_hash = digest(json.dumps(chosen, sort_keys=True).encode())
        return digest([*self._names(literal=True), self.code.literal_digest, settings_hash, *self.fixes])[:12]

    @property
    def hides_settings(self) -> bool:
        return bool(secrets_in(self._chosen))

    @property
    def secrets(self) -> set[str]:
        """To keep out of errors and output."""
        secrets = secrets_in(self._plain) | environment_secrets() | self.code.reach.secrets
        for holder in (self.values, *self.code.callbacks):
            with suppress(Exception):  # a callback that only watches may hold what no fingerprint can read
                secrets |= Fingerprint(holder, self.code.root).reach.secrets
        return secrets

    @property
    def unreadable(self) -> set[str]:
        """The objects whose state can't be read. With one, this variant's runs are never found again."""
        if "#" not in repr(self._chosen):  # no setting is an object
            return self.code.reach.unreadable
        return self.code.reach.unreadable | Fingerprint(self.values, self.code.root).reach.unreadable

    def first_change(self, record: Mapping[str, Any], present: Present) -> str | None:
        """In words, an input that is no longer what the status or journal of one of its runs says."""
        return present.first_change(record, self.code.root, self.parents.folder if self.parents else None)

    def relocate(self, move: Callable[[Path], Path]) -> None:
        """In a worker that has the project at another path. Its identity and its config stay as they are."""
        self.config(seed=0, ranks=1)  # which caches all that depends on the paths
        code = self.code
        code.root = str(move(Path(code.root)))
        ORIGINAL_ROOTS[code.root] = code.original_root
        code.script = code.script and str(move(Path(code.script)))
        code.files = tuple(map(move, code.files))
        if self.parents:
            self.parents = replace(self.parents, folder=move(self.parents.folder))
        if self.dataset:
            self.dataset = replace(self.dataset, paths=tuple(map(move, self.dataset.paths)))
        if self.start_digest:
            self.values["init_from"] = start = str(move(Path(self.values["init_from"])))
            self.settings = self.settings.model_copy(update={"init_from": start})

    def take_fixes(self, fixes: tuple[str, ...]) -> None:
        """They are known only once the env has been made."""
        self.fixes = fixes
        vars(self).pop("hash", None)

    @cached_property
    def label(self) -> str:
        values = dotted(self.recorded)
        values["wrappers"] = [CODE_DIGEST.sub("", label) for label in describe_wrappers(values["wrappers"])]
        if self.dataset:
            values["dataset"] = name_of(self.dataset.setting)
        pairs = [
            f"{key}={short(values[key])}"
            for key in dict.fromkeys(map(_whole_setting, self.label_keys))
            if key in values and key not in self.settings.LOGGING
        ]
        return folder_name(",".join([self.name, *pairs] if self.name else pairs) or "default")

    def __post_init__(self) -> None:
        self._wrappers_code = self._name_wrappers_code()

    def _name_wrappers_code(self) -> str | None:
        return Fingerprint(self.settings.wrappers, self.code.root).named if self.settings.wrappers else None

    def enter(self) -> None:
        """In a worker: as `Code.enter`, and for the wrappers too."""
        self.code.enter()
        if self.code.process != PROCESS and self._name_wrappers_code() != self._wrappers_code:
            raise BadInput(
                "The wrappers that the worker sees are not those that were compiled. If you edited them, compile "
                "again. Workers import modules afresh, so pass values that your script sets as arguments."
            )

    @property
    def env(self) -> EnvSource:
        return self.code.env.with_settings(self.settings)

    @property
    def eval_env_kwargs(self) -> Tree:
        return merge(self.settings.env_kwargs, self.settings.eval_env_kwargs)

    def evaluation_seed(self, seed: int) -> int:
        """A dataset may hold the very episodes that this seed is usually scored on, so with one it gets others."""
        return derive_seed(seed, f"evaluation beside {self.dataset.digest}") if self.dataset else seed

    def _names(self, literal: bool) -> tuple[str, str]:
        algorithm, env = self.code.algorithm, self.code.env
        alg_name, env_name = (
            callable_name(thing, literal=True) if literal and callable(thing) and name == callable_name(thing) else name
            for name, thing in ((algorithm.name, algorithm.target), (env.name, env.maker))
        )
        return alg_name, env_name

    def parent_folder(self, log_dir: Path, literal: bool = False) -> Path:
        alg_name, env_name = self._names(literal)
        return log_dir / folder_name(env_name) / folder_name(alg_name)

    @cached_property
    def movable(self) -> Tree:
        """The settings that hold a path inside the project."""
        moved = _portable(self._chosen, self.code.root)
        return {key: redacted(value, key) for key, value in moved.items() if value != self._chosen[key]}

    def config(self, seed: int, ranks: int, folder_hash: str | None = None) -> Tree:
        algorithm, env = self.code.algorithm, self.code.env
        optional = {
            "portable": self.movable,
            "types": lost_types(self.settings),
            "fixes": list(self.fixes),
            "dataset_digest": self.dataset and self.dataset.digest,
            "evaluation_seed": self.dataset and self.evaluation_seed(seed),
            "literal": {old: new for old, new in self.code.literal_forms.items() if old != new},
        }
        return {
            "format": FORMAT,
            "env": env.name,
            "alg": algorithm.name,
            "name": self.name,
            "hash": folder_hash or self.hash,
            "settings_hash": self.settings_hash,
            "code": self.code.digest,
            "env_code": self.code.env_digest,
            "confirms": self.confirms,
            "revision": algorithm.revision,
            "seed": seed,
            "ranks": ranks,
            "settings": self.recorded,
            **{name: value for name, value in optional.items() if value},
        }


def _whole_setting(key: str) -> str:
    """These may be given as dicts, but are kept as one value."""
    return key.partition(".")[0] if key.startswith(("wrappers.", "policies.")) else key


def _as_tree(value: Any) -> Any:
    # Not `model_dump`, which would take users' dataclasses apart and lose their code.
    if isinstance(value, SCALARS) or not isinstance(value, BaseModel):
        return value
    return {name: _as_tree(item) for name, item in value}


@cache
def _plain_defaults(kind: type, literal: bool) -> Tree:
    return dotted(plain(class_defaults(kind), literal=literal), keep_empty=not literal)
