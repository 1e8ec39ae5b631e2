"""The fast path gives what eager torch gives, also for users' losses."""

import itertools

import numpy as np
import pytest
import torch
from agents import box_agent, collect
from support import TINY, fit_here, last_checkpoint, record, run_on_ranks, two_cores
from toys import Crash, Match

from benchsuite import Model, RunsFailed
from benchsuite import compile as tracing
from benchsuite.algorithms import PPO
from benchsuite.compile.program import replay

F = torch.nn.functional
TICKS = itertools.count()


def accumulating(x):
    total = torch.tensor(1.0)
    total += x.sum()
    return total * x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.abs() + 1).sqrt().log() / (2 - x.sigmoid()),
        lambda x: torch.minimum(x, x.T.mean(1)).clamp(-0.5, 0.5) ** 3,
        lambda x: torch.where(x > 0, x.sin(), 2 * x.cos()).maximum(x[0]),
        lambda x: F.softplus(30 * x) + (100 * x).sigmoid() + x.relu(),
        lambda x: torch.cat([x[:, 1:], x[:, :1].exp()], 1).log_softmax(1) * x.log_softmax(0),
        lambda x: torch.stack([x[1], x[2].tanh()], 1).sum(0, keepdim=True) @ x[:2],
        lambda x: (x.view(2, 2, 3).mean((0, 2)) * x.sum()).expm1().neg().double().float(),
        lambda x: torch.add(x, x.square(), alpha=3).clone().mul_(2).masked_fill(x < 0, 4),
        accumulating,
    ],
)
def test_values_and_gradients_follow_new_inputs(function):
    check_replay(function, (4, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.linear(x, x[:128] / 16, x[0]).tanh() + (x.T @ x / 128).relu()[0],
        lambda x: (100 * x).tanh().detach() + (100 * x).sigmoid().detach() + x.sigmoid() * x.T.exp().T / 9,
        lambda x: x.clone().tanh_().clone().relu_() + x.double().tanh().float() + x.long().exp().clamp(max=1),
        lambda x: x.view(-1, 2).log_softmax(1) + x.view(-1, 2, 1).sum(1),
        lambda x: (x.view(-1, 4) + torch.tensor([0, 0, 200, 0])).log_softmax(1) / 200,
    ],
)
def test_large_arrays_give_the_same(function):
    check_replay(function, (160, 128))


def test_tanh_is_as_close_as_the_manual_says():
    x = torch.linspace(-20, 20, 1_000_001)
    assert np.abs(tracing.make_program(x.tanh)() - np.tanh(x.double().numpy())).max() < 2e-7


def check_replay(function, shape):
    torch.manual_seed(0)
    x = torch.zeros(shape, requires_grad=True)

    def both():
        value = function(x)
        return torch.cat([value.flatten(), torch.autograd.grad(value.square().sum(), x)[0].flatten()])

    program = replay(tracing.record(both))
    for _ in range(3):
        x.detach().normal_()
        np.testing.assert_allclose(program(), both().detach().numpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.sum().item(),
        lambda x: x * (2 if x.sum() > 0 else 3),
        lambda x: x[x > 0].sum(),
        lambda x: torch.tensor(x.tolist()),
        lambda x: x.cumsum(0),
        lambda x: torch.tensor([x[0], x[1]]),
        lambda x: x * np.asarray(x).sum(),
    ],
)
def test_what_a_graph_would_freeze_runs_eagerly_and_says_so(function, capsys):
    x = torch.zeros(3)
    program = tracing.make_program(lambda: function(x))
    x += torch.tensor([1.0, -2, 3])
    assert program() == pytest.approx(function(x).numpy())
    assert "runs eagerly" in capsys.readouterr().err


def test_recording_leaves_no_side_effect():
    x = torch.ones(2)
    program = tracing.make_program(lambda: x.mul_(2))
    assert x.tolist() == [1, 1] and program().tolist() == [2, 2] and x.tolist() == [2, 2]


