"""Which experiment another tool's run belongs to: by the user's word, then by its files, then by its folders' names."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from benchsuite.analysis.readers.configs import Stated
from benchsuite.analysis.readers.hints import EXAMPLE, Hints
from benchsuite.analysis.readers.text import parse_value
from benchsuite.errors import BadInput

ALGORITHM = re.compile(
    r"(?<![a-z0-9])(a2c|a3c|appo|ars|c51|crossq|d4pg|ddpg|dqn|impala|iwpg|mpo|npg|ppo|qrdqn|r2d1|sac|td3|tqc|trpo|vpg)"
    r"(?![a-z0-9])",
    re.IGNORECASE,
)
UP_TO_VERSION = re.compile(r".*?-v\d+(?![A-Za-z0-9])")
CLEANRL = re.compile(r"(?P<env>.+?)__(?P<exp_name>.+)__(?P<seed>\d+)__\d{9,}")
SEED = re.compile(r"(?<![a-z0-9])(?:seed[_=-]?|s(?=\d+$))(\d+)(?![\d.])", re.IGNORECASE)
LAST_NUMBER = re.compile(r"(?:^|(?<=[_-])|(?<![a-z0-9])run[_-]?)(\d+)$", re.IGNORECASE)
STAMP = re.compile(
    r"(?<!\d)(20\d\d[-_.]?(0[1-9]|1[0-2])[-_.]?(0[1-9]|[12]\d|3[01])([T_ -]+\d\d[-:_.]?\d\d[-:_.]?\d\d)?"
    r"|\d\d-\d\d-\d\d|1[4-9]\d{8}(\.\d+)?|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})(?!\d)"
)
GAP = "_-. "


@dataclass
class Identity:
    """Runs that agree in all of `env`, `alg`, `settings`, `place` and `overruled` are seeds of one variant."""

    env: str
    alg: str
    seed: int | None
    settings: dict[str, Any]
    place: list[str]
    """The run's path, without what may differ between seeds."""
    how: str = ""
    """Where each of these comes from, in words."""
    title: str = ""
    """A readable end for the variant's name."""
    experiment: list[str] = field(default_factory=list)
    """What the files or the folders call it on every env, if that says more than `alg` does."""
    overruled: tuple[str | None, ...] = ()
    """The env and the algorithm that the files state, whatever the user calls them."""
    is_replicate: bool = False
    """Without a seed, it is still known to be an independent repeat."""
    is_counted: bool = False
    """Its seed is only a folder's number, and nothing shows that its siblings had the same settings."""
    notes: list[str] = field(default_factory=list)


def identify(path: PurePath, depth: int, stated: Stated, hints: Hints) -> Identity:
    """`path` lies `depth` levels below what the user named. Names count from two levels above that."""
    parts = list(path.parts)
    near = range(len(parts) - 1, max(len(parts) - depth - 4, 0), -1)
    fields, rest = _pattern_fields(path, depth, hints)
    named = _cleanrl_name(parts, near)
    names = [parts[index] for index in near]
    settings = dict(stated.settings)
    experiment = SEED.sub("", str(settings.pop("exp_name", None) or "")).strip(GAP)
    if experiment:
        settings["exp_name"] = experiment
    said: dict[str, list[str]] = defaultdict(list)

    def choose(what: str, given: Any, in_files: Any, in_names: Any) -> Any:
        for source, value in (("as given", given), (f"from {stated.source}", in_files), ("from the name", in_names)):
            if value is not None:
                said[source].append(what)
                return value
        return None

    env_in_names = named.env or _env_in([*names, *reversed(experiment.split("/"))])
    alg_in_names = named.alg or _algorithm_in(names)
    env = choose("env", fields.pop("env", hints.env), stated.env, env_in_names)
    own_name = _without(experiment, _env_names(env)) if env else experiment
    # A name such as pong or pong_small is that of a place in a grid, so the folders know the algorithm better.
    names_a_place = own_name != experiment and not _algorithms(own_name) and alg_in_names
    alg_in_files = stated.alg or (None if names_a_place else _algorithm_of(own_name))
    given_alg = fields.pop("alg", hints.alg)
    alg = choose("alg", given_alg, alg_in_files, alg_in_names)
    if env is None or alg is None:
        missing = "alg" if env else "env"
        raise BadInput(
            f"Neither the files nor the folders of {path} name its {missing}. Say which with {missing}=... "
            f"(--{missing}), or where the names are with {EXAMPLE} (--pattern)."
        )

    identity = Identity(env, alg, None, settings, parts, overruled=(stated.env, stated.alg))
    identity.is_replicate = stated.is_trial or hints.pattern is not None
    given_seed = fields.pop("seed", None)
    if hints.pattern:
        identity.place = rest
        identity.settings = with_fields(settings, fields)
    else:
        if stated.is_trial:
            parts[-1] = ""
        elif named.seed is None:
            named.seed = _take_seed(identity, near, stated)
        identity.place = _tidy(parts, env, alg, has_settings=bool(stated.settings))
    if own_name and not given_alg:
        identity.experiment = [own_name]
    elif not given_alg and not hints.pattern:
        identity.experiment = _experiment_in(parts, near, depth, env, alg)
    # Whatever their folders are called, two runs that state one seed are not independent.
    given = int(given_seed) if given_seed and stated.seed is None else None
    identity.seed = choose("seed", given, stated.seed, named.seed)
    if stated.settings:
        said[f"from {stated.source}"].append("settings")
    identity.how = "; ".join(f"{', '.join(whats)} {source}" for source, whats in said.items())
    return identity


