"""Ape-X and evolution strategies, against values that are worked out by hand."""

import gymnasium
import numpy as np
import pytest
import torch
from agents import build
from gymnasium import spaces
from support import TINY, fit_here, last_checkpoint, record, run_on_ranks, status, two_cores
from torch import nn
from toys import Crash, Doors, Match, Nested, Picture, Unrepeatable

from benchsuite import BadInput, Model, RunsFailed, load_policy
from benchsuite.algorithms import ES, Apex
from benchsuite.envs.making import make_simulator, vectorize
from benchsuite.envs.source import resolve_env
from benchsuite.envs.vector import Transition
from benchsuite.errors import NotFinite
from benchsuite.seeding import stream

approx = pytest.approx


class Line(gymnasium.Env):
    """Only its spaces are used."""

    observation_space = spaces.Box(-9, 9, (1,))

    def __init__(self, actions):
        self.action_space = actions


def step(algorithm, at, rewards, ended, terminated=None, reached=None, actions=None):
    """Each of the arguments has a number per env. Returns the algorithm's own actions."""
    at, ended = np.float32(at)[:, None], np.array(ended, bool)
    reached = at if reached is None else np.float32(reached)[:, None]
    chosen = algorithm.act(at).copy()
    terminated = ended if terminated is None else np.array(terminated, bool)
    transition = Transition(np.float64(rewards), terminated, ended, reached, reached)
    algorithm.observe(at, chosen if actions is None else np.array(actions)[:, None], transition)
    return chosen[:, 0]


def test_apex_gives_each_env_a_fixed_share_of_random_actions():
    settings = {"num_envs": 3, "highest_epsilon": 0.5, "epsilon_spread": 2, "warmup_steps": 3000, "total_steps": 9000}
    apex = build(Apex, Match(), **settings)
    apex.start_epoch(1)
    noise = np.array([next(apex._noise) for _ in range(21_000)]).any(2)
    assert noise[:1000].all()
    for half in np.split(noise[1000:], 2):
        assert half.mean(0) == approx([0.5, 0.25, 0.125], abs=0.015)
    assert build(Apex, Match(), num_envs=8).epsilons() == approx([0.4**power for power in range(1, 9)])
    assert build(Apex, Match(), num_envs=1).epsilons() == approx([0.4])


@pytest.mark.parametrize("traced", [True, False])
def test_apex_prioritises_a_new_step_by_its_n_step_double_error_and_learns_from_it(traced):
    critic = {"hidden_sizes": [], "optimizer": "sgd", "lr": 1}
    settings = {"n_step": 2, "gamma": 0.5, "priority_exponent": 0.5, "importance_exponent": 1, "batch_size": 3}
    apex = build(Apex, Line(spaces.Discrete(2)), num_envs=3, critic=critic, dueling=False, traced=traced, **settings)
    # At x, the trained network's values are x and 2x, so it picks the second. The target network's are 9x and 4x.
    for actor, slopes in ((apex.actor, [[1.0], [2]]), (apex.target.module, [[9.0], [4]])):
        actor.network.head.weight.detach().copy_(torch.tensor(slopes))
        nn.init.zeros_(actor.network.head.bias)
    apex.start_epoch(1)
    step(apex, [1, 1, 2], [1, 6, 1], [0, 1, 0], actions=[0, 1, 1])
    step(apex, [2, 0, 0], [2, 0, 3], [0, 0, 1], terminated=[0, 0, 0], reached=[8, 0, 0.5])
    step(apex, [8, 0, 0], [0, 0, 0], [0, 0, 0])
    errors = [
        1 + 0.5 * 2 + 0.25 * 4 * 8 - 1,  # 9
        6 - 2,  # 4: it terminated
        1 + 0.5 * 3 + 0.25 * 4 * 0.5 - 4,  # -1: it was truncated, and bootstraps from its last observation
    ]
    assert apex.replay.priorities.sums[:6].tolist() == approx([*np.abs(errors) ** 0.5, 0, 0, 0], abs=1e-5)

    class Fractions:
        def random(self, out):
            out[:] = 0.9  # of each third of the priorities 3, 2 and 1, which draws every step once

    apex._sampling = Fractions()
    apex._learn(1)
    assert apex.batch.importance.tolist() == approx([1 / 3, 1 / 2, 1], abs=1e-5)
    # Huber's loss bounds each error at 1, and its gradient on a slope is that times x.
    slopes = [1 + (1 / 3) / 3, 2 + (1 / 2 - 1 * 2) / 3]
    assert apex.actor.network.head.weight.flatten().tolist() == approx(slopes, abs=1e-5)


