"""Which agents share a policy."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from benchsuite.envs.spaces import ObservationLayout, Space
from benchsuite.envs.teams.layout import AgentSpaces
from benchsuite.errors import BadInput

Choice = str | tuple[str, ...] | Callable[[str], Any]


def assign_policies(choice: Choice, agents: AgentSpaces) -> list[str]:
    """The name of each agent's policy, by the setting `policies`."""
    if callable(choice):
        policies = [choice(name) for name in agents]
    elif not isinstance(choice, str):
        policies = _by_patterns(choice, list(agents))
    elif choice == "by_kind":
        policies = _by_kind(agents)
    else:
        policies = [name if choice == "separate" else "shared" for name in agents]
    firsts: dict[str, str] = {}
    for name, policy in zip(agents, policies):
        if not isinstance(policy, str) or not policy:
            raise BadInput(f"policies must give each agent the name of a policy, but gives {name} {policy!r}.")
        first = firsts.setdefault(policy, name)
        if not _are_alike(agents[first], agents[name]):
            raise BadInput(
                f"{first} and {name} can't share the policy {policy!r}, since their spaces differ: {agents[first]} and "
                f"{agents[name]}. Give them separate policies, or pad their spaces with a wrapper."
            )
    return policies


def _are_alike(one: tuple[Space, Space], other: tuple[Space, Space]) -> bool:
    """Equal Dict spaces may have their keys in another order, and then flatten differently."""
    orders = [[leaf.path for leaf in ObservationLayout(seen).leaves] for seen, _ in (one, other)]
    return one == other and orders[0] == orders[1]


def _by_kind(agents: AgentSpaces) -> list[str]:
    """A kind is a name without its number. Where the spaces of a kind differ, its agents each get their own policy."""
    kinds = {name: re.sub(r"[\W_]?\d+$", "", name) or "agent" for name in agents}
    examples = {kind: agents[name] for name, kind in kinds.items()}
    mixed = {kind for name, kind in kinds.items() if not _are_alike(agents[name], examples[kind])}
    return [name if kind in mixed else kind for name, kind in kinds.items()]


def _by_patterns(entries: tuple[str, ...], names: list[str]) -> list[str]:
    """Each entry is `pattern=policy`. Their order must not count, since it is no part of a run's identity."""
    pairs = [entry.rsplit("=", 1) for entry in entries]
    for pattern, _ in pairs:
        if not any(name == pattern or fnmatchcase(name, pattern) for name in names):
            raise BadInput(f"policies has {pattern!r}, which matches none of the agents {', '.join(names)}.")
    policies = []
    for name in names:
        exact = {policy for pattern, policy in pairs if name == pattern}
        found = sorted(exact or {policy for pattern, policy in pairs if fnmatchcase(name, pattern)})
        if len(found) != 1:
            raise BadInput(f"policies must give {name} one policy, but gives it {' and '.join(found) or 'none'}.")
        policies += found
    return policies
