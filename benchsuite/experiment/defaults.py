"""Layers of settings: class defaults, then `defaults/<alg>.yaml` (base, env family, env), then the user's."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import BaseModel, ValidationError

from benchsuite.annotations import own_annotations
from benchsuite.envs.source import EnvSource, resolve_env
from benchsuite.errors import BadInput, suggest
from benchsuite.experiment.algorithms import AlgorithmSource, resolve_algorithm
from benchsuite.experiment.settings import RunSettings
from benchsuite.experiment.text import parse_yaml
from benchsuite.experiment.trees import Tree, dotted, merge, nest


class Defaults(dict[str, Any]):
    """Resolved settings as a nested dict. `layers` maps each dotted key to the layer that it came from."""

    layers: dict[str, str]


def get_defaults(alg: Any, env: Any) -> Defaults:
    """The settings that `Model(alg, env)` starts from."""
    algorithm = resolve_algorithm(alg)
    layers = default_layers(algorithm, resolve_env(env))
    defaults = Defaults(validate(algorithm, merge(*layers.values())).model_dump())
    defaults.layers = {key: name for name, layer in layers.items() for key in dotted(layer)}
    return defaults


def default_layers(algorithm: AlgorithmSource, env: EnvSource, use_yaml: bool = True) -> dict[str, Tree]:
    layers = {"class": class_defaults(algorithm.settings_class)}
    if use_yaml and algorithm.defaults:
        name = algorithm.defaults
        document = _document(name)
        layers[f"{name}.yaml: base"] = nest(document.get("base", {}))
        layers[f"{name}.yaml: family {env.family}"] = nest(document.get("families", {}).get(env.family, {}))
        layers[f"{name}.yaml: env {env.name}"] = nest(document.get("envs", {}).get(env.name, {}))
        # A default that the user's own settings class states must not lose to its parent's YAML.
        stated = {
            key
            for kind in algorithm.settings_class.__mro__
            if not kind.__module__.startswith("benchsuite.")
            for key in (*own_annotations(kind), *vars(kind))
        }
        layers[algorithm.settings_class.__name__] = {
            key: value for key, value in layers["class"].items() if key in stated
        }
    return layers


@cache
def _document(name: str) -> Tree:
    return dict(parse_yaml(files("benchsuite.defaults").joinpath(f"{name}.yaml").read_bytes()))


@cache
def class_defaults(kind: type[BaseModel]) -> Tree:
    values = {
        name: field.get_default(call_default_factory=True)
        for name, field in kind.model_fields.items()
        if not field.is_required()
    }
    return {name: value.model_dump() if isinstance(value, BaseModel) else value for name, value in values.items()}


def validate(algorithm: AlgorithmSource, values: Mapping[str, Any]) -> RunSettings:
    try:
        return algorithm.settings_class.model_validate(values)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem, algorithm) for problem in error.errors())
        raise BadInput(f"Bad settings for {algorithm.name}. {' '.join(problems)}") from None


def _explain(problem: Any, algorithm: AlgorithmSource) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        known = [*algorithm.settings_class.model_fields, *dotted(class_defaults(algorithm.settings_class))]
        key = next(iter(dotted({key: problem["input"]})), key)
        if nested := [repr(name) for name in known if name.endswith(f".{key}")]:
            return f"Unknown setting {key!r}. Did you mean {' or '.join(nested)}?"
        return f"Unknown setting {key!r}. {suggest(key, known)}"
    if problem["type"] == "tuple_type":
        message = "Input should be a list such as [64, 64], and a grid axis a list of lists"
    if problem["type"] == "missing":
        return f"{key} has no default, so give it a value."
    return f"{key} is {problem['input']!r}: {message}." if key else f"{message}."
