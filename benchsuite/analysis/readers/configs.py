"""What a run's own files say that it is: its env, algorithm, seed and settings."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from benchsuite.analysis.readers.text import parse_value
from benchsuite.errors import BadInput
from benchsuite.experiment.trees import dotted

ENV_KEYS = ("env_id", "env", "env_name", "gym_id", "env.id", "env.game")
ALG_KEYS = ("alg", "algo", "algorithm")
# Where a run was logged, and how much, is no part of the experiment.
NOT_SETTINGS = re.compile(
    r"(.*\.)?(seed|run_id|run_name|uuid|verbose|progress|command|track|capture_video|save_freq|save_model|upload_model"
    r"|hf_entity|wandb_\w+|tensorboard_log|log_interval|(log|output|save|exp|work|run)_?(dir|path|folder))$"
    r"|(logger|logger_kwargs|logger_config|affinity)\b|__",
    re.IGNORECASE,
)
ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


@dataclass
class Stated:
    env: str | None = None
    alg: str | None = None
    seed: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    source: str = ""
    is_trial: bool = False
    """Ray Tune names a trial's folder by its number and settings, so the name adds nothing to the files."""


def read(folder: Path, files: list[str], subfolders: list[str]) -> Stated | None:
    for name in subfolders:
        if (folder / name / "args.yml").is_file():
            return _zoo(folder / name)
    if "params.json" in files:
        return _tune_or_rlpyt(folder / "params.json")
    for name in ("config.json", "config.yaml", "config.yml"):
        if name in files:
            config = _load(folder / name)
            return _tonic(config) if {"agent", "environment", "trainer"} <= config.keys() else state(config, name)
    return None


def state(config: dict[str, Any], source: str) -> Stated:
    """Take the env, the algorithm and the seed out of a tool's settings."""
    text = ADDRESS.sub("", json.dumps(config, default=str, skipkeys=True))
    flat = dotted(json.loads(text, parse_float=parse_value, parse_constant=str))  # so that 1e6 is 1000000
    env, alg = _take(flat, ENV_KEYS), _take(flat, ALG_KEYS)
    seeds = (parse_value(str(flat.get(key))) for key in ("seed", "runner.seed"))
    seed = next((seed for seed in seeds if type(seed) is int and seed >= 0), None)  # -1 asks for a random one
    settings = {
        re.sub(r"^(env|env_config)\.", "env_kwargs.", key): value
        for key, value in flat.items()
        if not NOT_SETTINGS.match(key)
    }
    return Stated(env, alg, seed, settings, source)


def planned_steps(settings: dict[str, Any]) -> float:
    """The budget that a tool's settings state, or 0."""
    for keys in (["total_timesteps"], ["n_timesteps"], ["runner.n_steps"], ["epochs", "steps_per_epoch"]):
        factors: list[Any] = [settings.get(key) for key in keys]
        if all(isinstance(factor, int | float) for factor in factors):
            return float(factors[0] * (factors[1] if len(factors) > 1 else 1))
    return 0


def _take(flat: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    key = next((key for key in keys if isinstance(flat.get(key), str) and flat[key]), None)
    return flat.pop(key) if key else None


def _zoo(folder: Path) -> Stated:
    arguments = _load(folder / "args.yml")
    config = arguments | (_load(folder / "config.yml") if (folder / "config.yml").is_file() else {})
    if (arguments.get("n_timesteps") or 0) > 0:  # the command line overrides the file
        config["n_timesteps"] = arguments["n_timesteps"]
    config.pop("hyperparams", None)  # config.yml has them too
    return state(config, "args.yml and config.yml")


def _tune_or_rlpyt(path: Path) -> Stated:
    config = _load(path)
    if "run_ID" in config:  # rlpyt
        config["exp_name"] = config.pop("name", None)
        return state(config, path.name)
    stated = state(config, path.name)
    trainable, found, _ = path.parent.name.partition(f"_{stated.env}_".replace("/", "_"))
    if stated.env and found:
        stated.alg = stated.alg or trainable.lower()
        stated.is_trial = True
    return stated


def _tonic(config: dict[str, Any]) -> Stated:
    """Tonic's settings are Python expressions, such as `tonic.environments.Gym("Ant-v3")`. None is evaluated."""
    training, testing = config.pop("environment"), config.pop("test_environment", None)
    quoted = re.search(r"""["'](.+?)["']""", str(testing or training))
    config["env"] = config.pop("environment_name", None) or (quoted[1] if quoted else None)
    config["alg"] = config.pop("name", None) or str(config["agent"]).partition("(")[0].rpartition(".")[2].lower()
    config["env_kwargs"] = {"environment": training}
    config["eval_env_kwargs"] = {"environment": testing or training}
    return state(config, "config.yaml")


class _Constructor(SafeConstructor):
    """Reads the Python objects in a `yaml.dump` as plain data, and makes none of them."""

    def as_data(self, tag: str, node: Any) -> Any:
        if node.id == "scalar":
            return node.value or tag.partition(":")[2]
        if node.id == "mapping":
            return {"class": tag.partition(":")[2], **self.construct_mapping(node, deep=True)}
        items = self.construct_sequence(node, deep=True)
        return dict(*items) if tag.endswith("collections.OrderedDict") else items


_Constructor.add_multi_constructor("tag:yaml.org,2002:python/", _Constructor.as_data)


def _load(path: Path) -> dict[str, Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        config = json.loads(path.read_bytes()) if path.suffix == ".json" else yaml.load(path.read_bytes())
    except (ValueError, YAMLError) as error:
        raise BadInput(f"{path} is damaged, so its run's settings are unknown: {error}") from None
    if not isinstance(config, dict | None):
        raise BadInput(f"{path} should hold settings by name.")
    return config or {}