def linear_es(rate=1, **settings):
    """Its action at x is wx + b, and both start at 0."""
    actor = {"hidden_sizes": [], "optimizer": "sgd", "lr": rate}
    options = {"population": 4, "noise_std": 0.5, "exchange_every": 1} | settings
    es = build(ES, Line(spaces.Box(-1, 1, (1,))), actor=actor, **options)
    for parameter in es.actor.parameters():
        nn.init.zeros_(parameter)
    es.start_epoch(1)
    return es


def weights(es):
    return np.array([parameter.item() for parameter in es.actor.network.parameters()])


def noise(env, pair):
    return stream(0, "perturbation", env, pair).standard_normal(2, np.float32)


@pytest.mark.parametrize("traced", [True, False])
def test_es_plays_mirrored_pairs_and_steps_along_their_ranks(traced):
    es = linear_es(traced=traced)
    first, second = noise(0, 0), noise(1, 0)
    actions = np.array([0.5 * first @ [2, 1], 0.5 * second @ [3, 1]])
    assert step(es, [2, 3], [1000, 5], [1, 1]) == approx(actions)
    assert weights(es).tolist() == [0, 0]
    assert step(es, [2, 3], [-1, 7], [1, 1]) == approx(-actions)
    # The returns 1000 and -1, 5 and 7 have the utilities 1/2 and -1/2, -1/6 and 1/6. Their number times 0.5 is 2.
    center = (first - second / 3) / 2
    assert weights(es) == approx(center, abs=1e-6)
    members = [center + 0.5 * noise(env, 1) for env in (0, 1)]
    assert step(es, [1, 1], [0, 0], [0, 0]) == approx(np.sum(members, 1), abs=1e-6)


def test_equal_returns_share_their_rank():
    es = linear_es()
    assert es.utilities(np.array([[3.0, 9], [3, 1]])).tolist() == [[0, 0.5], [0, -0.5]]
    for _ in range(2):
        step(es, [1, 1], [-200, -200], [1, 1])
    assert es.updates == 1 and weights(es).tolist() == [0, 0]


def test_a_pair_that_outlasts_an_update_keeps_its_weights_and_counts_in_the_next():
    es = linear_es(population=2, gamma=0.5, clip_rewards=True)
    slow = 0.5 * noise(1, 0).sum()
    step(es, [1, 1], [1, 30], [1, 0])
    step(es, [1, 1], [0, -40], [1, 1])  # the slow env's return is 1 - 0.5
    assert weights(es) == approx(noise(0, 0))
    assert step(es, [1, 1], [0, 0], [0, 0])[1] == approx(-slow)
    step(es, [1, 1], [0, 0], [0, 0])
    step(es, [1, 1], [0, 90], [0, 1])  # and then 0.25
    assert weights(es) == approx(noise(0, 0) + noise(1, 0))
    assert es.end_epoch() == {"train/staleness": 0.5, "train/gradient_steps": 2}


@pytest.mark.parametrize("lost_episode", [0, 1])
def test_a_pair_with_a_lost_episode_is_left_out(lost_episode):
    es = linear_es(population=2, num_envs=1)
    for episode in range(2):
        step(es, [1], [5], [episode != lost_episode])
        es.forget_episodes([0] if episode == lost_episode else [])
    step(es, [1], [0], [1])
    step(es, [1], [1], [1])
    assert es.updates == 1 and weights(es) == approx(-noise(0, 1))


@pytest.mark.parametrize("fast", [True, False])
def test_both_episodes_of_a_pair_start_alike(fast):
    simulator = make_simulator(resolve_env("Pendulum-v1"), 2, {}, time_limit=1, fast=fast)
    envs = vectorize(simulator, 0, episodes_per_seed=2)
    starts = np.array([envs.observations, *(envs.step(np.zeros((2, 1))).observations for _ in range(299))])
    assert np.array_equal(starts[::2], starts[1::2]) and len(np.unique(starts[:, :, 2])) == 300


class Own(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.frozen = nn.Linear(inputs, 5).requires_grad_(False)
        self.layer = nn.Linear(5, outputs)

    def forward(self, values):
        return self.layer(self.frozen(values).tanh())


SMALL = {"population": 8, "exchange_every": 4}


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (Match, {"env_kwargs": {"actions": "MultiDiscrete"}}),
        (Match, {"env_kwargs": {"actions": "MultiBinary"}, "actor": {"module": Own}}),
        (Nested, {"encoder": {"features": 4}}),
        (Picture, {"encoder": {"features": 4}}),
        (Doors, {"action_masks": True}),
    ],
)
def test_es_serves_any_spaces_and_networks_on_the_fast_path(env, settings, capsys):
    fast, eager = (fit_here("es", env, "runs", traced=traced, **SMALL, **settings) for traced in (True, False))
    rows = record(fast.runs.path[0])
    assert rows == record(eager.runs.path[0]) and int(rows[-1]["train/gradient_steps"]) > 0
    assert "eagerly" not in capsys.readouterr().err


