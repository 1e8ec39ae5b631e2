"""The fast path gives what eager torch gives, also for users' losses."""

import itertools

import pytest
import torch
from agents import box_agent, collect
from support import TINY, fit_here, last_checkpoint, record, run_on_ranks, two_cores
from toys import Crash, Match

from benchsuite import Model, RunsFailed
from benchsuite.algorithms import PPO

TICKS = itertools.count()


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
            "pairs": lambda: (kl[:, None] * batch.returns[None]).sum(1) / 500,  # unscaled, SGD would blow up
            "softmax": lambda: kl * batch.returns.log_softmax(0),
            "size": lambda: kl * 20 / len(batch),
            "place": lambda: kl * torch.arange(len(batch)) / 500,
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
    algorithm.compiler.eager = ["the actor loss"] if by_hand else []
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
    assert automatic.compiler.eager == (["the actor loss"] if term in ("counting", "ticking", "python") else [])
    torch.testing.assert_close(automatic.actor_learner.weights(), eager.actor_learner.weights())


def test_the_whole_batch_path_is_plain_torch():
    algorithm = box_agent(Penalised, term="centred")
    batch, learner = collect(algorithm, Match, actions="Box"), algorithm.actor_learner
    learner.set_weights(learner.weights() + 0.01)
    expected = torch.autograd.grad(
        algorithm.actor_loss(algorithm.current_policy(batch), batch).mean(), learner.parameters
    )
    assert learner.gradient(algorithm.batch)[0].numpy() == pytest.approx(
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
