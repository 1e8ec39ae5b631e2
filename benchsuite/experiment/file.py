"""Experiment files, in YAML or JSON. They become the arguments of `Model` and `compile`."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from benchsuite.errors import BadInput, suggest
from benchsuite.experiment.saved_config import SavedConfig, is_config
from benchsuite.experiment.text import parse_yaml
from benchsuite.experiment.trees import Tree, dotted, merge, nest
from benchsuite.runs.directory import RunDirectory

LARGEST_FILE = 1_000_000
MOST_VALUES = 500_000
MODEL_KEYS = ("log_dir", "seed", "name")
COMPILE_KEYS = (
    "num_runs",
    "num_cores",
    "cores_per_run",
    "defaults",
    "depends_on",
    "retries",
    "time_limit",
    "stall_limit",
    "slurm",
    "ray",
)
KEYS = ("imports", "algorithms", "envs", "seeds", "settings", "grid", "stop", *MODEL_KEYS, *COMPILE_KEYS)
SYNONYMS = {
    "alg": "algorithms",
    "algs": "algorithms",
    "algorithm": "algorithms",
    "env": "envs",
    "import": "imports",
    "param_grid": "grid",
}
STOP_KEYS = ("total_steps", "max_wall_time", "target_return")


@dataclass
class Experiment:
    model: Tree
    compile: Tree
    documents: dict[Path, Tree]
    configs: list[SavedConfig]  # those of the files that runs have written

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Add to an error the name of the file that holds the key or value which it is about."""
        try:
            yield
        except BadInput as error:
            words = {word.strip("'\".,:") for word in str(error).split("Did you mean")[0].split()} - {"settings"}
            # The longest match is the most telling: 'actor.lr' rather than 'ppo'.
            matches = {
                path: max(map(len, words & set(_words(document))), default=0)
                for path, document in self.documents.items()
            }
            guilty = [path for path in matches if 0 < matches[path] == max(matches.values())]
            raise BadInput(f"{', '.join(map(str, guilty or self.documents))}: {error}") from None


def _words(document: Any) -> Iterator[str]:
    """Its keys, dotted in every way, and its text values."""
    if isinstance(document, dict):
        yield from (*dotted(document), *document)
        document = list(document.values())
    if isinstance(document, list):
        yield from (word for item in document for word in _words(item))
    elif isinstance(document, str):
        yield document


def read_experiment(paths: Sequence[Path], assignments: Tree) -> Experiment:
    """Files merge left to right.

    `assignments` come last, and are settings unless they start with one of a file's keys.
    """
    documents, configs = {}, []
    for path in paths:
        content = _load(RunDirectory(path).config_file if path.is_dir() else path)
        if is_config(content):
            configs.append(SavedConfig.read(content, str(path)))
            content = configs[-1].document()
        documents[path] = _normalized(content, str(path), path.absolute().parent)
    own = {key: value for key, value in assignments.items() if key.partition(".")[0] in KEYS}
    forced = dotted(nest({key: value for key, value in assignments.items() if key not in own}))
    merged: Tree = {}
    for document in (*documents.values(), _normalized(nest(own), "--set", Path.cwd())):
        listed = {key: document[key] for key in ("algorithms", "envs") if isinstance(document.get(key), _Chosen)}
        earlier = merged
        merged = merge(merged, document) | {"imports": [*merged.get("imports", []), *document.get("imports", [])]}
        merged |= {key: {name: earlier.get(key, {}).get(name, {}) for name in names} for key, names in listed.items()}
    experiment = Experiment({}, {}, documents, configs)
    with experiment.blamed():
        for key in ("algorithms", "envs"):
            if not merged.get(key):
                raise BadInput(f"The key {key} is missing or empty.")
        if "seeds" in merged and merged.keys() & {"seed", "num_runs"}:
            raise BadInput("Give seeds, or seed and num_runs, not both.")
        for folder, module in merged["imports"]:
            sys.path += [] if folder in sys.path else [folder]
            try:
                import_module(module)
            except ImportError as error:
                raise BadInput(f"imports: {module} can't be imported: {error}.") from None
        settings = merge(merged.get("settings", {}), nest(forced))
        for config in configs:
            config.refuse_gaps(list(merged["envs"]), settings)
    experiment.model = {"alg": list(merged["algorithms"]), "env": list(merged["envs"])} | {
        key: merged[key] for key in MODEL_KEYS if key in merged
    }
    experiment.compile = settings | {key: merged[key] for key in COMPILE_KEYS if key in merged}
    experiment.compile["param_grid"] = list(_grids(merged, forced))
    return experiment