class Penalised(PPO):
    class Settings(PPO.Settings):
        weight: float = 1.0
        term: str = "kl"

    calls = 0

    def count(self):
        self.calls += 1
        return self.calls

    def actor_loss(self, policy, batch):
        term, kl = self.settings.term, self.old_policy(batch).kl(policy)
        penalty = {
            "kl": lambda: kl,
            "scheduled": lambda: kl * self.steps / 64,
            "counting": lambda: kl * (self.count() > 5),
            "ticking": lambda: kl * 0 * next(TICKS),
            "hinge on the mean": lambda: (kl.mean() - 1e-4).relu(),  # it has no gradient at the start of an update
            "centred": lambda: kl * (batch.returns - batch.returns.mean()),
            "first row": lambda: kl * batch.returns[0],
            "pairs": lambda: (kl[:, None] * batch.returns[None]).sum(1),
            "softmax": lambda: kl * batch.returns.log_softmax(0),
            "size": lambda: kl * 20 / len(batch),
            "place": lambda: kl * torch.arange(len(batch)),
            "python": lambda: kl * float(kl.detach().max()) * 100,
        }[term]()
        return super().actor_loss(policy, batch) + self.settings.weight * penalty


def updated(term, by_hand):
    algorithm = box_agent(
        Penalised,
        term=term,
        steps_per_epoch=1100,
        actor={"optimizer": "sgd", "lr": 0.003, "passes": 4, "mini_batches": 2},
    )
    algorithm.scrutiny.whole[algorithm.actor_learner.gradient.check.place] = by_hand
    for _ in range(2):
        collect(algorithm, Match, update=True, actions="Box")
    return algorithm


@pytest.mark.parametrize(
    "term",
    [
        "kl",
        "scheduled",
        "counting",
        "ticking",
        "hinge on the mean",
        "centred",
        "first row",
        "pairs",
        "softmax",
        "size",
        "place",
        "python",
    ],
)
def test_a_users_loss_gets_the_gradient_of_whole_batch_eager_torch(term):
    automatic, eager = updated(term, False), updated(term, True)
    assert automatic.actor_learner.gradient.check.whole == (term not in ("kl", "scheduled"))
    assert not automatic.critic_learner.gradient.check.whole
    torch.testing.assert_close(automatic.actor_learner.weights.vector, eager.actor_learner.weights.vector)


def test_the_whole_batch_path_is_plain_torch():
    algorithm = box_agent(Penalised, term="centred")
    batch, learner = collect(algorithm, Match, actions="Box"), algorithm.actor_learner
    learner.weights.vector += 0.01
    expected = torch.autograd.grad(
        algorithm.actor_loss(algorithm.current_policy(batch), batch).mean(), learner.weights.parameters
    )
    assert learner.evaluate(np.arange(64))[0] == pytest.approx(
        torch.nn.utils.parameters_to_vector(expected).numpy(), abs=1e-6
    )


def test_a_subclass_gets_grids_and_defaults_and_with_no_weight_is_ppo():
    runs = fit_here(Penalised, "CartPole-v1", "runs", param_grid={"weight": [0, 5]}).runs
    plain = record(fit_here("ppo", "CartPole-v1", "runs").runs.path[0])
    assert [record(path) == plain for path in runs.sort_values("weight").path] == [True, False]


def test_a_subclasss_own_state_resumes():
    expected = fit_here(Penalised, Match, "a", term="counting")
    with pytest.raises(RunsFailed):
        fit_here(Penalised, Match, "b", term="counting", callbacks=Crash(3))
    assert record(fit_here(Penalised, Match, "b", term="counting").runs.path[0]) == record(expected.runs.path[0])


@two_cores
def test_a_coupled_loss_on_two_ranks_sees_the_whole_batch(monkeypatch):
    monkeypatch.setitem(globals(), "TICKS", itertools.count())  # as workers will find it
    options = TINY | {
        "total_steps": 64,
        "param_grid": {"term": ["centred", "kl"]},
        "actor": {"optimizer": "sgd", "lr": 0.05},
    }
    model = Model(Penalised, Match, "two").compile(cores_per_run=2, **options)
    run_on_ranks(model.tasks)
    for one, two in zip(fit_here(Penalised, Match, "one", **options).runs.path, model.results().runs.path, strict=True):
        first, second = (last_checkpoint(path)["policy"]["state"]["actor"] for path in (one, two))
        assert all(first[name] == pytest.approx(second[name], abs=1e-5) for name in first)
