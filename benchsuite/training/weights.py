"""An algorithm's weights as files hold them, and starting from another run's."""

from typing import Any

from torch import nn

from benchsuite.algorithms.base import Algorithm
from benchsuite.errors import BadInput
from benchsuite.learning.targets import Target
from benchsuite.saving.state import EXTRA_STATE, restore_values, save_values

MUST_MATCH = ("kind", "activation", "dueling", "atoms", "policies")  # these change what weights of one shape mean


def other_networks(algorithm: Algorithm) -> dict[str, Any]:
    """The weights that are not the policy's, such as a critic's."""
    public = {name: value for name, value in vars(algorithm).items() if not name.startswith("_")}
    modules = {name: value for name, value in public.items() if isinstance(value, nn.Module)}
    return save_values({name: module for name, module in modules.items() if module is not algorithm.policy.actor})


def take_weights(algorithm: Algorithm, policy: dict[str, Any], networks: dict[str, Any]) -> None:
    """Start from another run's saved policy and, with `init_critics`, its other networks."""
    _check_policy(policy, algorithm.policy.as_data())
    algorithm.policy.load_state_dict(policy["state"])
    wanted = other_networks(algorithm) if algorithm.settings.init_critics else {}
    for name, own in wanted.items():
        theirs = networks.get(name, {})
        if _shapes(theirs) != _shapes(own):
            raise BadInput(
                f"init_from has {_shapes(theirs) or 'nothing'} for `{name}`, but this run needs {_shapes(own)}. "
                "To take the policy alone, set init_critics to false."
            )
        restore_values(vars(algorithm), {name: theirs})
    for part in vars(algorithm).values():
        if isinstance(part, Target):
            part.follow(1)


def _check_policy(theirs: dict[str, Any], ours: dict[str, Any]) -> None:
    their_agents, our_agents = _agents(theirs), _agents(ours)
    if their_agents != our_agents:
        raise BadInput(f"init_from has a policy for the agents {their_agents}, but this run's are {our_agents}.")
    found = _shapes(theirs["state"]["actor"])
    needed = _shapes(ours["state"]["actor"])
    if found != needed:
        raise BadInput(f"init_from has a policy of {found}, but this run needs {needed}.")
    for name in MUST_MATCH:
        their_value = theirs["architecture"].get(name)
        our_value = ours["architecture"].get(name)
        if their_value != our_value:
            raise BadInput(f"init_from has a policy whose {name} is {their_value}, but this run's is {our_value}.")


def _agents(policy: dict[str, Any]) -> list[str]:
    """A team's networks know them by their place."""
    return [name for name, *_ in policy["team"]["agents"]] if "team" in policy else []


def _shapes(weights: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in weights.items() if not name.endswith(EXTRA_STATE)}
