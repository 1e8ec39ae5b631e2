"""What the user named as `env`, in a form that any worker can make envs from."""

import dataclasses
import pickle
import re
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from importlib import import_module
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from benchsuite import pickling
from benchsuite.envs import HAS_BULLET
from benchsuite.envs.atari import is_preprocessed, make_atari
from benchsuite.envs.installed import SCRIPT_MODULE, is_installed
from benchsuite.envs.legacy import LegacyEnv, find_legacy
from benchsuite.envs.native.protocol import VectorMaker, call_for_one, is_vector
from benchsuite.envs.native.single import OneOfVector
from benchsuite.envs.teams.env import TeamEnv
from benchsuite.envs.teams.finding import named_maker, registered_team, registry
from benchsuite.envs.wrappers import Env, ReplacedLimit, has_agents, inner_time_limits, insert_meter
from benchsuite.envs.wrapping import Wrapper, wrap
from benchsuite.errors import BadInput, suggest
from benchsuite.extras import needs_extra

FAMILIES = {
    r"gymnasium\.envs\.(classic_control|box2d|toy_text)": "classic_control",
    r"gymnasium\.envs\.mujoco": "mujoco",
    r"ale_py\.": "atari",
    r"pybullet_envs_gymnasium\.gym_(locomotion|pendulum)": "bullet_locomotion",
    r"pybullet_envs_gymnasium\.gym_manipulator|benchsuite\.envs\.bullet\.kuka": "bullet_manipulation",
    r"mpe2\.": "mpe",
}
BULLET_FROM_CONDA = """Where PyBullet has no wheel, that compiles C++ for some minutes. A conda env needs no compiler:
  conda install -c conda-forge pybullet && pip install --no-deps 'pybullet-envs-gymnasium>=0.6,<0.7'"""


@dataclasses.dataclass(frozen=True, eq=False)
class EnvSource:
    name: str
    maker: EnvSpec | Callable[..., Any]
    wrappers: tuple[Wrapper, ...] = ()
    is_masked: bool = False  # whether its action masks are obeyed
    reads_state: bool = False  # whether a parallel env's `state()` is a part of its flat observations

    @property
    def entry_point(self) -> str:
        """Of a registered env that an installed package provides."""
        entry_point = getattr(self.maker, "entry_point", None)
        return entry_point if isinstance(entry_point, str) else ""

    @property
    def family(self) -> str | None:
        return next((family for pattern, family in FAMILIES.items() if re.match(pattern, self.entry_point)), None)

    @property
    def is_stock(self) -> bool:
        """Whether it is an id of a known family, with no wrapper of the user's."""
        return self.family is not None and not self.wrappers and not getattr(self.maker, "additional_wrappers", ())

    def with_settings(self, settings: Any) -> "EnvSource":
        # A training function's further settings are its own business.
        is_masked = "action_masks" in type(settings).model_fields and settings.action_masks
        reads_state = getattr(type(settings), "reads_state", None) is not None and settings.reads_state
        return dataclasses.replace(self, wrappers=settings.wrappers, is_masked=is_masked, reads_state=reads_state)

    def make(self, kwargs: Mapping[str, Any], time_limit: int | None = None) -> tuple[Env, int | None]:
        """An env without its time limit, and the limit: the caller counts steps, so that it can save the count."""
        task, limit = self.make_task(kwargs, time_limit)
        return self.wrap(task, limit), limit

    def wrap(self, task: Env, time_limit: int | None) -> Env:
        if isinstance(task, TeamEnv) and self.wrappers:
            from benchsuite.envs.teams.wrapping import wrap_team  # it needs an extra

            return wrap_team(task, time_limit, self.wrappers, self.reads_state)
        return wrap(task, time_limit, self.wrappers)

    def make_task(self, kwargs: Mapping[str, Any], time_limit: int | None = None) -> tuple[Env, int | None]:
        """The same without `wrappers`."""
        if isinstance(self.maker, EnvSpec) and self.family == "atari" and not is_preprocessed(self.maker):
            env = make_atari(self.maker, kwargs)
        elif isinstance(self.maker, EnvSpec):
            env = gymnasium.make(self.maker, disable_env_checker=True, **kwargs)
        else:
            env = _call(self.maker, kwargs)
        if not all(hasattr(env, name) for name in ("reset", "step", "observation_space", "action_space")):
            raise BadInput(
                f"{self.name} must make an env with reset, step, observation_space and action_space, but it made "
                f"{env!r}."
            )
        if has_agents(env):
            return TeamEnv(env, self.is_masked, self.reads_state), time_limit
        env = env if isinstance(env, gymnasium.Env) else LegacyEnv(env)
        limits = []
        while type(env) in (TimeLimit, OrderEnforcing, PassiveEnvChecker):
            limits += [env._max_episode_steps] if isinstance(env, TimeLimit) else []
            env = env.env  # type: ignore[attr-defined]
        if any(kind.__module__.startswith("pybullet_envs_gymnasium") for kind in type(env.unwrapped).__mro__):
            from benchsuite.envs.bullet.stock import FreshEpisodes

            env = FreshEpisodes(env)
        if time_limit and inner_time_limits(env):
            env = ReplacedLimit(env, time_limit)
        insert_meter(env)
        return env, time_limit or min(limits, default=None)

    def make_limited(self, kwargs: Mapping[str, Any], time_limit: int | None = None) -> Env:
        env, limit = self.make(kwargs, time_limit)
        return TimeLimit(env, limit) if limit else env


