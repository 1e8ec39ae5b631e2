"""What the user named as `alg`. Built-in algorithms are described here without importing them, and torch with them."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

from benchsuite.envs.naming import callable_name
from benchsuite.errors import BadInput, suggest
from benchsuite.experiment import offline_settings, settings, team_settings  # noqa: F401 (they declare algorithms)


@dataclass(frozen=True, eq=False)
class AlgorithmSource:
    name: str
    target: Any
    """`module:Class` of a built-in algorithm, a user's subclass, or a training function."""
    settings_class: type[settings.RunSettings]
    actions: tuple[str, ...] | None = settings.ANY_ACTIONS
    """The action spaces that it serves. None is a training function, which is left to decide."""
    revision: int = 1
    """Raised when a fix changes results, so that runs from before the fix are not reused."""
    defaults: str | None = None
    """The file of defaults that it takes, which for a subclass is its parent's."""

    @property
    def is_users(self) -> bool:
        return not isinstance(self.target, str)

    @property
    def is_function(self) -> bool:
        return self.actions is None


BUILT_IN = {name: AlgorithmSource(name, *declared, defaults=name) for name, declared in settings.DECLARED.items()}
BASES = (
    replace(BUILT_IN["iwpg"], target="benchsuite.algorithms.on_policy:OnPolicy"),
    replace(
        BUILT_IN["ddpg"],
        target="benchsuite.algorithms.actor_critic:ActorCritic",
        settings_class=settings.ActorCriticSettings,
    ),
    AlgorithmSource("OffPolicy", "benchsuite.algorithms.off_policy:OffPolicy", settings.OffPolicySettings),
)


def resolve_algorithm(alg: Any) -> AlgorithmSource:
    if isinstance(alg, str):
        if alg.lower() not in BUILT_IN:
            raise BadInput(f"Unknown algorithm {alg!r}. {suggest(alg, BUILT_IN)}")
        return BUILT_IN[alg.lower()]
    if not callable(alg):
        raise BadInput(f"alg must be a name such as 'ppo', an algorithm class or a training function, not {alg!r}.")
    lineage = [f"{kind.__module__}:{kind.__qualname__}" for kind in getattr(alg, "__mro__", ())]
    if not any(name.startswith("benchsuite.algorithms") for name in lineage):
        source = AlgorithmSource(callable_name(alg), alg, getattr(alg, "Settings", settings.FunctionSettings), None)
        return _with_settings_from(settings.RunSettings, source)
    by_target = {source.target: source for source in (*reversed(BUILT_IN.values()), *BASES)}
    parent = next((by_target[name] for name in lineage if name in by_target), None)
    if parent is None:
        raise BadInput(f"Derive {alg.__name__} from a built-in algorithm, or from OnPolicy, OffPolicy or ActorCritic.")
    if inspect.isabstract(alg):
        raise BadInput(f"{alg.__name__} must define {' and '.join(sorted(alg.__abstractmethods__))}.")
    if lineage[0] == parent.target:
        return parent
    source = replace(parent, name=alg.__name__, target=alg, settings_class=alg.Settings, actions=_served(alg, parent))
    return _with_settings_from(parent.settings_class, source)


def _served(alg: Any, parent: AlgorithmSource) -> tuple[str, ...] | None:
    served = getattr(alg, "action_spaces", parent.actions)
    if not isinstance(served, list | tuple) or not set(served) <= set(settings.ANY_ACTIONS):
        raise BadInput(f"{alg.__name__}.action_spaces must be a tuple of some of {settings.ANY_ACTIONS}.")
    return tuple(served)


def _with_settings_from(base: type, source: AlgorithmSource) -> AlgorithmSource:
    if not (isinstance(source.settings_class, type) and issubclass(source.settings_class, base)):
        raise BadInput(f"{source.name}.Settings must be a subclass of {base.__module__}.{base.__name__}.")
    return source
