"""A user's code is traced only while it is shown to be pure, and whatever it trains has an optimizer."""

import copy
import functools
import inspect
import math
import os
import random
import time
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest
import torch
from agents import box_agent, build, collect
from support import TINY, fit_here, record, run_on_ranks, two_cores
from torch import nn
from toys import Match

from benchsuite import BadInput, Model, RunsFailed, load_policy
from benchsuite.algorithms import PPO, SAC
from benchsuite.compile import Compiler, Step

SCALE = 1.0
X = torch.ones(2, 2)


def make_program(function):
    """After its first call."""
    program = Step("a function", function, Compiler()).array
    program()
    return program


class Slotted:
    __slots__ = ("value",)


class Scaled(nn.Module):
    shared = 1.0

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 2))
        self.factor = 1.0
        self.table = {"factors": [1.0]}
        self.box = SimpleNamespace(value=1.0)
        self.slotted = Slotted()
        self.slotted.value = 1.0
        self.tensor = torch.ones(())

    @property
    def computed(self):
        return math.sqrt(self.box.value)

    def forward(self, x):
        alias = self
        weight = float(os.environ["WEIGHT"])
        product = (
            weight * alias.factor * self.table["factors"][-1] * self.computed * self.slotted.value * self.shared * SCALE
        )
        with torch.no_grad():
            bonus = sum(layer.bias for layer in self.layers)
        return self.layers(x) * product * self.tensor * (1 if self.training else 3) + bonus


