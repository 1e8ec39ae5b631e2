"""What making a parallel env once, and taking a step in it, shows about it."""

import copy
from contextlib import suppress
from typing import Any

from benchsuite.envs.masks import KEY, is_in_observations
from benchsuite.envs.spaces import action_kind
from benchsuite.envs.teams.env import TeamEnv
from benchsuite.errors import BadInput
from benchsuite.experiment.algorithms import AlgorithmSource
from benchsuite.experiment.team_settings import TeamSettings


def check_pairing(algorithm: AlgorithmSource, env: Any) -> None:
    is_for_teams = issubclass(algorithm.settings_class, TeamSettings)
    if isinstance(env, TeamEnv) and not is_for_teams:
        raise BadInput(f"This env has many agents, but {algorithm.name} is for one. Use ippo, mappo or qmix.")
    if is_for_teams and not isinstance(env, TeamEnv):
        raise BadInput(f"{algorithm.name} is for a PettingZoo parallel env, but this env has one agent.")


def try_team(algorithm: AlgorithmSource, env: TeamEnv, reads_state: bool) -> list[str]:
    """Refuses what the algorithm can't learn from, and returns warnings."""
    layout, served = env.layout, algorithm.actions or ()
    for agent in layout.agents:
        if action_kind(agent.actions.space) not in served:
            raise BadInput(
                f"{algorithm.name} can't act in {agent.actions.space}, the space of {agent.name}. It serves these "
                f"action spaces: {', '.join(served)}."
            )
    warnings = []
    if not layout.is_masked and _publishes_masks(env):
        warnings.append("The env publishes action masks. Set action_masks=True, or agents will take illegal actions.")
    if reads_state and not layout.state and _has_state(env):
        warnings.append("The env has a state() but no state_space, so training sees the agents' observations instead.")
    _try_a_step(env)
    return warnings


def _publishes_masks(env: TeamEnv) -> bool:
    env.reset(seed=0)  # which refuses a reset of another form
    _, infos = env.env.reset(seed=0)
    in_infos = any(KEY in infos.get(key, {}) for key in env.keys)
    return in_infos or any(is_in_observations(agent.observations.space) for agent in env.layout.agents)


def _has_state(env: TeamEnv) -> bool:
    env.reset(seed=0)
    with suppress(Exception):  # most have none, and say so in many ways
        return env.env.state() is not None
    return False


def _try_a_step(env: TeamEnv) -> None:
    row, _ = env.reset(seed=0)
    space = copy.deepcopy(env.action_space)
    space.seed(0)
    joint = space.sample()
    for agent in env.layout.agents:
        if agent.masks:
            legal = agent.masks.made_legal(row[agent.mask_columns] != 0, agent.action_in(joint))
            joint[agent.action_columns] = getattr(legal, "flat", legal)
    try:
        env.step(joint)
    except BadInput:
        raise
    except Exception:  # the env may reject this action; the run tells of real errors
        return