class _Chosen(dict[str, Any]):
    """Names that were given as a list. It replaces an earlier file's choice, where a mapping adds to it."""


def _grids(merged: Tree, forced: Tree) -> Iterator[dict[Any, Any]]:
    for env, for_env in merged["envs"].items():
        for alg, for_alg in merged["algorithms"].items():
            fixed = {
                key: [value]
                for key, value in dotted(merge(for_alg.get("settings", {}), for_env.get("settings", {}))).items()
            }
            parts: list[Tree] = [{}]
            for grid in (merged.get("grid"), for_alg.get("grid"), for_env.get("grid")):
                parts = [part | more for part in parts for more in (grid if isinstance(grid, list) else [grid or {}])]
            for part in parts:
                tied = {key: tuple(name.strip() for name in key.split(",")) for key in part if "," in key}
                taken = {*forced, *(name for names in tied.values() for name in names)}
                axes = {tied.get(key, key): values for key, values in (fixed | part).items() if key not in taken}
                yield {"alg": [alg], "env": [env], **({"seed": merged["seeds"]} if "seeds" in merged else {}), **axes}


def _load(path: Path) -> Any:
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


def _section(value: Any, where: str, known: Sequence[str] | None = None) -> Tree:
    """A mapping, with its keys checked. An empty one may be left blank."""
    if not isinstance(value, dict | None):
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


def _tunable(section: Tree, where: str) -> Tree:
    """With `stop` moved into nested `settings`, and the grid's keys dotted."""
    settings = nest(_section(section.get("settings"), f"{where}: settings")) | _section(
        section.pop("stop", None), f"{where}: stop", STOP_KEYS
    )
    if "grid" in section:
        parts = section["grid"] if isinstance(section["grid"], list) else [section["grid"]]
        flat = [dotted(_section(part, f"{where}: grid")) for part in parts]
        section["grid"] = flat if isinstance(section["grid"], list) else flat[0]
    return section | {"settings": settings}


def _names(value: Any, where: str) -> list[str]:
    names = (
        value
        if isinstance(value, list)
        else [name.strip() for name in value.split(",")]
        if isinstance(value, str)
        else [value]
    )
    if not all(isinstance(name, str) for name in names):
        raise BadInput(f"{where} must be a name or a list of names, not {value!r}.")
    return names


def _normalized(content: Any, where: str, folder: Path) -> Tree:
    document = _tunable(_section(content, where, KEYS), where)
    for key in document.keys() & {"algorithms", "envs"}:
        if isinstance(document[key], dict):
            places = {str(name): (part, f"{where}: {key}.{name}") for name, part in document[key].items()}
            document[key] = {
                name: _tunable(_section(part, place, ("settings", "grid", "stop")), place)
                for name, (part, place) in places.items()
            }
        else:
            document[key] = _Chosen({name: {} for name in _names(document[key], f"{where}: {key}")})
    document["imports"] = [
        (str(folder), module) for module in _names(document.get("imports") or [], f"{where}: imports")
    ]
    if isinstance(document.get("ray"), str):
        document["ray"] = {"address": document["ray"]}
    for cluster in document.keys() & {"slurm", "ray"}:
        document[cluster] = nest(_section(document[cluster], f"{where}: {cluster}"))
    if "depends_on" in document:
        document["depends_on"] = [folder / name for name in _names(document["depends_on"], f"{where}: depends_on")]
    if "seeds" in document and not isinstance(document["seeds"], list):
        raise BadInput(f"{where}: seeds must be a list such as [0, 1, 2]. For a number of seeds, use num_runs.")
    return document