CHANGES = {
    "attribute": lambda module, patch: setattr(module, "factor", 2.0),
    "list": lambda module, patch: module.table["factors"].append(2.0),
    "dict": lambda module, patch: module.table.update(factors=[2.0]),
    "property": lambda module, patch: setattr(module.box, "value", 2.0),
    "slot": lambda module, patch: setattr(module.slotted, "value", 2.0),
    "class": lambda module, patch: patch.setattr(Scaled, "shared", 2.0),
    "hiding the class's": lambda module, patch: setattr(module, "shared", 2.0),
    "global": lambda module, patch: patch.setitem(globals(), "SCALE", 2.0),
    "environment": lambda module, patch: patch.setenv("WEIGHT", "2"),
    "new tensor": lambda module, patch: setattr(module, "tensor", torch.tensor(2.0)),
    "new memory": lambda module, patch: setattr(module.layers[0].weight, "data", torch.eye(2)),
    "new layer": lambda module, patch: module.layers.append(nn.Linear(2, 2)),
    "hook": lambda module, patch: module.layers[0].register_forward_hook(lambda *arguments: arguments[2] * 2),
    "mode": lambda module, patch: module.eval(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_traced_function_follows_each_python_value_that_it_reads(change, monkeypatch, capsys):
    monkeypatch.setenv("WEIGHT", "1")
    module = Scaled()
    program = make_program(lambda: module(X))
    before = program().copy()
    CHANGES[change](module, monkeypatch)
    assert program() == pytest.approx(module(X).detach().numpy(), rel=1e-5)
    assert not np.allclose(program(), before)
    assert capsys.readouterr().err == ""


def test_and_a_variable_of_its_closure():
    factor = 1

    class Closed:
        def scale(self):
            return X * factor

    program = make_program(Closed().scale)
    factor = 2
    assert program()[0, 0] == 2


def total_of(numbered):
    total = 0
    for _, term in numbered:
        total += term.factor
    return total


@pytest.mark.parametrize(
    "read",
    [
        lambda terms: sum([term.factor for term in terms]),
        lambda terms: total_of(enumerate(terms)),
        lambda terms: total_of(zip(range(2), iter(terms))),
        lambda terms: next(iter(terms)).factor,
    ],
)
@pytest.mark.parametrize("container", [list, nn.ModuleList])
def test_and_one_that_it_reads_through_an_iterator(read, container, capsys):
    terms = container([Scaled(), Scaled()])
    program = make_program(lambda: X * read(terms))
    terms[0].factor = 5.0
    assert program()[0, 0] == read(terms) and capsys.readouterr().err == ""


def test_a_torch_distribution_is_traced_followed_and_still_checks_its_values(capsys):
    values, kept = torch.ones(2), torch.distributions.Exponential(torch.ones(2))
    program = make_program(lambda: kept.log_prob(values) + torch.distributions.Normal(values, 1).entropy() * 0)
    kept.rate = torch.full((2,), 2.0)
    assert program() == pytest.approx([math.log(2) - 2] * 2)
    is_traced = "_is_all_true" in inspect.getsource(torch.distributions.Distribution)  # torch 2.6 checks in Python
    assert (capsys.readouterr().err == "") == is_traced
    values[0] = -1
    with pytest.raises(ValueError, match="invalid parameter or value" if is_traced else "within the support"):
        program()


def test_items_of_a_new_tensor_or_dict_may_be_assigned_but_not_those_of_a_lasting_dict(capsys):
    def assigned(table):
        values = X.clone()
        values[:, 0] = 0
        table["calls"] += 1
        return values

    def with_new_dict():
        parts = {}
        parts["values"] = X.clone()
        parts["values"][:, 0] = 0
        return parts["values"]

    assert make_program(with_new_dict)().tolist() == [[0, 1]] * 2 and capsys.readouterr().err == ""
    lasting = {"calls": 0}
    make_program(lambda: assigned(lasting))()
    assert lasting == {"calls": 2}


@pytest.mark.parametrize(
    "function", [lambda x, i: x[:, [i, i]], lambda x, i: x[[0], (i,)], lambda x, i: x.new([i]), lambda x, i: x.grad * 1]
)
def test_what_no_operator_shows_is_not_frozen(function):
    x, i = torch.eye(2), torch.tensor(0)
    x.grad = torch.zeros(2, 2)
    program = make_program(lambda: function(x, i))
    i += 1
    x.grad = torch.ones(2, 2)
    assert program().tolist() == function(x, i).tolist()


def lazily_imported():
    import random

    return random.random()


GENERATOR, ARRAY, DRAW = np.random.default_rng(0), np.ones(1), functools.partial(random.uniform, 0, 1)


@pytest.mark.parametrize(
    "impure",
    [
        lambda: random.random() < 0.05,
        lambda: random.randint(0, 1),
        lambda: np.random.rand(),
        lambda: GENERATOR.random(),
        lambda: DRAW(),
        lambda: ARRAY[0],
        lambda: time.time(),
        lambda: getattr(math, "p" + "i"),
        lambda: globals()["SCALE"],
        lambda: torch.initial_seed() % 2,
        lambda: lazily_imported(),
    ],
)
def test_what_is_not_shown_to_be_pure_runs_eagerly_and_is_not_run_to_find_out(impure, capsys):
    def states_after(function):
        random.seed(0)
        GENERATOR.bit_generator.state = np.random.default_rng(0).bit_generator.state
        function()
        return random.getstate(), GENERATOR.bit_generator.state

    assert states_after(lambda: make_program(lambda: X * impure())) == states_after(impure)
    assert "runs eagerly" in capsys.readouterr().err


def trained(kind, traced, **options):
    options = {"env_kwargs": {"actions": "Box"}, "traced": traced, "total_steps": 128, **options}
    return fit_here(kind, Match, f"runs {traced}", **options).curves


class Optimistic(SAC):
    def next_values(self, batch):
        return super().next_values(batch) + 100 * self.progress


class Centred(SAC):
    def next_values(self, batch):
        values = super().next_values(batch)
        return values - values.mean()


class Rare(PPO):
    def actor_loss(self, policy, batch):
        loss = super().actor_loss(policy, batch)
        return loss + 100 if random.random() < 0.05 else loss


class Stepwise(PPO):
    weight = 0.0

    def mini_batches(self, count):
        self.weight += 1
        return super().mini_batches(count)

    def actor_loss(self, policy, batch):
        return super().actor_loss(policy, batch) + self.weight


class AnnealedClip(PPO):
    def update(self):
        self.settings = self.settings.model_copy(update={"clip_ratio": 0.2 if self.progress == 0 else 1e-4})
        super().update()


class Hooked(PPO):
    def update(self):
        if self.progress > 0:
            self.critic.head.bias.register_hook(torch.zeros_like)
        super().update()


class BySize(PPO):
    def critic_loss(self, values, batch):
        loss = super().critic_loss(values, batch)
        return loss / loss.detach().mean() if len(loss) >= 64 else loss


class Warming(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.calls = 0

    def forward(self, observations):
        self.calls += 1
        return observations * min(1, self.calls / 100)


SMALL_SAC = {"warmup_steps": 16, "batch_size": 12, "train_every": 4, "critic": {"hidden_sizes": [8]}}
FEW_STEPS = {"actor": {"passes": 4, "mini_batches": 8, "lr": 0.003}, "critic": {"passes": 1, "mini_batches": 1}}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Optimistic, SMALL_SAC),
        (Centred, SMALL_SAC),
        (Rare, FEW_STEPS),
        (Stepwise, FEW_STEPS),
        (AnnealedClip, FEW_STEPS),
        (Hooked, {"critic": {"lr": 0.03, "passes": 8}}),
        (BySize, FEW_STEPS | {"steps_per_epoch": 600}),
        (PPO, FEW_STEPS | {"encoder": {"module": Warming}}),
    ],
)
def test_a_run_has_the_losses_of_eager_torch(kind, options):
    fast, eager = trained(kind, True, **options), trained(kind, False, **options)
    for column in ("loss/actor", "loss/critic"):
        assert fast[column].tolist() == pytest.approx(eager[column].tolist(), rel=1e-3, abs=1e-5)
    if kind is Optimistic:
        assert fast["loss/critic"].iloc[-1] > 1000
    if kind is Rare:
        assert fast["loss/actor"].max() > 1
    if kind is Stepwise:
        assert fast["loss/actor"][0] == pytest.approx(2.5, abs=0.3)  # the mean of 1 to 4


