"""Algorithms outside the training loop."""

from toys import Match

from benchsuite.algorithms import IWPG
from benchsuite.envs.making import make_simulator
from benchsuite.envs.source import resolve_env
from benchsuite.envs.spaces import ActionLayout, ObservationLayout
from benchsuite.envs.vector import VectorEnv
from benchsuite.learning import Setup
from benchsuite.ranks import Ranks


def build(kind, env, **settings):
    """An algorithm with its class defaults, outside any loop."""
    settings = kind.Settings(**{"num_envs": 2, **settings})
    return kind(
        Setup(
            settings,
            ObservationLayout(env.observation_space),
            ActionLayout(env.action_space),
            Ranks(1, settings.num_envs),
            0,
        )
    )


def collect(algorithm, env, update=False, **kwargs):
    """Take one rollout. Without `update`, only fill the batch."""
    envs = VectorEnv(make_simulator(resolve_env(env), algorithm.settings.num_envs, kwargs), 0)
    if not update:
        algorithm.update = lambda: None
    algorithm.start_epoch(1)
    for _ in range(algorithm.settings.update_steps // algorithm.settings.num_envs):
        observations = envs.observations
        actions = algorithm.act(observations)
        algorithm.observe(observations, actions, envs.step(actions))
    return algorithm.batch.whole()


def box_agent(kind=IWPG, **settings):
    return build(kind, Match("Box"), **{"steps_per_epoch": 64, **settings})
