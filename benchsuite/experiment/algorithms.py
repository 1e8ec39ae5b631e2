"""What the user named as `alg`. Built-in algorithms are described here without importing them, and torch with them."""

from dataclasses import dataclass, replace
from typing import Any

from benchsuite.envs.naming import callable_name
from benchsuite.errors import BadInput, suggest
from benchsuite.experiment import settings

ANY_ACTIONS = ("Box", "unbounded Box", "Discrete", "MultiDiscrete", "MultiBinary")


@dataclass(frozen=True, eq=False)
class AlgorithmSource:
    name: str
    target: Any
    """`module:Class` of a built-in algorithm, a user's subclass, or a training function."""
    settings_class: type[settings.RunSettings]
    actions: tuple[str, ...] | None = ANY_ACTIONS
    """The action spaces that it serves. None is a training function, which is left to decide."""
    revision: int = 1
    """Raised when a fix changes results, so that runs from before the fix are not reused."""
    parent: str | None = None
    """The built-in algorithm whose defaults a subclass takes."""

    @property
    def is_function(self) -> bool:
        return self.actions is None


BUILT_IN = {
    source.name: source
    for source in (
        AlgorithmSource("ppo", "benchsuite.algorithms.ppo:PPO", settings.PPOSettings),
        AlgorithmSource("iwpg", "benchsuite.algorithms.iwpg:IWPG", settings.OnPolicySettings),
        AlgorithmSource("npg", "benchsuite.algorithms.npg:NPG", settings.NPGSettings),
        AlgorithmSource("trpo", "benchsuite.algorithms.trpo:TRPO", settings.TRPOSettings),
        AlgorithmSource("a2c", "benchsuite.algorithms.a2c:A2C", settings.OnPolicySettings),
        AlgorithmSource("vpg", "benchsuite.algorithms.a2c:A2C", settings.OnPolicySettings),
        AlgorithmSource("ddpg", "benchsuite.algorithms.ddpg:DDPG", settings.DDPGSettings, ("Box",)),
        AlgorithmSource("td3", "benchsuite.algorithms.td3:TD3", settings.TD3Settings, ("Box",)),
        AlgorithmSource("sac", "benchsuite.algorithms.sac:SAC", settings.SACSettings, ("Box",)),
        AlgorithmSource("dqn", "benchsuite.algorithms.dqn:DQN", settings.DQNSettings, ("Discrete",)),
        AlgorithmSource("r2d1", "benchsuite.algorithms.r2d1:R2D1", settings.R2D1Settings, ("Discrete",)),
    )
}


def resolve_algorithm(alg: Any) -> AlgorithmSource:
    if isinstance(alg, str):
        if alg.lower() not in BUILT_IN:
            raise BadInput(f"Unknown algorithm {alg!r}. {suggest(alg, BUILT_IN)}")
        return BUILT_IN[alg.lower()]
    if not callable(alg):
        raise BadInput(f"alg must be a name such as 'ppo', an algorithm class or a training function, not {alg!r}.")
    by_target = {source.target: source for source in reversed(BUILT_IN.values())}
    lineage = [f"{kind.__module__}:{kind.__qualname__}" for kind in getattr(alg, "__mro__", ())]
    parent = next((by_target[name] for name in lineage if name in by_target), None)
    if parent is None:
        if any(name.startswith("benchsuite.algorithms") for name in lineage):
            raise BadInput(f"Derive {alg.__name__} from one of the built-in algorithms, which gives it its defaults.")
        source = AlgorithmSource(callable_name(alg), alg, getattr(alg, "Settings", settings.FunctionSettings), None)
        base = settings.RunSettings
    elif lineage[0] == parent.target:
        return parent
    else:
        source = replace(parent, name=alg.__name__, target=alg, settings_class=alg.Settings, parent=parent.name)
        base = parent.settings_class
    if not (isinstance(source.settings_class, type) and issubclass(source.settings_class, base)):
        raise BadInput(f"{source.name}.Settings must be a subclass of {base.__module__}.{base.__name__}.")
    return source