@pytest.mark.parametrize(
    ("alg", "actions", "options"),
    [
        ("TRPO", "Box", {"recurrent": {"cell": "gru", "size": 4, "sequence_length": 2}}),
        ("PPO", "MultiDiscrete", {"value_weight": 1, "entropy_bonus": 0.1}),
        ("SAC", "Box", SMALL_SAC),
        ("TD3", "Box", SMALL_SAC),
        ("DQN", "Discrete", SMALL_SAC | {"categorical": True, "dueling": True, "prioritized": True}),
        ("R2D1", "Discrete", SMALL_SAC | {"burn_in": 1, "n_step": 1, "recurrent": {"size": 4, "sequence_length": 2}}),
    ],
)
def test_a_subclass_that_changes_nothing_stays_on_the_fast_path(alg, actions, options, capsys):
    from benchsuite import algorithms

    class Same(getattr(algorithms, alg)):
        pass

    options = {"env_kwargs": {"actions": actions}, "total_steps": 64, **options}
    same, built_in = (fit_here(kind, Match, "runs", **options).runs.path[0] for kind in (Same, alg.lower()))
    assert record(same) == record(built_in)
    assert capsys.readouterr().err == ""


class Auxiliary(PPO):
    def __init__(self, setup):
        super().__init__(setup)
        self.heads = {"reward": nn.Linear(2, 1)}

    def critic_loss(self, values, batch):
        return super().critic_loss(values, batch) + self.heads["reward"](batch.observations)[:, 0].square()