def test_es_never_samples_actions():
    policy = load_policy(fit_here("es", "Pendulum-v1", "runs").runs.path[0])
    assert policy.act([1, 0, 0], sample=True) == policy.act([1, 0, 0])


def test_es_says_so_if_it_never_had_a_whole_population():
    assert "ES never learned" in str(status(fit_here("es", "Pendulum-v1", "runs").runs.path[0]))


def test_es_goes_on_where_open_episodes_are_lost():
    options = SMALL | {"max_episode_steps": 6}
    with pytest.raises(RunsFailed, match="power cut"):
        fit_here("es", Unrepeatable, "runs", callbacks=Crash(3), **options)
    run = fit_here("es", Unrepeatable, "runs", **options).runs.path[0]
    state = last_checkpoint(run)["ranks"][0]
    assert status(run)["restarted_episodes"] == 4
    assert state["algorithm"]["pairs"]["episodes"].tolist() == state["envs"]["episodes"].tolist()


class Shaped(ES):
    def shape_rewards(self, batch):
        return 2 * batch.rewards


class Rebuilt(ES):
    def __init__(self, setup):
        super().__init__(setup)
        self.actor.network.head = nn.Linear(self.actor.network.width, 2)


@pytest.mark.parametrize(
    ("alg", "settings", "words"),
    [
        ("es", {"population": 7}, "multiple of 2"),
        ("es", {"actor": {"dropout": 0.1}}, "work on batches"),
        ("apex", {"final_epsilon": 0.1}, "highest_epsilon"),
        (Shaped, {}, "Shape rewards in a wrapper"),
        (Rebuilt, {}, "parameters were replaced"),
    ],
)
def test_what_would_have_no_effect_is_refused(alg, settings, words):
    with pytest.raises((BadInput, RunsFailed), match=words):
        fit_here(alg, Match, "runs", **settings)


@pytest.mark.parametrize(
    ("utilities", "rate", "error", "words"),
    [
        (lambda returns: returns * np.nan, 1, NotFinite, "What utilities gave is not finite at step 4"),
        (lambda returns: returns.ravel(), 1, BadInput, r"shape \(2, 2\), but gave \(4,\)"),
        (lambda returns: returns[:1], 1, BadInput, r"but gave \(1, 2\)"),
        (lambda returns: 1e30 * returns, 1e30, NotFinite, "weights are not finite at step 4"),
    ],
)
def test_es_stops_at_an_update_that_is_not_sound(utilities, rate, error, words):
    es = linear_es(rate)
    es.utilities = utilities
    step(es, [1, 1], [1, 2], [1, 1])
    with pytest.raises(error, match=words):
        step(es, [1, 1], [3, 5], [1, 1])


@pytest.mark.parametrize("epsilons", [[40, 0], [0, -1], [0, np.nan], [0.1], [[0.1], [0.2]]])
def test_apex_refuses_epsilons_that_are_not_a_share_for_each_env(epsilons):
    apex = build(Apex, Match())
    apex.epsilons = lambda: epsilons
    with pytest.raises(BadInput, match="from 0 to 1 for each of 2 envs"):
        apex.start_epoch(1)


class Plain(ES):
    def utilities(self, returns):
        return returns - returns.mean()


class Squared(Apex):
    def critic_loss(self, batch):
        return self.errors(batch).square()

    def batch_targets(self, batch):
        return super().batch_targets(batch) * batch.importance[:, None]


@two_cores
def test_on_two_ranks_es_is_the_run_of_one_to_the_bit_and_subclasses_run():
    options = TINY | {"total_steps": 1024, "in_process": True}
    es = options | SMALL | {"normalize_observations": False}
    models = [
        Model(Plain, "CartPole-v1", "two").compile(**es),
        Model(Squared, Match, "two").compile(**options, warmup_steps=9),
    ]
    tasks = [model.tasks[0] for model in models]
    for task in tasks:
        task.kwargs |= {"ranks": 2}
    run_on_ranks(tasks)
    one = Model(Plain, "CartPole-v1", "one").compile(**es).fit(quiet=True).runs.path[0]
    assert record(tasks[0].run.path) == record(one)
    assert np.array_equal(*(weights_of(run) for run in (one, tasks[0].run.path)))
    assert status(tasks[1].run.path)["status"] == "done"


def weights_of(run):
    return nn.utils.parameters_to_vector(load_policy(run).actor.parameters()).detach()
