"""Hindsight replay: its batches against worked answers, what it refuses, and what it learns."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from goal_envs import FORMS, BitFlip, Corridor, Reach, corridor_ends, corridor_reward
from gymnasium import spaces, wrappers
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import TINY, fit_here, last_checkpoint, record, run_on_ranks, status, two_cores
from toys import Crash

from benchsuite import BadInput, Model, RunsFailed
from benchsuite.algorithms import DQN, TD3
from benchsuite.envs.goals import Goals
from benchsuite.envs.making import make_simulator
from benchsuite.envs.source import resolve_env
from benchsuite.envs.vector import VectorEnv
from benchsuite.experiment.trees import dotted
from benchsuite.learning import Setup
from benchsuite.ranks import Ranks

GAMMA = 0.9
SMALL = {"hindsight": 0.8, "warmup_steps": 40, "batch_size": 21, "buffer_size": 150, "max_episode_steps": 10}
IDLE = SMALL | {"warmup_steps": 1000}


class Played:
    """DQN's replay on two corridors, beside a plain record of each episode's steps."""

    def __init__(self, env_kwargs, limit, **options):
        simulator = make_simulator(resolve_env(Corridor), 2, env_kwargs, limit)
        self.envs, self.layout = VectorEnv(simulator, 0), simulator.observations
        self.decode = FORMS[env_kwargs["form"]][2]
        options = DQN.Settings(num_envs=2, gamma=GAMMA, warmup_steps=10**6, encoder={"features": 1}, **options)
        self.setup = Setup(options, self.layout, simulator.actions, Ranks(1, 2), 0, Goals(Corridor(**env_kwargs)))
        self.algorithm = DQN(self.setup)
        self.generator = np.random.default_rng(0)
        self.episodes, self.segments = {}, []

    def read(self, row):
        """The episode, step, cell and goal."""
        parts = self.layout.unflatten(np.asarray(row))
        return (*parts["observation"].tolist(), *(self.decode(parts[f"{key}_goal"]) for key in ("achieved", "desired")))

    def play(self, steps):
        for _ in range(steps):
            observations, actions = self.envs.observations, self.generator.integers(3, size=(2, 1))
            transition = self.envs.step(actions)
            self.algorithm.observe(observations, actions, transition)
            self.segments.append(self.algorithm.replay.ring.segment(1))
            for env in range(2):
                step = self.read(transition.reached[env]), transition.terminated[env], transition.ended[env]
                self.episodes.setdefault(step[0][0], []).append(step)

    def resume(self, lost):
        state, self.algorithm = self.algorithm.state_dict(), DQN(self.setup)
        self.algorithm.load_state_dict(state)
        for segment in self.segments:
            self.algorithm.load_segment(segment)
        self.algorithm.forget_episodes(lost)
        for env in lost:
            steps = self.episodes.get(self.read(self.envs.observations[env])[0])
            if steps:
                steps[-1] = *steps[-1][:2], True
        if lost:
            self.envs._restart(lost)

    def sample(self):
        self.algorithm.replay.draw(self.generator)
        self.algorithm._sample()
        return self.algorithm.batch

    def samples(self):
        batch = self.sample()
        for row in range(len(batch)):
            outcome = *self.read(batch.next_observations[row]), batch.rewards[row].item(), batch.discounts[row].item()
            yield self.read(batch.observations[row]), (*outcome[:-1], round(outcome[-1], 4))

    def possible(self, episode, step):
        """The goal, next observation, reward and discount: as it happened, and in hindsight of each later step."""
        steps, options = self.episodes[episode][int(step) :], self.setup.settings
        clip = np.sign if options.clip_rewards else float
        total = 0
        for taken, (reached, terminated, ended) in enumerate(steps[: options.n_step], 1):
            total += GAMMA ** (taken - 1) * clip(corridor_reward(*reached[2:]))
            real = *reached, pytest.approx(total, abs=1e-5), round(GAMMA**taken * (not terminated), 4)
            if ended:
                break
        first, relabelled = steps[0][0], []
        for (_, _, goal, _), _, _ in steps if steps[-1][2] else steps[:-1]:
            terminated = self.envs.simulator.envs[0].terminates and corridor_ends(first[2], goal)
            relabelled.append((*first[:3], goal, clip(corridor_reward(first[2], goal)), 0 if terminated else GAMMA))
        return real, relabelled


@settings(max_examples=25)
@example({"form": "Box", "terminates": False}, 14, {"hindsight": 1, "buffer_size": 16}, [(3, [0]), (4, [])], 0)
@given(
    st.fixed_dictionaries(
        {"form": st.sampled_from(list(FORMS)), "terminates": st.booleans(), "takes_batches": st.booleans()}
    ),
    st.integers(1, 14),
    st.fixed_dictionaries(
        {
            "hindsight": st.sampled_from([0.5, 1]),
            "buffer_size": st.integers(1, 30),
            "n_step": st.integers(1, 3),
            "clip_rewards": st.booleans(),
        }
    ),
    st.lists(st.tuples(st.integers(0, 12), st.sampled_from([[], [0], [0, 1]])), max_size=2),
    st.integers(0, 9),
)
def test_each_sample_is_what_happened_or_would_have_for_a_later_goal(env_kwargs, limit, options, resumes, more):
    played = Played(env_kwargs, limit, batch_size=32, traced=False, **options)
    played.play(4)
    for steps, lost in resumes:
        played.play(steps)
        played.resume(lost)
    played.play(more)
    for (episode, step, _, goal), outcome in played.samples():
        real, relabelled = played.possible(episode, step)
        assert goal == outcome[3]
        assert outcome in relabelled or (options["hindsight"] < 1 and outcome == real)


@pytest.mark.parametrize("form", FORMS)
def test_the_share_is_relabelled_evenly_from_the_later_steps_on_the_fast_path(form):
    options = {"hindsight": 0.75, "buffer_size": 8, "batch_size": 400, "n_step": 2}
    played = Played({"form": form, "terminates": False}, 7, **options)
    played.play(9)  # so the first episodes are partly overwritten
    played.sample()
    played.play(2)
    counts, expected = np.zeros((2, 6))
    for (episode, step, _, goal), outcome in played.samples():
        real, relabelled = played.possible(episode, step)
        assert outcome in relabelled or outcome == real
        counts[int(goal) if outcome in relabelled else -1] += 1
        np.add.at(expected, [int(item[3]) for item in relabelled], 0.75 / len(relabelled))
        expected[-1] += 0.25
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected)).all()
    assert played.algorithm.compiler.eager == []


def test_relabelled_samples_are_normalised_and_scaled_like_real_ones():
    kwargs, options = {"form": "Box"}, {"hindsight": 1, "traced": False}
    raw, scaled = (Played(kwargs, 9, normalize_observations=on, scale_rewards=on, **options) for on in (False, True))
    for played in (raw, scaled):
        played.play(30)
    before, after, normalizer = raw.sample(), scaled.sample(), scaled.algorithm.policy.normalizer
    for name in ("observations", "next_observations"):
        expected = (getattr(before, name).numpy() - normalizer.mean) / np.sqrt(normalizer.variance + 1e-8)
        assert getattr(after, name).numpy() == pytest.approx(expected, abs=1e-4)
    deviation = np.sqrt(scaled.algorithm.reward_transform.variance)
    assert after.rewards.numpy() == pytest.approx(before.rewards.numpy() / deviation, abs=1e-4)


class OneGoal(Reach):
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = np.ones(4)
        return {"achieved_goal": self.position, "desired_goal": self.goal}, {}


def test_a_constant_goal_does_not_make_the_normaliser_clip_the_others():
    run = fit_here("td3", OneGoal, "runs", normalize_observations=True, **IDLE).runs.path[0]
    assert last_checkpoint(run)["ranks"][0]["algorithm"]["policy"]["normalizer"]["variance"].min() > 0.1


@pytest.mark.parametrize("takes_batches", [True, False])
def test_only_functions_that_are_shown_to_take_batches_get_them(takes_batches):
    for form in FORMS:
        goals = Goals(Corridor(form, takes_batches=takes_batches))
        assert goals.rewards.takes_batches == goals.terminations.takes_batches == takes_batches


class Fenced(Reach):
    """Its penalty is written for one goal, and lies where the trial never comes."""

    def __init__(self, is_outside):
        super().__init__(1)
        self.is_outside = is_outside

    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal, desired_goal, info) - 10 * self.is_outside(achieved_goal > 2)


def test_a_rare_goal_does_not_change_the_rest_of_its_batch():
    rewards, _ = Goals(Fenced(np.any)).judge(np.float32([[0], [3], [1]]), np.zeros((3, 1), np.float32))
    assert rewards.tolist() == [0, -11, -1]
    with pytest.raises(BadInput, match="other numbers for a batch"):
        Goals(Fenced(np.all)).check(np.float32([[3, 0]]), np.array([-11.0]), np.array([False]))


def test_rounding_a_goal_across_the_threshold_is_no_mismatch():
    goals, terminated = Goals(Reach(1, radius=0.1)), np.array([False])
    goals.check(np.float32([[0.1 - 1e-12, 0]]), np.array([0.0]), terminated)
    with pytest.raises(BadInput, match="gave -1 where a step gave 0"):
        goals.check(np.float32([[0.1001, 0]]), np.array([0.0]), terminated)


class NeedsInfo(Reach):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return info["reward"]


class OwnGoal(Reach):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal, self.goal, info)


class NoReward(Reach):
    compute_reward = None


class Unlike(Reach):
    def __init__(self):
        super().__init__()
        self.observation_space["desired_goal"] = spaces.Box(-1, 1, (2, 2))


class EndsUnexplained(Reach):
    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, True, False, {}


class EndsOtherwise(EndsUnexplained):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return False


def doubled(env):
    return wrappers.TransformObservation(env, lambda parts: {key: 2 * part for key, part in parts.items()}, None)


def bonus(env):
    return wrappers.TransformReward(env, lambda reward: reward or 10)


class Shaped(TD3):
    def shape_rewards(self, batch):
        return batch.rewards + 1


def vector_of_reaches(num_envs=1):
    return gymnasium.vector.SyncVectorEnv([Reach] * num_envs)


@pytest.mark.parametrize(
    ("alg", "env", "options", "cause"),
    [
        ("td3", "Pendulum-v1", {}, "needs a goal env"),
        ("td3", NoReward, {}, "needs the env's method compute_reward"),
        ("td3", NeedsInfo, {}, r"KeyError\('reward'\).*empty info"),
        ("td3", OwnGoal, {}, "must read its argument desired_goal"),
        ("td3", Unlike, {}, "spaces must be alike"),
        ("td3", EndsUnexplained, {}, "the method compute_terminated"),
        ("td3", EndsOtherwise, {}, "compute_terminated to give.*gave 0 where a step gave 1"),
        ("td3", Reach, {"wrappers": partial(wrappers.TransformReward, func=abs)}, "gave -1 where a step gave 1"),
        ("td3", partial(Reach, radius=0.01), {"wrappers": bonus}, "TransformReward changes rewards"),
        ("td3", Reach, {"wrappers": doubled}, "wrapper changes, stacks or scales achieved_goal"),
        ("td3", Reach, {"wrappers": {"FrameStackObservation": {"stack_size": 2}}}, "stacks"),
        ("td3", vector_of_reaches, {}, "vector env"),
        (Shaped, Reach, {}, "Shaped.shape_rewards"),
        ("dqn", BitFlip, {"prioritized": True}, "prioritized=False"),
        ("r2d1", BitFlip, {}, "recurrent"),
    ],
)
def test_compile_refuses_what_it_cannot_relabel(alg, env, options, cause):
    with pytest.raises(BadInput, match=cause):
        Model(alg, env, "runs").compile(in_process=True, **SMALL | options)


class LateBonus(Reach):
    steps = 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        return observation, reward + 5 * (self.steps == 60), *rest


def test_a_run_ends_at_the_first_real_reward_that_is_not_reproduced():
    with pytest.raises(RunsFailed, match="where a step gave 4"):
        fit_here("td3", LateBonus, "runs", **IDLE)


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 2 * self.env.get_wrapper_attr("compute_reward")(achieved_goal, desired_goal, info)


class Logging(TD3):
    def update(self):
        self.log("train/reward", self.batch.rewards.mean())
        super().update()


def test_a_subclass_with_a_wrapper_resumes_and_continues_exactly_on_the_fast_path(capsys):
    options = SMALL | {"wrappers": [Doubled], "n_step": 2, "normalize_observations": True, "train_every": 4}
    options |= {"buffer_size": 280, "actor": {"hidden_sizes": [8]}, "critic": {"hidden_sizes": [8]}}
    expected = record(fit_here(Logging, Reach, "whole", total_steps=384, **options).runs.path[0])
    assert -1.9 < float(expected[-1]["train/reward"]) < -1  # hardly a real step succeeds

    with pytest.raises(RunsFailed, match="power cut"):
        fit_here(Logging, Reach, "broken", total_steps=384, callbacks=Crash(6), checkpoint_every=0, **options)
    resumed = fit_here(Logging, Reach, "broken", total_steps=384, **options).runs.path[0]
    assert record(resumed) == expected and "exact_resume" not in status(resumed)

    fit_here(Logging, Reach, "longer", total_steps=192, **options)
    continued = fit_here(Logging, Reach, "longer", total_steps=384, **options).runs.path[0]
    assert record(continued) == expected and status(continued)["continues"]["steps"] == 192
    assert "eagerly" not in capsys.readouterr().err


@two_cores
def test_two_ranks_give_the_update_of_one():
    options = SMALL | {"total_steps": 64, "normalize_observations": True, "critic": {"optimizer": "sgd", "lr": 0.05}}
    (task,) = Model("dqn", Corridor, "two").compile(in_process=True, **TINY | options).tasks
    task.kwargs |= {"ranks": 2}
    run_on_ranks([task])
    one, plain = (
        fit_here("dqn", Corridor, "one", **options | {"hindsight": share}).runs.path[0] for share in (0.8, 0.4)
    )

    def weights(run):
        arrays = dotted(last_checkpoint(run)["policy"]["state"]["actor"]).values()
        return np.concatenate([array.ravel() for array in arrays])

    assert len(last_checkpoint(task.run.path)["ranks"]) == 2
    assert weights(task.run.path) == pytest.approx(weights(one), abs=1e-5)
    assert np.abs(weights(one) - weights(plain)).max() > 1e-3


FLIPPING = {"total_steps": 16_000, "max_episode_steps": 12, "num_envs": 16, "target_update_every": 20}
FLIPPING |= {"train_every": 8, "critic": {"hidden_sizes": [128], "lr": 5e-3}}
REACHING = {"total_steps": 8000, "max_episode_steps": 20, "num_envs": 8, "train_every": 4, "tau": 0.05}
REACHING |= {name: {"hidden_sizes": [64, 64], "lr": 2e-3} for name in ("actor", "critic")}


@pytest.mark.parametrize(
    ("alg", "env", "options", "solved", "failed"),
    [("dqn", BitFlip, FLIPPING, -7, -11), ("td3", Reach, REACHING, -8, -18)],
)
def test_it_learns_what_cannot_be_learned_without(alg, env, options, solved, failed):
    options = options | {"gamma": 0.9, "batch_size": 64, "steps_per_epoch": 4000, "eval_episodes": 40}
    scores = [fit_here(alg, env, "runs", hindsight=share, **options).runs.score[0] for share in (0.8, 0)]
    assert scores[0] > solved and scores[1] < failed