def test_a_parameter_that_nothing_trains_is_refused_by_name():
    with pytest.raises(BadInput, match=r"self.heads\['reward'\].(weight|bias), which no optimizer trains"):
        collect(box_agent(Auxiliary), Match, update=True, actions="Box")
    frozen = box_agent(Auxiliary)
    frozen.heads["reward"].requires_grad_(False)
    collect(frozen, Match, update=True, actions="Box")


def test_so_are_replaced_critics():
    class Replaced(SAC):
        def __init__(self, setup):
            super().__init__(setup)
            self.critics = copy.deepcopy(self.critics)

    with pytest.raises(RunsFailed, match=r"self\.critics\.\d.*no optimizer"):
        trained(Replaced, True, **SMALL_SAC)


def test_a_target_follows_also_after_its_tensors_were_replaced():
    class Same(SAC):
        pass

    algorithm = build(Same, Match("Box"))
    target = algorithm.target_critics
    target.module = copy.deepcopy(algorithm.critics)
    nn.init.constant_(algorithm.critics[0].head.bias, 1), nn.init.zeros_(target.module[0].head.bias)
    target.follow(0.25)
    assert target.module[0].head.bias == 0.25


def test_what_would_not_work_is_refused_with_its_cause():
    with pytest.raises(BadInput, match="spectral"):
        box_agent(PPO, encoder={"module": lambda space: nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2))})


def test_a_part_of_a_network_can_be_frozen_and_thawed_later():
    algorithm = box_agent(Stepwise)
    head, body = algorithm.critic.head.weight, algorithm.critic.body[0].weight
    for is_trained in (True, False, True):
        before = head.clone(), body.clone()
        head.requires_grad_(is_trained)
        collect(algorithm, Match, update=True, actions="Box")
        assert torch.equal(head, before[0]) != is_trained and not torch.equal(body, before[1])


def test_an_optimizer_that_never_gets_a_gradient_is_reported():
    class Stepping(Auxiliary):
        def __init__(self, setup):
            super().__init__(setup)
            self.optimizer = torch.optim.SGD(self.heads["reward"].parameters(), 0.1)

    assert "never changed" in " ".join(fit_here(Stepping, Match, "runs", total_steps=64).warnings)


@two_cores
def test_ranks_agree_on_a_coupled_target_and_refuse_weights_that_drift():
    class Drifting(PPO):
        def update(self):
            super().update()
            self.critic.head.bias.detach().add_(self.ranks.rank)

    options = TINY | SMALL_SAC | {"env_kwargs": {"actions": "Box"}, "total_steps": 64}
    model = Model(Centred, Match, "two").compile(cores_per_run=2, **options)
    drifting = Model(Drifting, Match, "drift").compile(cores_per_run=2, **TINY)
    with pytest.raises(AssertionError, match="drifted apart"):
        run_on_ranks([*model.tasks, *drifting.tasks])
    one = fit_here(Centred, Match, "one", **options).curves["loss/critic"]
    assert model.results().curves["loss/critic"].tolist() == pytest.approx(one.tolist(), rel=1e-4)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda policy: cloudpickle.loads(cloudpickle.dumps(policy))])
def test_a_copy_of_a_policy_that_has_acted_acts_the_same(copied):
    observations = np.random.default_rng(0).normal(size=(5, 2))
    policy = build(PPO, Match("Box"), recurrent={"cell": "lstm"}).policy
    policy.act(observations[0])
    twin = copied(policy)
    actions = np.array([policy.act(item) for item in observations])
    assert np.array_equal([twin.act(item) for item in observations], actions)
    assert len(np.unique(actions, axis=0)) == 5


def test_a_loaded_policy_follows_changes_to_its_network():
    policy = load_policy(fit_here("ppo", Match, "runs", env_kwargs={"actions": "Box"}, total_steps=64).runs.path[0])
    policy.act([1, 1])
    policy.actor.network.head = nn.Linear(64, 2)
    nn.init.zeros_(policy.actor.network.head.weight), nn.init.zeros_(policy.actor.network.head.bias)
    assert policy.act([1, 1]).tolist() == [4, -5]
