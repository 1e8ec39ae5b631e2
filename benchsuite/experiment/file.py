"""Experiment files, in YAML or JSON. They become the arguments of `Model` and `compile`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from benchsuite.errors import BadInput
from benchsuite.experiment.documents import checked_section, load_document
from benchsuite.experiment.saved_config import SavedConfig, is_config
from benchsuite.experiment.suites import PREFIX, suite_file
from benchsuite.experiment.trees import Tree, dotted, merge, nest
from benchsuite.runs.directory import RunDirectory

MODEL_KEYS = ("log_dir", "seed", "name")
COMPILE_KEYS = (
    "num_runs",
    "num_cores",
    "cores_per_run",
    "pack",
    "defaults",
    "depends_on",
    "retries",
    "time_limit",
    "stall_limit",
    "slurm",
    "ray",
)
KEYS = ("imports", "algorithms", "envs", "seeds", "settings", "grid", "stop", *MODEL_KEYS, *COMPILE_KEYS)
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
        content = load_document(RunDirectory(path).config_file if path.is_dir() else path)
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


def _tunable(section: Tree, where: str) -> Tree:
    """With `stop` moved into nested `settings`, and the grid's keys dotted."""
    settings = nest(checked_section(section.get("settings"), f"{where}: settings")) | checked_section(
        section.pop("stop", None), f"{where}: stop", STOP_KEYS
    )
    if "grid" in section:
        parts = section["grid"] if isinstance(section["grid"], list) else [section["grid"]]
        flat = [dotted(checked_section(part, f"{where}: grid")) for part in parts]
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


def _anchored(env: str, folder: Path) -> str:
    """A suite's file is found from the folder of the file that names it."""
    path = suite_file(env)
    return f"{PREFIX}{folder / path}" if path else env


def _normalized(content: Any, where: str, folder: Path) -> Tree:
    document = _tunable(checked_section(content, where, KEYS), where)
    for key in document.keys() & {"algorithms", "envs"}:
        if isinstance(document[key], dict):
            places = {str(name): (part, f"{where}: {key}.{name}") for name, part in document[key].items()}
            document[key] = {
                name: _tunable(checked_section(part, place, ("settings", "grid", "stop")), place)
                for name, (part, place) in places.items()
            }
        else:
            document[key] = _Chosen({name: {} for name in _names(document[key], f"{where}: {key}")})
    if "envs" in document:
        envs = document["envs"]
        document["envs"] = type(envs)({_anchored(name, folder): part for name, part in envs.items()})
    grid = document.get("grid") or []
    for part in grid if isinstance(grid, list) else [grid]:
        if "env" in part:
            part["env"] = [_anchored(name, folder) for name in _names(part["env"], f"{where}: grid.env")]
    document["imports"] = [
        (str(folder), module) for module in _names(document.get("imports") or [], f"{where}: imports")
    ]
    if isinstance(document.get("ray"), str):
        document["ray"] = {"address": document["ray"]}
    for cluster in document.keys() & {"slurm", "ray"}:
        document[cluster] = nest(checked_section(document[cluster], f"{where}: {cluster}"))
    if "depends_on" in document:
        document["depends_on"] = [folder / name for name in _names(document["depends_on"], f"{where}: depends_on")]
    if "seeds" in document and not isinstance(document["seeds"], list):
        raise BadInput(f"{where}: seeds must be a list such as [0, 1, 2]. For a number of seeds, use num_runs.")
    return document
