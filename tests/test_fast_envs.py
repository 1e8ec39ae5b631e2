"""The compiled classic-control tasks and the batched MuJoCo ones are the stock tasks, bit for bit."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from support import fit_here, record, status
from test_resume import broken

from benchsuite.envs.classic import loading
from benchsuite.envs.classic.records import STARTS, TAPE
from benchsuite.envs.classic.vector import CompiledVectorEnv
from benchsuite.envs.draws import derive_seeds, first_uniforms
from benchsuite.envs.making import make_simulator, vectorize
from benchsuite.envs.simulator import GymnasiumSimulator
from benchsuite.envs.source import resolve_env
from benchsuite.errors import NotFinite
from benchsuite.seeding import derive_seed


def both(env, kwargs, limit=None, count=2):
    """As the second of two ranks."""
    fast, stock = (make_simulator(resolve_env(env), count, kwargs, limit, fast) for fast in (True, False))
    assert type(fast) is not GymnasiumSimulator and type(stock) is GymnasiumSimulator
    return [vectorize(simulator, 7, count, 2 * count) for simulator in (fast, stock)]


def at_random(envs, generator):
    space, count = envs.simulator.actions.space, envs.simulator.count
    if isinstance(space, gymnasium.spaces.Discrete):
        return generator.integers(space.n, size=(count, 1)).astype(np.float32)
    return generator.uniform(-1.2, 1.2, (count, *space.shape)).astype(np.float32)


def pumping(envs, generator):
    """Push with the motion, which reaches the goals, the walls and the speed limits."""
    actions, is_forward = at_random(envs, generator), envs.observations[:, -1:] > 0
    is_discrete = isinstance(envs.simulator.actions.space, gymnasium.spaces.Discrete)
    return 2.0 * is_forward if is_discrete else np.where(is_forward, abs(actions), -abs(actions))


def compare(fast, stock, policy, steps):
    generator = np.random.default_rng(0)
    assert np.array_equal(fast.observations, stock.observations)
    for step in range(steps):
        actions = policy(stock, generator)
        found, expected = fast.step(actions), stock.step(actions)
        for ours, theirs in zip(found[:5], expected[:5]):
            assert ours.dtype == theirs.dtype and np.array_equal(ours, theirs), step
        assert [info for info in found.infos if info] == [info for info in expected.infos if info]
    np.testing.assert_equal(fast.state_dict(), stock.state_dict())
    episodes = stock.take_finished()
    assert fast.take_finished() == episodes
    return episodes


@pytest.mark.parametrize(
    ("env", "kwargs", "policy", "terminates"),
    [
        ("CartPole-v1", {}, at_random, True),
        ("CartPole-v0", {"sutton_barto_reward": True}, at_random, True),
        ("Pendulum-v1", {}, at_random, False),
        ("Pendulum-v1", {"g": 3.7}, pumping, False),
        ("Acrobot-v1", {}, pumping, True),
        ("MountainCar-v0", {}, pumping, True),
        ("MountainCar-v0", {"goal_velocity": 0.08}, pumping, False),
        ("MountainCarContinuous-v0", {}, pumping, True),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_compiled_steps_are_the_stock_ones(env, kwargs, policy, terminates):
    fast, stock = both(env, kwargs)
    assert isinstance(fast, CompiledVectorEnv)
    episodes = compare(fast, stock, policy, TAPE + 50)
    assert episodes and any(episode.length < stock.time_limit for episode in episodes) == terminates


def test_first_states_are_drawn_again_when_they_run_out():
    assert len(compare(*both("CartPole-v1", {}, limit=2), at_random, 5 * STARTS)) == 5 * STARTS


@pytest.mark.parametrize("seed", [0, 2**32 + 5, 2**130])
def test_seeds_and_draws_in_bulk_are_numpys(seed):
    envs, episodes = np.array([[0], [16_383]]), np.array([0, 1, 2**31])
    seeds = derive_seeds(seed, "purpose", envs, episodes)
    assert seeds.tolist() == [[derive_seed(seed, "purpose", env, k) for k in episodes] for env in envs.ravel()]
    seeds = np.append(seeds, np.uint32([0, 2**32 - 1]))
    assert np.array_equal(first_uniforms(seeds, 4), [np.random.default_rng(each).random(4) for each in seeds.tolist()])


@pytest.mark.parametrize("env", ["Acrobot-v1", "MountainCarContinuous-v0"])
def test_a_checkpoint_of_stock_envs_goes_on_in_compiled_ones(env):
    fast, stock = both(env, {}, limit=30)
    generator = np.random.default_rng(1)
    for _ in range(70):
        stock.step(at_random(stock, generator))
    stock.take_finished()
    assert fast.load_state_dict(stock.state_dict()) == ([], [])
    compare(fast, stock, at_random, 70)


def test_a_run_is_the_same_on_either_and_resumes_exactly():
    run = broken("ppo", "CartPole-v1")
    fit_here("ppo", "CartPole-v1", "runs")
    assert record(run) == record(fit_here("ppo", "CartPole-v1", "stock", fast_envs=False).runs.path[0])
    assert "exact_resume" not in status(run)


def test_kept_machine_code_is_no_input_of_a_run():
    fit_here("ppo", "CartPole-v1", "first")
    loading._engine.cache_clear()  # so that the next run reads the file
    assert status(fit_here("ppo", "CartPole-v1", "second").runs.path[0])["inputs"] == {}


def test_bad_actions_are_errors():
    with pytest.raises(NotFinite, match="observation"):
        both("Pendulum-v1", {})[0].step(np.float32([[0], [np.nan]]))
    fast, _ = both("Acrobot-v1", {})
    with pytest.raises(ValueError, match="Discrete"):
        fast.step(np.float32([[0], [3]]))
    with pytest.raises(ValueError, match="Discrete"):
        fast.simulator.step([0], np.array([0.5]))


def test_a_patched_env_is_followed_or_left_to_itself(monkeypatch):
    monkeypatch.setattr(AcrobotEnv, "LINK_MASS_2", 1.5)
    compare(*both("Acrobot-v1", {}), at_random, 20)
    monkeypatch.setattr(AcrobotEnv, "book_or_nips", "nips")
    assert type(make_simulator(resolve_env("Acrobot-v1"), 1, {})) is GymnasiumSimulator
    step = CartPoleEnv.step
    monkeypatch.setattr(CartPoleEnv, "step", lambda self, action: step(self, action))
    assert type(make_simulator(resolve_env("CartPole-v1"), 1, {})) is GymnasiumSimulator


def test_atari_shows_what_gymnasiums_preprocessing_does():
    source = resolve_env("ALE/Breakout-v5")
    ours, _ = source.make({})
    stock = FrameStackObservation(AtariPreprocessing(gymnasium.make(source.name, frameskip=1)), 4)
    np.testing.assert_equal(ours.reset(seed=3), stock.reset(seed=3))
    for action in np.random.default_rng(0).integers(4, size=60):
        np.testing.assert_equal(ours.step(action), stock.step(action))


OTHERWISE = {"exclude_current_positions_from_observation": False, "ctrl_cost_weight": 0.3, "forward_reward_weight": 2}


@pytest.mark.parametrize(
    ("env", "kwargs", "terminates"),
    [
        ("HalfCheetah-v5", {}, False),
        ("HalfCheetah-v5", OTHERWISE | {"frame_skip": 2}, False),
        ("Swimmer-v5", {}, False),
        ("Hopper-v5", {}, True),
        ("Hopper-v5", OTHERWISE | {"healthy_state_range": (-3, 3), "healthy_reward": 2}, True),
        ("Walker2d-v5", {}, True),
        ("Walker2d-v5", {"terminate_when_unhealthy": False}, False),
        ("Ant-v5", {}, True),
        ("Ant-v5", OTHERWISE | {"include_cfrc_ext_in_observation": False, "main_body": "aux_1"}, True),
    ],
)
def test_batched_mujoco_steps_and_infos_are_the_stock_ones(env, kwargs, terminates):
    episodes = compare(*both(env, kwargs, limit=60), at_random, 130)
    assert episodes[0].info and any(episode.length < 60 for episode in episodes) == terminates
