"""Vectorising, seeding, flattening, and the env families."""

import random
import sys

import gym
import gymnasium
import gymnasium.utils.env_checker
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support import fit_here, record
from toys import Counter

from benchsuite import load_policy
from benchsuite.envs.making import make_simulator
from benchsuite.envs.simulator import GymnasiumSimulator
from benchsuite.envs.source import resolve_env
from benchsuite.envs.spaces import ActionLayout, ObservationLayout, build_space, describe_space
from benchsuite.envs.vector import VectorEnv

ROBOTS = ["Hopper", "Walker2D", "HalfCheetah", "Ant", "Humanoid", "Reacher", "Pusher"]
simple_spaces = st.sampled_from(
    [
        spaces.Box(-1, 1, (2, 2)),
        spaces.Discrete(3, start=-1),
        spaces.MultiBinary(2),
        spaces.MultiDiscrete([2, 3]),
        spaces.Box(0, 255, (2, 2, 1), np.uint8),
    ]
)
any_spaces = st.recursive(
    simple_spaces,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zab"), inner, min_size=1).map(lambda parts: spaces.Dict(list(parts.items())))
    ),
    max_leaves=5,
)


@given(any_spaces)
def test_the_one_flattening_round_trips_also_through_a_saved_space(space):
    space.seed(0)
    observation = space.sample()
    layout = ObservationLayout(space)
    rebuilt = ObservationLayout(build_space(describe_space(space)))
    reordered = dict(reversed(observation.items())) if isinstance(observation, dict) else observation
    (row,) = layout.flatten([observation])
    assert np.array_equal(rebuilt.flatten([reordered])[0], row)
    assert gymnasium.utils.env_checker.data_equivalence(layout.unflatten(row), observation, exact=True)
    for leaf in layout.leaves:
        part = observation
        for key in leaf.path:
            part = part[key]
        assert np.array_equal(row[leaf.columns], spaces.flatten(leaf.space, part))


def test_actions_fill_uneven_bounds_and_unbounded_ones_are_left_alone():
    layout = ActionLayout(spaces.Box(np.float32([2, -10, -np.inf]), np.float32([6, 0, np.inf])))
    assert layout.to_env(np.float32([[-1, 1, 50], [0, -3, -2]])).tolist() == [[2, 0, 50], [4, -10, -2]]


def test_no_two_envs_or_episodes_share_a_stream_and_ranks_change_nothing():
    def starts(seed, first=0, count=8):
        envs = VectorEnv(make_simulator(resolve_env("CartPole-v1"), count, {}, time_limit=1), seed, first, 8)
        return np.stack([envs.observations, envs.step(np.zeros((count, 1))).observations], 1)

    assert len(np.unique(np.concatenate([starts(0), starts(1)]).reshape(-1, 4), axis=0)) == 32
    assert np.array_equal(starts(0, 4, 4), starts(0)[4:])


@pytest.mark.parametrize(
    ("kwargs", "limit", "terminated"), [({"length": 3}, None, True), ({}, 3, False), ({"length": 3}, 3, True)]
)
def test_no_transition_links_a_final_observation_to_a_reset_one(kwargs, limit, terminated):
    envs, seen = VectorEnv(make_simulator(resolve_env(Counter), 1, kwargs, limit), 0), []
    for _ in range(5):
        before, step = envs.observations.item(), envs.step(np.zeros((1, 1)))
        seen.append((before, step.reached.item(), step.terminated.item(), step.ended.item()))
    assert seen == [
        (0, 1, False, False),
        (1, 2, False, False),
        (2, 3, terminated, True),
        (0, 1, False, False),
        (1, 2, False, False),
    ]


def compare_with_stock(robot, policy, seeds):
    """Episodes that follow each other in one batch, each against a stock env that has had one throwaway reset."""
    fast = make_simulator(resolve_env(f"{robot}BulletEnv-v0"), 2, {})
    assert not isinstance(fast, GymnasiumSimulator)
    for seed in seeds:
        stock = gymnasium.make(f"{robot}BulletEnv-v0")
        stock.reset(seed=0)  # unseeded, the stock env would differ from itself now and then
        (observation, _), batch = stock.reset(seed=seed), fast.reset([0, 1], [99, seed])
        assert batch[1] == pytest.approx(observation, abs=1e-4)
        terminated = truncated = False
        while not (terminated or truncated):
            action = policy(observation)
            observation, reward, terminated, truncated, _ = stock.step(action)
            batch, rewards, ends, _ = fast.step([0, 1], np.array([-action, action]))
            assert max(np.abs(batch[1] - observation).max(), abs(rewards[1] - reward)) < 1e-4 and ends[1] == terminated
        stock.close()
    assert fast.time_limit == stock.spec.max_episode_steps
    fast.close()