def _call(function: Callable[..., Any], kwargs: Mapping[str, Any]) -> Any:
    made = call_for_one(function, kwargs)
    if not is_vector(made):
        return made
    with closing(made):
        maker = VectorMaker(function, kwargs, made)
    return OneOfVector(maker)


def resolve_env(env: Any) -> EnvSource:
    """From an id of Gymnasium's or PettingZoo's, `"module:Id"`, or a class or function that makes an env."""
    if isinstance(env, EnvSource):
        return env
    if isinstance(env, ModuleType) and hasattr(env, "parallel_env"):
        env = env.parallel_env
    if not isinstance(env, str):
        if not callable(env):
            raise BadInput(
                f"env must be a Gymnasium id, or a class or function that makes an env, not {env!r}. "
                "Each run makes its own envs."
            )
        return EnvSource(*named_maker(env))
    module, _, name = env.rpartition(":")
    is_bullets = re.fullmatch(r"(pybullet_envs\w*:)?\w+BulletEnv-v\d+", env)
    if is_bullets and not HAS_BULLET and name not in gymnasium.registry:
        raise BadInput(f"{name} needs {needs_extra('bullet')}\n{BULLET_FROM_CONDA}")
    try:
        imported = import_module(module) if module else None
    except ImportError as error:
        raise BadInput(f"The env {env!r} names a module that can't be imported: {error}.") from None
    if name not in gymnasium.registry and re.match(r"ALE/|\w+NoFrameskip-v", name):
        try:
            import_module("ale_py")  # it registers the games
        except ImportError:
            raise BadInput(f"{name} needs {needs_extra('atari')}") from None
    if name in gymnasium.registry:
        return EnvSource(name, loaded_spec(gymnasium.registry[name]))
    if team := registered_team(name):
        return EnvSource(*team)
    maker = find_legacy(name) or getattr(imported, name, None)
    if isinstance(maker, ModuleType) or (name == "parallel_env" and callable(maker)):
        return resolve_env(maker)
    if callable(maker):
        return EnvSource(name, maker)
    if imported is not None:
        raise BadInput(
            f"Importing {module} registered no env {name!r} with Gymnasium. The package may register its envs in a "
            f"submodule or by a function that you must call first, or be for the old gym. "
            f"{suggest(name, gymnasium.registry)}"
        )
    raise BadInput(
        f"Unknown env {name!r}. "
        f"{suggest(name, [*gymnasium.registry, *registry()])} For an env from another package, write 'package:{name}'."
    )


def loaded_spec(spec: EnvSpec) -> EnvSpec:
    """Load an entry point in the user's own code, so that it can be fingerprinted and sent to workers."""
    if isinstance(spec.entry_point, str) and not is_installed(spec.entry_point.partition(":")[0]):
        try:
            return dataclasses.replace(spec, entry_point=resolve_name(spec.entry_point))
        except (ImportError, AttributeError, ValueError) as error:
            raise BadInput(f"The entry point of {spec.id}, {spec.entry_point!r}, can't be loaded: {error}.") from None
    return spec


def export_registry() -> dict[str, bytes]:
    """The registered ids, for a user's code that calls `gymnasium.make` in a worker."""
    specs = {}
    for name, spec in gymnasium.registry.items():
        in_script = isinstance(spec.entry_point, str) and spec.entry_point.startswith(("__main__:", SCRIPT_MODULE))
        with suppress(Exception):  # an unrelated id that can't be sent must not stop this run
            specs[name] = pickling.dumps(loaded_spec(spec) if in_script else spec)
    return specs


def import_registry(specs: Mapping[str, bytes]) -> None:
    for name, spec in specs.items():
        with suppress(ImportError):
            gymnasium.registry[name] = pickle.loads(spec)