def with_fields(settings: dict[str, Any], fields: dict[str, str]) -> dict[str, Any]:
    """A pattern's further fields are settings. They overwrite none that the files state."""
    settings = dict(settings)
    for name, text in fields.items():
        value = parse_value(text)
        if settings.setdefault(name, value) != value:
            settings[f"named.{name}"] = value
    return settings


def _pattern_fields(path: PurePath, depth: int, hints: Hints) -> tuple[dict[str, str], list[str]]:
    if not hints.pattern:
        return {}, []
    match = hints.pattern.match(path, depth)
    if not match:
        raise BadInput(f"{path} holds a run, but does not fit the pattern {hints.pattern.text!r}.")
    return match.fields, match.rest


def _cleanrl_name(parts: list[str], near: range) -> Stated:
    """Reads `env__experiment__seed__time`, and leaves only the experiment in `parts`."""
    for index in near:
        if match := CLEANRL.fullmatch(parts[index]):
            parts[index] = match["exp_name"]
            namespace = "ALE/" if parts[index - 1] == "ALE" else ""
            return Stated(namespace + match["env"], _algorithm_of(match["exp_name"]), int(match["seed"]))
    return Stated()


def _env_in(names: list[str]) -> str | None:
    """An id ends in a version. It starts after whatever is known not to belong to it, and never at a mere hyphen."""
    for name, above in zip(names, [*names[1:], ""]):
        if match := UP_TO_VERSION.match(name):
            text = match[0]
            known = (ALGORITHM, STAMP, SEED, re.compile("__|[,= ]"))
            start = max((found.end() for pattern in known for found in pattern.finditer(text)), default=0)
            env = text[start:].lstrip(GAP)
            if "-" in env:  # not a bare version, as in ppo-v2
                return f"ALE/{env}" if above == "ALE" else env
    return None


def _algorithms(name: str) -> set[str]:
    return {word.lower() for word in ALGORITHM.findall(name)}


def _algorithm_of(experiment: str) -> str | None:
    found = _algorithms(experiment)
    return found.pop() if len(found) == 1 else experiment or None


def _algorithm_in(names: list[str]) -> str | None:
    found = next(filter(None, map(_algorithms, names)), set())
    return found.pop() if len(found) == 1 else None


def _take_seed(identity: Identity, near: range, stated: Stated) -> int | None:
    """Find the seed, or else the run's number, and remove it from the identity's place."""
    parts, seed = identity.place, None
    for index in near:
        match = SEED.search(parts[index])
        if match and stated.seed in (None, int(match[1])) and seed in (None, int(match[1])):
            seed = int(match[1])
            parts[index] = parts[index][: match.start()] + parts[index][match.end() :]
    name = STAMP.sub("", parts[-1]).strip(GAP)
    match = LAST_NUMBER.search(name)
    if seed is not None or not match:
        return seed

    # In batch_64 the number is a setting. It counts runs only right after the env or the algorithm.
    number, before = int(match[1]), name[: match.start()].rstrip(GAP)
    owner = (before or parts[-2]).lower()
    owners = tuple(word.lower() for word in (*_env_ids(identity.env), identity.alg, "seeds"))
    counts_runs = match[0] != match[1] or owner.endswith(owners)
    if counts_runs or number == stated.seed or (stated.settings and stated.seed is not None and not before):
        parts[-1] = before
        identity.is_counted = stated.seed is None and not stated.settings
        return number
    if stated.seed is None:
        identity.notes.append(
            "A name ends in a number that may be a seed or a setting, so its run stands alone. "
            f"Say which, as in {EXAMPLE}."
        )
    return None


def _env_ids(env: str) -> list[str]:
    """As a path may spell it. A folder's name can't hold the slash of a namespace."""
    return [env, env.replace("/", "-"), env.replace("/", "_"), env.rpartition("/")[2]]


def _env_names(env: str) -> list[str]:
    return [*_env_ids(env), *_env_ids(re.sub(r"-v\d+$", "", env))]


def _words(words: list[str]) -> str:
    return rf"(?<![a-z0-9])(?:{'|'.join(map(re.escape, words))})(?![a-z0-9])"


def _without(name: str, words: list[str]) -> str:
    return re.sub(f"{_words(words)}[{re.escape(GAP)}]*", "", name, flags=re.IGNORECASE).strip(f"{GAP}/")


def _tidy(parts: list[str], env: str, alg: str, has_settings: bool) -> list[str]:
    """A time stamp above a run's folder may be all that marks its experiment, unless the files state the settings."""
    known = re.compile(_words([*_env_ids(env), alg]), re.IGNORECASE)
    stamped = 0 if has_settings else len(parts) - 1
    parts = parts[:stamped] + [STAMP.sub("", part) for part in parts[stamped:]]
    return [known.sub("", part).strip(GAP) for part in parts]


def _experiment_in(parts: list[str], near: range, depth: int, env: str, alg: str) -> list[str]:
    """The folders from the one that names the algorithm down, without the env, time stamps and counters."""
    naming = [index for index in near if _algorithms(parts[index]) == {alg.lower()}]
    inside = [index for index in naming if index >= len(parts) - depth]
    counter = re.compile(rf"({_words([*_env_ids(env), alg])})[_-]\d+$", re.IGNORECASE)
    names = []
    for part in parts[min(inside or naming[:1], default=len(parts)) :]:
        name = _without(counter.sub(r"\1", STAMP.sub("", part).strip(GAP)), _env_names(env))
        if name and name.lower() != alg.lower():
            names.append(name)
    return names
