"""`policy.act` on batches, and with sampling."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from policies import LSTM, OBSERVATIONS, policy_for
from pytest import approx
from support import fit_here

from benchsuite import BadInput


def draw(space, count):
    space = copy.deepcopy(space)
    space.seed(0)
    return [space.sample() for _ in range(count)]


def stacked(space, observations):
    return concatenate(space, observations, create_empty_array(space, len(observations)))


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_a_batch_in_either_form_gets_each_observations_action(name):
    space = OBSERVATIONS[name]
    policy, observations = policy_for(space), draw(space, 3)
    alone = np.array([policy.act(observation) for observation in observations])
    assert alone.shape == (3, 2) and len(np.unique(alone, axis=0)) > 1
    for count in (1, 2, 3):
        assert policy.act(observations[:count]) == approx(alone[:count], abs=1e-5)
        assert policy.act(stacked(space, observations[:count])) == approx(alone[:count], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("tuple", [[0, 1], [1, 2]], "list of tuples, or a tuple of arrays"),
        ("tuple", ((0, 1), (1, 2)), "list of tuples, or a tuple of arrays"),
        ("tuple", (np.zeros(3, int), np.zeros(4, int)), r"shapes \(3,\), \(4,\)"),
        ("vector", np.zeros(6), r"shapes \(6,\)"),
        ("vector", np.zeros((3, 2)), r"shapes \(3, 2\)"),
        ("vector", np.zeros((0, 3)), "one or more"),
        ("vector", (np.zeros(3), {}), "another structure"),
        ("discrete", [3, 0], "whole numbers of Discrete"),
        ("discrete", 1.5, "whole numbers of Discrete"),
        ("nested", {"z": 1}, "another structure"),
    ],
)
def test_what_is_unclear_or_fits_nothing_is_refused(name, given, message):
    with pytest.raises(BadInput, match=message):
        policy_for(OBSERVATIONS[name]).act(given)


def test_the_numbers_of_one_observation_may_come_in_another_shape():
    policy = policy_for(spaces.Box(-1, 1, (1,)))
    assert policy.act(0.5).tolist() == policy.act([0.5]).tolist() == policy.act([[0.5]])[0].tolist()


def test_samples_follow_the_distribution_and_a_seed_repeats_them():
    policy, observations = policy_for(actions=spaces.Discrete(3, start=5)), np.zeros((4000, 3))
    policy.actor.network.head.weight.data.zero_()
    policy.actor.network.head.bias.data[:] = torch.tensor([0.2, 0.5, 0.3]).log()
    first, second = policy.act(observations, sample=True, seed=0), policy.act(observations, sample=True)
    assert np.bincount(first - 5) / 4000 == approx([0.2, 0.5, 0.3], abs=0.03) and (first != second).any()
    assert (policy.act(observations, sample=True, seed=0) == first).all()
    assert (policy.act(observations, sample=True) == second).all()
    assert (policy.act(observations) == 6).all()
    for options, message in (({"seed": 0}, "sample=True"), ({"mask": [1, 1, 1]}, "action_masks=True")):
        with pytest.raises(BadInput, match=message):
            policy.act(observations[0], **options)


def test_each_row_of_a_recurrent_batch_has_its_own_memory():
    policy, random = policy_for(recurrent=LSTM), np.random.default_rng(0)
    observations, rewards = random.normal(size=(4, 2, 3)), random.normal(size=(4, 2))
    together = []
    for step in range(4):
        together.append(policy.act(observations[step], rewards[step]))
        policy.reset([False, step == 1])
    with pytest.raises(BadInput, match="middle of 2 episodes"):
        policy.act(observations[0, 0])
    with pytest.raises(BadInput, match="True or False for each"):
        policy.reset([0, 1])
    for row, steps in ((0, range(4)), (1, range(2)), (1, range(2, 4))):
        policy.reset()
        for step in steps:
            assert policy.act(observations[step, row], rewards[step, row]) == approx(together[step][row], abs=1e-5)


def test_many_batch_sizes_do_not_pile_up_programs():
    policy = policy_for()
    expected = policy.act(np.ones(3))
    for rows in range(2, 12):
        assert policy.act(np.ones((rows, 3)))[-1] == approx(expected, abs=1e-5)
    assert len(policy._inputs) <= 8


def test_a_batch_is_refused_if_a_module_mixes_its_rows():
    def batch_statistics(inputs, outputs):
        normalization = torch.nn.BatchNorm1d(inputs, track_running_stats=False)
        return torch.nn.Sequential(normalization, torch.nn.Linear(inputs, outputs))

    policy = policy_for(module=batch_statistics)
    policy.act(np.ones((3, 3)))  # equal rows can't show it
    with pytest.raises(BadInput, match="mixes the rows"):
        policy.act(np.eye(3))
    results = fit_here("ppo", "CartPole-v1", "runs", actor={"module": batch_statistics}, total_steps=64)
    assert "mixes the rows" in " ".join(results.warnings)