@pytest.mark.parametrize("robot", ROBOTS)
def test_fast_stepping_is_the_stock_task(robot):
    space = gymnasium.make(f"{robot}BulletEnv-v0").action_space
    space.seed(0)
    compare_with_stock(robot, lambda _: space.sample(), range(1 if robot in ("HalfCheetah", "Ant") else 4))


def test_also_under_a_trained_policy():
    run = fit_here("ppo", "HopperBulletEnv-v0", "runs", total_steps=16_000, steps_per_epoch=1000, num_envs=8).runs
    assert run.score[0] > 60  # a random policy gets 20
    compare_with_stock("Hopper", load_policy(run.path[0]).act, range(3))


@pytest.mark.parametrize(
    ("robot", "fast", "seeds"),
    [("Hopper", False, 2), ("Humanoid", True, 8), ("Humanoid", False, 4), ("Pusher", True, 4), ("Kuka", True, 2)],
)
def test_an_episode_depends_on_its_seed_alone(robot, fast, seeds):
    simulator = make_simulator(resolve_env(f"{robot}BulletEnv-v0"), 1, {}, fast=fast)
    assert isinstance(simulator, GymnasiumSimulator) == (not fast or robot == "Kuka")

    def episode(seed):
        random.seed(), np.random.seed()
        simulator.reset([0], [seed])
        actions = np.random.default_rng(seed).uniform(-1, 1, (130, 1, simulator.actions.size)).astype(np.float32)
        return [np.append(*simulator.step([0], action)[:2]).tolist() for action in actions]

    forward = [episode(seed) for seed in range(seeds)]
    assert forward == [episode(seed) for seed in reversed(range(seeds))][::-1] and forward[0] != forward[1]


def test_kuka_needs_no_old_packages_keeps_its_memory_and_pays_as_the_original(monkeypatch):
    for module in ("gym", "pkg_resources"):
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "benchsuite.envs.bullet.kuka", raising=False)
    env = gymnasium.make("KukaBulletEnv-v0")
    assert (env.observation_space.shape, env.action_space.shape) == ((9,), (3,))
    env.reset(seed=0)
    before = psutil.Process().memory_info().rss
    for seed in range(200):
        env.reset(seed=seed)
    assert psutil.Process().memory_info().rss - before < 5e6
    # PyBullet's own KukaGymEnv, with this block and these actions, lands after 555 steps with a return of -2457.46.
    env.reset(seed=0)
    generator, rewards, landed = np.random.default_rng(1), [], False
    while not landed:
        _, reward, landed, *_ = env.step(generator.uniform(-1, 1, 3))
        rewards.append(reward)
    assert (len(rewards), sum(rewards)) == (555, pytest.approx(-2457.46, abs=0.5))


class Old(gym.Env):
    observation_space, action_space = gym.spaces.Dict(x=gym.spaces.Box(0, 1, (1,))), gym.spaces.Discrete(2)

    def __init__(self, pay):
        self.pay = pay

    def seed(self, seed):
        self.generator = np.random.default_rng(seed)

    def reset(self):
        return {"x": self.generator.random(1)}

    def step(self, action):
        return self.reset(), self.pay, False, {}


def test_an_env_for_the_old_gym_works():
    gym.register("Old-v0", Old, kwargs={"pay": 2}, max_episode_steps=7)
    first, second = (fit_here("ppo", "Old-v0", folder).runs for folder in "ab")
    assert first.score[0] == 14 and record(first.path[0]) == record(second.path[0])


def test_mujoco_trains():
    assert np.isfinite(fit_here("sac", "HalfCheetah-v5", "runs", max_episode_steps=20, warmup_steps=250).runs.score[0])


def test_atari_has_the_standard_preprocessing_and_raw_scores():
    simulator = make_simulator(resolve_env("ALE/SpaceInvaders-v5"), 1, {})
    assert (simulator.observations.space.shape, simulator.observations.stack, simulator.time_limit) == (
        (4, 84, 84),
        4,
        27_000,
    )
    envs, lives, generator = VectorEnv(simulator, 0), set(), np.random.default_rng(0)
    rewards = []
    while not envs.finished:
        rewards.append(envs.step(generator.integers(6, size=(1, 1))).rewards.item())
        lives.add(simulator.infos[0]["lives"])
    assert lives >= {1, 2, 3} and max(rewards) > 1 and envs.finished[0].total_reward == sum(rewards)


def test_a_pybullet_env_never_joins_a_physics_server(monkeypatch):
    import pybullet

    modes, connect = [], pybullet.connect
    monkeypatch.setattr(pybullet, "connect", lambda mode, **options: modes.append(mode) or connect(mode, **options))
    resolve_env("HopperBulletEnv-v0").make({})[0].close()
    assert modes == [pybullet.DIRECT] != [pybullet.SHARED_MEMORY]
