"""A run's `config.json`, as an experiment file that makes that run again. No module that it names is imported."""

import os
import re
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from benchsuite.datasets.source import name_of
from benchsuite.envs.installed import PROJECT, project_root
from benchsuite.envs.source import resolve_env
from benchsuite.envs.wrapping import CODE_DIGEST, STOCK_NAMES
from benchsuite.errors import BadInput
from benchsuite.experiment.algorithms import BUILT_IN
from benchsuite.experiment.defaults import class_defaults
from benchsuite.experiment.fingerprint import Fingerprint
from benchsuite.experiment.inputs import Present
from benchsuite.experiment.lost_types import RESTORERS, Place, restore_types
from benchsuite.experiment.trees import Tree, dotted, merge, nest
from benchsuite.experiment.variant import MISSING, Variant, plain
from benchsuite.runs.digests import digest
from benchsuite.runs.directory import RunDirectory, check_format
from benchsuite.runs.secrets import HIDDEN

OTHER_KEYS = re.compile(r"-?\d+(\.\d+)?|True|False|None|\(.*\)")  # as JSON spells keys that were no text
USE_SCRIPT = "Run the script that made it, with another log_dir."


def is_config(content: Any) -> bool:
    return isinstance(content, dict) and "format" in content and "hash" in content


class SavedConfig(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)

    format: int
    alg: str
    env: str
    name: str | None
    seed: int
    ranks: int
    settings: Tree
    portable: Tree = {}
    types: list[Annotated[tuple[Place, str], Field(strict=False)]] = []
    hash: str
    settings_hash: str
    revision: int
    code: str | None = None
    env_code: str | None = None
    dataset_digest: str | None = None
    where: str
    """The file, or the run's folder."""

    @classmethod
    def read(cls, content: Tree, where: str) -> "SavedConfig":
        try:
            config = cls.model_validate(content | {"where": where})
        except ValidationError as error:
            problem = error.errors()[0]
            raise BadInput(f"{where} is not a whole config of a run. {problem['loc'][0]}: {problem['msg']}.") from None
        check_format(content, where)
        if config.alg not in BUILT_IN or "keep_checkpoints" not in config.settings:
            raise BadInput(f"{where}: {config.alg} is no built-in algorithm, and a config holds no code. {USE_SCRIPT}")
        unknown = config.settings.keys() - BUILT_IN[config.alg].settings_class.model_fields.keys()
        if unknown:
            raise BadInput(f"{where}: {config.alg} has no setting {min(unknown)!r}.")
        return config

    def document(self) -> Tree:
        """Its settings are resolved, so today's YAML defaults have no say."""
        defaults = plain(class_defaults(BUILT_IN[self.alg].settings_class))
        settings = deepcopy(merge(_beyond(self.settings, defaults), nest(self._moved_paths())))
        try:
            restore_types(settings, self.types)
        except (LookupError, TypeError, ValueError):
            raise BadInput(f"{self.where}: its types do not fit its settings. Edit both, or use --set.") from None
        return {
            "algorithms": [self.alg],
            "envs": [self.env],
            "seed": self.seed,
            "name": self.name,
            "cores_per_run": self.ranks,
            "defaults": False,
            "settings": settings,
        }

    def _moved_paths(self) -> Tree:
        """Paths inside the run's project, as far as this project has them too."""
        paths = {
            key: project_root() + value.removeprefix(PROJECT)
            for key, value in self.portable.items()
            if isinstance(value, str) and value.startswith(PROJECT) and key in dotted(self.settings)
        }
        return {key: path for key, path in paths.items() if os.path.exists(path)}

    def refuse_gaps(self, envs: list[str], settings: Tree) -> None:
        """What the file does not hold must have been replaced by another file or by the command line."""
        if self.env in envs:
            self._refuse_unknown_env()
        settings = plain(settings)
        wrappers = self.settings.get("wrappers", [])
        if not isinstance(wrappers, list) or (settings.get("wrappers") == wrappers and not _are_stock(wrappers)):
            raise BadInput("The config holds no code of your wrappers. Give them with --set 'wrappers=[module:Name]'.")
        given = dotted(settings)
        for key, value in dotted(self.settings).items():
            if given.get(key, MISSING) == value:
                _refuse_gap(key, value)
                self._refuse_lost_type(key)

    def _refuse_lost_type(self, key: str) -> None:
        for place, name in self.types:
            lost = ".".join(map(str, place))
            is_related = f"{lost}.".startswith(f"{key}.") or key.startswith(f"{lost}.")
            if is_related and name not in RESTORERS:
                raise BadInput(f"{lost} was a {name}, which a config can't show. {USE_SCRIPT}")

    def _refuse_unknown_env(self) -> None:
        if ":" in self.env or not re.search(r"-v\d+$", self.env):
            raise BadInput(f"The run's env, {self.env}, is not a Gymnasium id. Name its code with --env module:Name.")
        try:
            resolve_env(self.env)
        except BadInput as error:
            raise BadInput(f"{error} A config imports nothing, so pass that with --env.") from None

    def difference(self, variant: Variant) -> str | None:
        """Why the variant, though it was given the config's settings, is not the one that wrote the config."""
        code = variant.code
        if (code.algorithm.name, code.env.name) != (self.alg, self.env):
            return None
        env_codes = (code.env_digest, Fingerprint(code.env.maker, literal=True).value)
        if self.env_code not in env_codes:
            return f"The code or registration of {self.env} has changed since the config's run, so this one may differ."
        if not self._has_code_of(variant) and not code.files:
            raise BadInput(
                f"The run had callbacks or depends_on, which a config does not hold. {USE_SCRIPT} "
                "Or give the files with --set depends_on=..."
            )
        if self.hash.partition(".")[0] in (variant.hash, variant.literal_hash):
            return self._difference_beyond_hash(variant)
        recorded, ours = dotted(self.settings), dotted(variant.recorded)
        if any(ours.get(key) != value for key, value in recorded.items() if key not in variant.settings.LOGGING):
            return None  # the user has changed them
        if variant.dataset and self.dataset_digest not in (None, variant.dataset.digest):
            return f"The dataset {name_of(variant.dataset.setting)} has changed since the config's run."
        if self.settings_hash != variant.settings_hash and self.code:
            return "A setting was added, or a file that one names has moved or changed, so this run has another hash."
        return "This run has another hash than the config's, as after a fix in benchsuite or an edit of your code."

    def _difference_beyond_hash(self, variant: Variant) -> str | None:
        path = Path(self.where)
        status = RunDirectory(path if path.is_dir() else path.parent).recorded_status()
        change = variant.first_change(status, Present())
        if change:
            return f"The config's run read another version of {change}, so this one may differ."
        arguments = dotted({name: variant.values[name] for name in ("env_kwargs", "eval_env_kwargs")})
        lists = [key for key, value in arguments.items() if isinstance(value, list)]
        if lists and not self.code:  # such a config has no `types` either
            return f"This config does not say whether {lists[0]} was a list or a tuple. The env now gets a list."
        return None

    def _has_code_of(self, variant: Variant) -> bool:
        """Whether the run had no more code than this variant has, whatever the algorithm's revision was."""
        code = variant.code
        if self.code:
            return self.code in (code.digest, digest([code.whole, self.revision, []]))
        literal = digest([Fingerprint(code.subject, literal=True).value, self.revision, []])
        return self.hash == digest([self.alg, self.env, literal, self.settings_hash])[:12]


def _beyond(settings: Tree, defaults: Tree) -> Tree:
    """Without those that have their class default, so that the folder's label tells something."""
    chosen = {}
    for name, value in settings.items():
        default = defaults.get(name, MISSING)
        if value != default:
            is_group = isinstance(value, dict) and isinstance(default, dict)
            chosen[name] = _beyond(value, default) if is_group else value
    return chosen


def _refuse_gap(key: str, value: Any) -> None:
    if any(HIDDEN.search(text) for text in _texts(value)):
        raise BadInput(f"{key} holds a secret, which the config hides. Give it with --set {key}=...")
    if any(CODE_DIGEST.search(text) for text in _texts(value)):
        raise BadInput(f"{key} was an object, of which the config holds only the name. {USE_SCRIPT}")
    if any(OTHER_KEYS.fullmatch(name) for name in (*key.split("."), *_keys(value))):
        raise BadInput(f"{key} may have had a key that is not text, which a config can't show. {USE_SCRIPT}")


def _are_stock(wrappers: list[Any]) -> bool:
    names = (name for entry in wrappers for name in (entry if isinstance(entry, dict) else [entry]))
    return all(name in STOCK_NAMES for name in names)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _keys(item)
