"""TQC, DroQ and CrossQ against their papers' updates, on critics whose outputs can be worked out by hand."""

import math

import pytest
import torch
from agents import build
from torch import nn
from toys import Match

from benchsuite.algorithms import TQC, CrossQ, DroQ
from benchsuite.learning import training
from benchsuite.nn.layers import BatchRenorm

approx = pytest.approx
# With outputs and noise of 0, both actions are 0 and each has the density of a standard normal at 0.
LOG_PROB = -math.log(2 * math.pi)


def agent(kind, hidden=(), **settings):
    """Two samples, with rewards 1 and 2, of which the second terminates. SGD's steps show the gradients."""
    critic = {"hidden_sizes": hidden, "optimizer": "sgd", "lr": 1} | settings.pop("critic", {})
    actor = {"hidden_sizes": [], "optimizer": "sgd", "lr": 0, "normalization": None}
    options = {"batch_size": 2, "temperature": 0.5, "policy_delay": 1} | settings
    algorithm = build(kind, Match("Box"), actor=actor, critic=critic, **options)
    for parameter in algorithm.actor.parameters():
        nn.init.zeros_(parameter)
    zeros = torch.zeros(2, 2)
    algorithm.batch.fill(observations=zeros, next_observations=zeros, actions=zeros, noise=zeros, next_noise=zeros)
    algorithm.batch.fill(rewards=torch.tensor([1.0, 2]), discounts=torch.tensor([0.5, 0]))
    return algorithm


def make_constant(critics, *outputs):
    for critic, values in zip(critics, outputs):
        nn.init.zeros_(critic.head.weight)
        critic.head.bias.detach().copy_(torch.tensor(values))


def test_tqc_drops_the_highest_atoms_of_the_mixture_and_regresses_each_quantile():
    algorithm = agent(TQC, critics=2, quantiles=2, dropped_quantiles=1, temperature=1 / -LOG_PROB, tau=0.5)
    make_constant(algorithm.target_critics.module, [9, 1], [3, 7])
    make_constant(algorithm.critics, [2.5, 0], [2, 5])
    batch = algorithm.batch.whole()
    assert algorithm.actor_loss(batch).tolist() == approx([-1 - 9.5 / 4] * 2)  # it climbs the mean of all atoms
    algorithm.update()
    # 1 and 3 are kept, one from each critic, and the entropy adds 1.
    assert algorithm.batch.targets.tolist() == [approx([2, 3]), approx([2, 2])]
    # So each atom has the targets 2, 3, 2, 2. At the levels 1/4 and 3/4, their Huber losses are weighted thus:
    losses = [
        3 * 0.75 * 0.125 + 0.25 * 0.125,  # 2.5
        0.75 * (3 * 1.5 + 2.5),  # 0
        0.25 * 0.5,  # 2
        0.25 * (3 * 2.5 + 1.5),  # 5
    ]
    assert algorithm.end_epoch()["loss/critic"] == approx(sum(losses) / 16)
    pulls = [-3 * 0.75 * 0.5 + 0.25 * 0.5, 4 * 0.75, 0.25, -4 * 0.25]
    atoms = torch.cat([critic.head.bias for critic in algorithm.critics])
    assert atoms.tolist() == approx([start + pull / 16 for start, pull in zip([2.5, 0, 2, 5], pulls)])
    assert algorithm.target_critics.module[0].head.bias[1].item() == approx((1 + 3 / 16) / 2)


def test_droq_takes_the_lowest_value_for_targets_and_the_mean_for_the_actor():
    algorithm = agent(DroQ, tau=0.5, policy_delay=2)
    make_constant(algorithm.target_critics.module, [4], [6])
    make_constant(algorithm.critics, [1], [3])
    assert algorithm.actor_loss(algorithm.batch.whole()).tolist() == approx([0.5 * LOG_PROB - 2] * 2)
    algorithm._clock.set_update(1)
    algorithm.update()
    first = 1 + 0.5 * (4 - 0.5 * LOG_PROB)
    assert algorithm.batch.targets.tolist() == approx([first, 2])
    moved = 1 + (first - 1) + (2 - 1)
    assert algorithm.critics[0].head.bias.item() == approx(moved)
    # Targets follow each of the critics' steps, while the actor waits.
    assert algorithm.target_critics.module[0].head.bias.item() == approx((4 + moved) / 2)
    assert "loss/actor" not in algorithm.end_epoch()


def test_droqs_dropout_comes_before_layer_normalisation_and_acts_in_targets_and_both_losses():
    algorithm = agent(DroQ, [8], critic={"dropout": 0.5, "normalization": "layer", "lr": 0, "activation": "relu"})
    assert [type(layer) for layer in algorithm.critics[0].body] == [nn.Linear, nn.Dropout, nn.LayerNorm, nn.ReLU]
    seen = []
    for _ in range(2):
        algorithm.batch.fill(targets=torch.zeros(2))
        algorithm.critic_learner.step(algorithm.batch)
        algorithm.actor_learner.step(algorithm.batch)
        losses = algorithm.end_epoch()
        seen.append([algorithm.compute(algorithm.batch_targets)[0].item(), losses["loss/critic"], losses["loss/actor"]])
    assert all(first != second for first, second in zip(*seen))
    assert not any(part.training for part in algorithm.critics.modules())


def test_crossq_normalises_current_and_next_samples_together_and_has_no_targets():
    algorithm = agent(CrossQ, critic={"normalization": "batch"})
    algorithm.batch.fill(observations=torch.tensor([[0.0, 0], [2, 0]]))
    algorithm.batch.fill(next_observations=torch.tensor([[4.0, 0], [6, 0]]))
    for critic, weight in zip(algorithm.critics, (1, 2)):
        make_constant([critic], [0])
        critic.head.weight.detach()[0, 0] = weight
    algorithm.update()
    # The four have the mean 3 and the variance 5.
    first, second, following = (value / math.sqrt(5.001) for value in (-3, -1, 1))
    target = 1 + 0.5 * (following - 0.5 * LOG_PROB)
    errors = [(weight * first - target, weight * second - 2) for weight in (1, 2)]
    assert algorithm.end_epoch()["loss/critic"] == approx(sum(error**2 for pair in errors for error in pair) / 2)
    critic = algorithm.critics[0]
    assert critic.head.weight[0, 0].item() == approx(1 - errors[0][0] * first - errors[0][1] * second)
    # The actor's step left the statistics alone.
    assert critic.body[0].running_mean[0].item() == approx(0.03) and critic.body[0].calls == 1
    assert critic.body[0].running_variance[0].item() == approx(0.99 + 0.05)
    assert not hasattr(algorithm, "target_critics")


@pytest.mark.parametrize(("mean", "variance", "stretch", "offset"), [(1, 4, 0.5, 0.5), (-40, 0.009, 3, 5)])
def test_batch_renormalisation_corrects_within_bounds_after_its_warm_up(mean, variance, stretch, offset):
    layer, values = BatchRenorm(1).eval(), torch.tensor([[1.0], [3]], requires_grad=True)
    layer.running_mean.fill_(mean), layer.running_variance.fill_(variance), layer.calls.fill_(100_000)
    with training(layer):
        outputs = layer(values)
    assert outputs.flatten().tolist() == approx([offset - stretch, offset + stretch], abs=5e-3)
    assert torch.autograd.grad(outputs.sum(), values)[0].abs().max() < 1e-5  # as in batch normalisation
