"""Scores are the task's own, whatever wrappers lie around it."""

import random
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces, wrappers
from stable_baselines3.common.atari_wrappers import AtariWrapper
from support import TINY, fit_here, last_checkpoint, run_on_ranks, two_cores
from toys import Counter, Match, SavesItself

from benchsuite import BadInput, Model, RunsFailed, get_defaults, load_policy, peers
from benchsuite.envs.making import make_simulator
from benchsuite.envs.source import resolve_env
from benchsuite.envs.statistics import moments_of, pooled
from benchsuite.learning.randomness import seed_globals
from benchsuite.training import trials


class Guess(gymnasium.Env):
    """One step. It shows 100 or 102, and naming which earns 10."""

    observation_space, action_space = spaces.Box(0, 200, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = int(self.np_random.integers(2))
        return np.float32([100 + 2 * self.answer]), {}

    def step(self, action):
        return np.float32([100 + 2 * self.answer]), 10.0 * (action == self.answer), True, False, {}


def normalised():
    """As CleanRL writes it."""
    env = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(Guess()))
    env = wrappers.TransformObservation(env, lambda seen: seen.clip(-10, 10), env.observation_space)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))


class Centring(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(Guess())
        self._total, self._count = 0.0, 0

    def centre(self, seen):
        self._total += seen
        self._count += 1
        return seen - self._total / self._count

    def reset(self, **options):
        seen, info = self.env.reset(**options)
        return self.centre(seen), info

    def step(self, action):
        seen, *rest = self.env.step(action)
        return self.centre(seen), *rest


LEARNING = {"total_steps": 768, "steps_per_epoch": 128, "eval_episodes": 20, "actor": {"lr": 0.01, "mini_batches": 1}}


def episodes(results):
    return pd.read_csv(Path(results.runs.path[0], "evaluation.csv"))


@pytest.mark.parametrize("env", [normalised, Centring])
def test_statistics_of_observations_go_wherever_the_policy_acts(env):
    model = Model("ppo", env).compile(in_process=True, **TINY | LEARNING)
    results = model.fit(quiet=True)
    run = results.runs.path[0]
    assert results.runs.score[0] == 10 and not results.warnings
    assert 9 < results.curves["train/return"].iloc[-1] <= 10
    with pytest.raises(BadInput, match="env=env"):
        load_policy(run)
    made = env()
    policy = load_policy(run, env=made)
    assert [made.step(policy.act(made.reset(seed=seed)[0]))[1] for seed in range(8)] == [10] * 8
    assert made.reset(seed=0)[0] == made.reset(seed=0)[0]
    frozen = {"total_steps": 4, "steps_per_epoch": 4, "eval_episodes": 20, "actor": {"lr": 0, "mini_batches": 1}}
    assert fit_here("ppo", env, "again", init_from=run, critic={"mini_batches": 1}, **frozen).runs.score[0] == 10
    if env is normalised:
        assert set(model.eval(8)["return"]) == {10}


def centred_by_a_closure():
    total, count = np.zeros(1), 0

    def centre(seen):
        nonlocal count
        count += 1
        total[:] += seen
        return seen - total / count

    return wrappers.TransformObservation(Guess(), centre, None)


@pytest.mark.parametrize("env", [normalised, Centring, centred_by_a_closure])
def test_also_for_the_policy_of_a_training_function(env):
    def by_sign(run):
        run.make_env()  # only for its spaces
        for _ in range(200):
            run.env.reset()
        return lambda seen: int(seen[0] > 0)

    assert Model(by_sign, env).compile(in_process=True, eval_episodes=20).fit(quiet=True).runs.score[0] == 10


def test_a_peer_logs_the_tasks_returns():
    model = Model(peers.sb3("A2C"), lambda: wrappers.NormalizeReward(Counter(4)))
    results = model.compile(in_process=True, total_steps=40, eval_episodes=1).fit(quiet=True)
    assert set(results.curves["train/return"]) == {4} == set(results.runs.score)


def test_moments_are_pooled_over_envs():
    envs, seen = [wrappers.NormalizeObservation(Counter()) for _ in range(2)], []
    for env, steps in zip(envs, (2, 6)):
        env.reset()
        seen += range(steps + 1)
        for _ in range(steps):
            env.step(0)
    (moments,) = pooled([moments_of(env) for env in envs]).values()
    assert (moments["mean"][0], moments["var"][0]) == pytest.approx((np.mean(seen), np.var(seen)), rel=1e-3)


@two_cores
def test_and_over_ranks():
    model = Model("ppo", normalised, "two").compile(cores_per_run=2, **TINY)
    run_on_ranks(model.tasks)
    runs = model.results().runs.path[0], fit_here("ppo", normalised, "one").runs.path[0]
    two, one = (last_checkpoint(run)["policy"]["state"]["wrapper_statistics"] for run in runs)
    assert two == one and 100 < one["NormalizeObservation"]["mean"][0] < 102


class Halving(gymnasium.Wrapper):
    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        return seen, reward / 2, *rest


class Fading(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        seen, reward, *rest = self.env.step(action)
        return seen, reward / self.steps, *rest


class Delaying(gymnasium.Wrapper):
    """It pays an episode's rewards at its end."""

    def reset(self, **options):
        self.owed = 0
        return self.env.reset(**options)

    def step(self, action):
        seen, reward, terminated, truncated, info = self.env.step(action)
        self.owed += reward
        return seen, self.owed * (terminated or truncated), terminated, truncated, info


def tripled(env):
    return wrappers.TransformReward(env, lambda reward: 3 * reward)


@pytest.mark.filterwarnings("ignore:.*Returns are")
@pytest.mark.parametrize(
    ("wrap", "score", "warning"),
    [
        (wrappers.NormalizeReward, 4, None),
        (lambda env: wrappers.ClipReward(env, 0, 0.1), 4, None),
        (lambda env: tripled(wrappers.RecordEpisodeStatistics(env)), 4, None),
        (Halving, 2, None),
        (tripled, 12, "those that TransformReward gives"),
        (lambda env: Halving(wrappers.RecordEpisodeStatistics(env)), 4, "leave out what Halving does"),
        (lambda env: Halving(wrappers.ClipReward(env, 0, 9)), 4, "leave out what Halving does"),
        (lambda env: Fading(Delaying(Counter(30))), None, "Fading keeps state across episodes"),
        (lambda env: SavesItself(4), None, "SavesItself keeps state across episodes"),
        (Fading, None, "Fading keeps state across episodes"),
    ],
)
def test_returns_are_the_tasks_or_the_run_says_what_they_are(wrap, score, warning):
    results = fit_here("ppo", lambda: wrap(Counter(4)), "runs", total_steps=64)
    assert score is None or results.runs.score[0] == results.curves["train/return"][0] == score
    assert [warning in text for text in results.warnings] == ([True] if warning else [])


def test_a_wrapper_whose_state_ends_with_the_episode_asks_nothing_of_the_policy():
    class Delayed(gymnasium.ObservationWrapper):
        def reset(self, **options):
            self.last = np.float32([0])
            return super().reset(**options)

        def observation(self, seen):
            shown, self.last = self.last, seen
            return shown

    results = fit_here("ppo", lambda: Delayed(Counter(3)), "runs", total_steps=64)
    assert not results.warnings and not load_policy(results.runs.path[0]).wrapper_statistics


@pytest.mark.parametrize("limit", [3, 8])
def test_max_episode_steps_replaces_a_limit_under_another_wrapper(limit):
    results = fit_here("ppo", lambda: Halving(wrappers.TimeLimit(Counter(), 5)), "runs", max_episode_steps=limit)
    assert set(episodes(results).length) == set(results.curves["train/length"]) == {limit}


@pytest.mark.parametrize("skip", [1, 3])
def test_and_wrappers_above_it_see_the_end(skip):
    def make():
        env = wrappers.TimeLimit(Counter(), 5)
        return Delaying(wrappers.MaxAndSkipObservation(env, skip) if skip > 1 else env)

    assert fit_here("ppo", make, "runs", max_episode_steps=8, total_steps=64).runs.score[0] == 8 * skip


class Blurring(gymnasium.ObservationWrapper):
    def __init__(self, blur):
        super().__init__(Counter(2))
        self.blur = blur

    def reset(self, **options):
        self.blur += 1
        return super().reset(**options)

    def step(self, action):
        return *super().step(action)[:4], {"blur": self.blur}

    def observation(self, seen):
        return seen + self.blur


@pytest.mark.parametrize(("given", "blur"), [({}, 10), ({"blur": 100}, 101)])
def test_eval_env_kwargs_win_over_a_wrappers_state(given, blur):
    results = fit_here("ppo", Blurring, "runs", env_kwargs={"blur": 0}, eval_env_kwargs=given, total_steps=64)
    assert set(episodes(results)["info/blur"]) == {blur}


def test_a_policy_without_statistics_is_refused_on_a_normalising_env():
    run = fit_here("ppo", Guess, "runs", total_steps=64).runs.path[0]
    with pytest.raises(BadInput, match="no statistics for this env's NormalizeObservation"):
        load_policy(run, env=normalised())


@pytest.mark.filterwarnings("ignore:.*Returns are")
def test_stable_baselines3s_atari_wrappers_train_and_the_run_says_what_its_returns_are():
    def make():
        return AtariWrapper(gymnasium.make("ale_py:BreakoutNoFrameskip-v4"), screen_size=8)

    small = {"passes": 1, "mini_batches": 1}
    options = {"total_steps": 8, "steps_per_epoch": 8, "num_envs": 1, "actor": small, "critic": small}
    results = fit_here("ppo", make, "runs", max_episode_steps=10, **options)
    assert any("those of one life" in text for text in results.warnings)


def test_an_atari_id_keeps_its_own_frameskip_and_limit(monkeypatch):
    spec = replace(resolve_env("ALE/Pong-v5").maker, id="Short-v0", max_episode_steps=100)
    monkeypatch.setitem(gymnasium.registry, "Short-v0", replace(spec, kwargs=spec.kwargs | {"frameskip": 2}))
    env, limit = resolve_env("Short-v0").make({})
    assert (env.get_wrapper_attr("frame_skip"), limit) == (2, 100)


def test_and_the_run_says_if_the_env_itself_ends_sooner():
    options = {"env_kwargs": {"length": 3, "ending": "truncated"}, "max_episode_steps": 8, "total_steps": 64}
    assert "before max_episode_steps=8" in fit_here("ppo", Counter, "runs", **options).warnings[0]


class Reporting(Counter):
    def __init__(self, info=None, reward=1.0):
        super().__init__(4)
        self.info, self.reward = info or {}, reward

    def step(self, action):
        seen, _, over, truncated, _ = super().step(action)
        return seen, self.reward, over, truncated, {"is_success": np.array([over]), "text": "no number", **self.info}


def test_success_is_logged_per_episode_and_kept_for_each_evaluation_episode():
    results = fit_here("ppo", Reporting, "runs", total_steps=64, log_info=["is_success", "absent"])
    columns = ["info/is_success", "info_per_step/is_success", "eval/info/is_success"]
    assert results.curves[columns].values.tolist() == [[1, 0.25, 1]]
    assert episodes(results)["info/is_success"].tolist() == [1, 1]
    assert "without 'absent'" in results.warnings[0]


def test_compile_warns_of_an_action_mask():
    with pytest.warns(UserWarning, match="illegal actions"):
        Model("ppo", Reporting).compile(in_process=True, env_kwargs={"info": {"action_mask": [1, 0]}})


class Mission(Counter):
    observation_space = spaces.Dict(image=spaces.Box(0, 1, (2,)), mission=spaces.Text(9))


@pytest.mark.parametrize(
    ("env", "kwargs", "message"),
    [
        (Reporting, {"reward": [1.0, -1.0]}, "reward must be one number"),
        (Reporting, {"reward": None}, "reward must be one number"),
        (Mission, {}, "ImgObsWrapper"),
        ("json:Maze-v0", {}, "Importing json registered no env 'Maze-v0'"),
        ("ALE/Pong-v5", {"frameskip": [2, 5]}, "whole number of frames"),
    ],
)
def test_compile_names_the_cause(env, kwargs, message):
    with pytest.raises(BadInput, match=message):
        Model("ppo", env).compile(in_process=True, env_kwargs=kwargs)


def test_init_from_takes_a_critic_or_refuses():
    source = fit_here("ppo", Match, "runs", total_steps=64).runs.path[0]
    options = {"init_from": source, "total_steps": 64, "critic": {"hidden_sizes": [3]}}
    with pytest.raises(RunsFailed, match=r"for `critic`.*init_critics"):
        fit_here("ppo", Match, "runs", **options)
    assert fit_here("ppo", Match, "runs", init_critics=False, **options).runs.status[0] == "done"
    with pytest.raises(RunsFailed, match="activation is tanh"):
        fit_here("ppo", Match, "runs", init_from=source, actor={"activation": "relu"})


@pytest.mark.parametrize(
    ("kwargs", "frames", "size"), [({"frameskip": 2}, 2, 4 * 84 * 84), ({"obs_type": "ram"}, 4, 128)]
)
def test_atari_takes_a_frameskip_and_shows_its_memory(kwargs, frames, size):
    simulator = make_simulator(resolve_env("ALE/Pong-v5"), 1, kwargs)
    simulator.reset([0], [0])
    game = simulator.envs[0].unwrapped.ale
    before = game.getEpisodeFrameNumber()
    observations, *_ = simulator.step([0], np.array([0]))
    assert game.getEpisodeFrameNumber() - before == frames and simulator.time_limit * frames == 108_000
    assert observations.shape == (1, size) and (size > 128 or 0 < observations.max() <= 1)


class Stalling(Counter):
    """It ends only once both actions have been taken, which a constant policy never does."""

    def reset(self, **options):
        self.taken = set()
        return super().reset(**options)

    def step(self, action):
        self.taken.add(action)
        return np.float32([0]), 1.0, len(self.taken) == 2, False, {}


@pytest.mark.parametrize(("alg", "options"), [("ppo", {}), ("dqn", {"eval_epsilon": 0.5})])
def test_sampled_evaluation_ends_a_stall_and_repeats_however_episodes_are_grouped(alg, options):
    assert get_defaults(alg, "ALE/Pong-v5")["eval_sample"] and not get_defaults(alg, "CartPole-v1")["eval_sample"]
    options = TINY | options | {"total_steps": 64, "eval_episodes": 6, "eval_step_limit": 100}
    assert fit_here(alg, Stalling, "runs", **options).runs.score[0] == 100
    model = Model(alg, Stalling).compile(in_process=True, eval_sample=True, **options)
    lengths = episodes(model.fit(quiet=True)).length.tolist()
    assert max(lengths) < 100 and len(set(lengths)) > 1
    if alg == "dqn":
        assert set(model.eval(1, sample=False).length) == {100}
        assert model.eval(6).length.tolist() == lengths  # there in one group, here in two


def test_only_runs_that_these_rules_change_have_a_fix_in_their_identity():
    def fixes(alg, env, **options):
        return Model(alg, env).compile(in_process=True, **options).tasks[0].variant.fixes

    def limited():
        return Halving(wrappers.TimeLimit(Counter(), 5))

    assert fixes("ppo", limited) == fixes("dqn", Counter, max_episode_steps=9) == ()
    assert fixes("ppo", limited, max_episode_steps=9) and fixes("ppo", normalised) and fixes("r2d1", Counter)


def test_a_trial_that_fails_leaves_the_global_generators_as_they_were():
    def draws():
        return random.random(), np.random.random(), torch.rand(()).item()

    def broken():
        raise RuntimeError("no second env")

    seed_globals(3, 0, 0)
    expected = draws()
    seed_globals(3, 0, 0)
    with pytest.raises(RuntimeError, match="no second env"):
        trials.play(broken, 0, None, False)
    assert draws() == expected
