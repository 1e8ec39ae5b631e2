"""The public parts of the learning core, used as the manual shows them."""

import re

import gymnasium
import numpy as np
import pytest
import torch
from agents import box_agent, build, collect
from support import ROOT, TINY, fit_here, last_checkpoint, record, run_on_ranks, status, two_cores
from torch import nn
from toys import Counter, Crash, Match

from benchsuite import BadInput, Model, RunsFailed, load_policy
from benchsuite.algorithms import DQN, PPO, SAC, ActorCritic, OffPolicy, OnPolicy
from benchsuite.experiment.trees import dotted, merge
from benchsuite.learning import Target

approx = pytest.approx
SMALL = {"hidden_sizes": [8], "optimizer": "sgd", "lr": 0.02}
ON = {name: SMALL | {"passes": 2, "mini_batches": 3} for name in ("actor", "critic")}
OFF = {"critic": SMALL, "warmup_steps": 16, "batch_size": 13, "train_every": 8}
SOFT = OFF | {"actor": SMALL, "env_kwargs": {"actions": "Box"}}


def from_the_manual():
    """Its classes, without its runs."""
    namespace = {"__name__": "__main__"}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/own_algorithms.md").read_text(), re.DOTALL):
        exec(re.sub(r"(?m)^Model\(.*$", "", code), namespace)
    return namespace


MANUAL = from_the_manual()


def normalised(inputs, outputs):
    first = nn.utils.parametrizations.spectral_norm(nn.Linear(inputs, 8))
    return nn.Sequential(first, nn.Dropout(0.2), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, outputs))


class Costly(gymnasium.Wrapper):
    def step(self, action):
        *step, info = self.env.step(action)
        return *step, info | {"cost": float(step[0][0] > 1), "reached": step[0]}


class Everything(SAC):
    """It uses each tool."""

    info_fields = ("reached",)

    def __init__(self, setup):
        super().__init__(setup)
        self.model = nn.Sequential(nn.Linear(2, 4), nn.LayerNorm(4), nn.Dropout(0.1), nn.Linear(4, 2))
        self.slow_model = Target(self.model)
        self.model_learner = self.add_learner("model", self.model_loss, self.model, optimizer="sgd", lr=0.01)
        self.scale = nn.Parameter(torch.ones(()))
        self.critic_learner.include(self.scale)
        self.visits = torch.zeros(())

    def model_loss(self, batch):
        logits = self.model(batch.observations) @ batch.reached.T / 20  # each sample against all others
        self.log("own/logits", logits)
        return nn.functional.cross_entropy(logits, torch.arange(len(batch)))

    def critic_loss(self, batch):
        return super().critic_loss(batch) + (self.scale - batch.rewards).square()

    def shape_rewards(self, batch):
        self.visits.add_(batch.ended.sum())
        return batch.rewards + self.slow_model(batch.next_observations).sum(1) / (9 + self.visits)

    def update(self):
        super().update()
        self.model_learner.rate.copy_(self.schedule(0.02, 0.01))
        if self.every(3):
            self.model_learner.step(self.batch)
            self.slow_model.follow(0.5)


class Counting(Everything):
    calls = 0

    def update(self):
        self.calls += 1
        self.batch.rewards += self.calls / 100
        super().update()
        self.log("own/mean", self.compute(lambda batch: batch.rewards * self.calls))


class Reinforce(OnPolicy):
    def actor_loss(self, policy, batch):
        return -policy.log_prob(batch.actions) * batch.returns


class Greedy(ActorCritic):
    def __init__(self, setup):
        super().__init__(setup, "deterministic", exploration_std=0.3)

    def next_values(self, batch):
        actions = self.actor.network(batch.next_observations).tanh()
        return self.critic_values(self.target_critics.module, batch.next_observations, actions).mean(1)

    def actor_loss(self, batch):
        return -self.critic_values(
            self.critics, batch.observations, self.actor.network(batch.observations).tanh()
        ).mean(1)


OWN_NETWORKS = {name: {"module": normalised} for name in ("actor", "critic")}
CASES = {
    "rnd": (MANUAL["RND"], ON),
    "lagrangian": (MANUAL["LagrangianPPO"], ON | {"wrappers": [Costly], "recurrent": {"sequence_length": 4}}),
    "discrete sac": (MANUAL["DiscreteSAC"], OFF | {"actor": SMALL}),
    "everything": (Everything, SOFT | {"wrappers": [Costly], "scale_rewards": True, "n_step": 2}),
    "impure": (Counting, SOFT | {"wrappers": [Costly]}),
    "on-policy base": (Reinforce, ON),
    "actor-critic base": (Greedy, SOFT),
    "own networks, on-policy": ("ppo", merge(ON, OWN_NETWORKS)),
    "own networks, off-policy": ("sac", merge(SOFT, OWN_NETWORKS)),
}


def fit(case, folder, **changes):
    alg, settings = CASES[case]
    return fit_here(alg, Match, folder, **settings | changes).runs.path[0]


def check_same_weights(first, second):
    first, second = (
        dotted({part: last_checkpoint(run)[part] for part in ("policy", "networks")}) for run in (first, second)
    )
    for name, values in first.items():
        if isinstance(values, np.ndarray) and "_extra_state" not in name:
            assert values == approx(second[name], abs=3e-4), name


@pytest.mark.parametrize("case", CASES)
def test_it_is_compiled_gives_what_eager_torch_gives_and_resumes_exactly(case, capsys):
    whole = fit(case, "whole")
    assert ("eagerly" in capsys.readouterr().err) == (case == "impure")
    check_same_weights(whole, fit(case, "eager", traced=False))
    with pytest.raises(RunsFailed, match="power cut"):
        fit(case, "broken", callbacks=Crash(4))
    resumed = fit(case, "broken")
    assert record(resumed) == record(whole) and "exact_resume" not in status(resumed)


@two_cores
def test_two_ranks_give_the_weights_of_one():
    options = {"total_steps": 128}
    cases = ["rnd", "lagrangian", "everything", "impure", "own networks, off-policy"]
    models = [
        Model(CASES[case][0], Match, "two").compile(in_process=True, **TINY | CASES[case][1] | options)
        for case in cases
    ]
    tasks = [model.tasks[0] for model in models]
    for task in tasks:
        task.kwargs |= {"ranks": 2}
    run_on_ranks(tasks)
    for case, task in zip(cases, tasks):
        check_same_weights(fit(case, "one", **options), task.run.path)


def test_rnd_finds_a_reward_that_ppo_alone_misses():
    options = {"total_steps": 50_000, "steps_per_epoch": 2048, "num_envs": 8, "tensorboard": False}
    options |= {"noise_hold": 1, "gamma": 0.99, "initial_std": 0.6}  # without this env's tuning, which also explores
    scores = [
        fit_here(alg, "MountainCarContinuous-v0", "runs", **options).runs.score[0] for alg in ("ppo", MANUAL["RND"])
    ]
    assert scores[0] < 5 and scores[1] > 85


class Effort(gymnasium.Wrapper):
    """The best actions lie halfway to the bounds, and so cost 0.25. The middle costs nothing, and earns 0.5."""

    def step(self, action):
        *step, info = self.env.step(action)
        return *step, info | {"cost": np.square((action - [4, -5]) / [2, 5]).mean()}


def test_the_lagrangian_keeps_a_cost_under_its_limit_and_still_earns():
    options = {"total_steps": 10_240, "steps_per_epoch": 256, "wrappers": [Effort], "log_info": ["cost"], "gamma": 0}
    options |= {name: {"lr": 3e-3, "passes": 4, "mini_batches": 2} for name in ("actor", "critic")}
    options |= {"env_kwargs": {"actions": "Box"}, "initial_std": 0.2, "eval_episodes": 20}
    free, limited = (
        fit_here(MANUAL["LagrangianPPO"], Match, "runs", cost_limit=limit, **options).curves.iloc[-1]
        for limit in (1, 0.1)
    )
    assert free["eval/info/cost"] > 0.2 and limited["eval/info/cost"] < 0.1
    assert limited["train/return"] / limited["train/length"] > 0.6


def test_an_own_network_learns_in_training_mode_and_acts_in_evaluation_mode():
    run = fit("own networks, off-policy", "runs")
    state = last_checkpoint(run)
    assert state["networks"]["critics"]["0.head.module.2.num_batches_tracked"] == 30  # once per step of its own
    policy = load_policy(run, network=normalised)
    assert policy.actor.network.head.module[2].num_batches_tracked == 30
    assert np.array_equal(policy.act([1, 5]), policy.act([1, 5]))
    with pytest.raises(BadInput, match="network=normalised"):
        load_policy(run)


@pytest.mark.parametrize("base", [PPO, DQN])
def test_rewards_are_clipped_then_shaped_and_info_belongs_to_its_step(base):
    class Shaped(base):
        info_fields = ("reached",)

        def shape_rewards(self, batch):
            return batch.rewards + 10 * (batch.next_observations - batch.observations)[:, 0] + 100 * batch.ended

        def update(self):
            batch = self.batch
            self.log("own/mismatch", (batch.reached - batch.next_observations).abs())
            self.log("own/error", (batch.rewards - 11 - 100 * (batch.next_observations[:, 0] == 3)).abs())

    def tripled(env):
        return gymnasium.wrappers.TransformReward(env, lambda reward: 3 * reward)

    options = {"clip_rewards": True, "env_kwargs": {"length": 3}, "wrappers": [Costly, tripled], "defaults": False}
    curves = fit_here(Shaped, Counter, "runs", **options | (OFF if base is DQN else {})).curves
    assert curves["own/mismatch"].tolist() == curves["own/error"].tolist() == [0] * 4
    assert set(curves["train/return"]) == {3}


def test_schedules_rhythms_and_logs_follow_the_run_inside_one_program(capsys):
    class Timed(DQN):
        def update(self):
            self.log("own/schedule", self.schedule(10, 2, share=0.5))
            self.log("own/share", 1.0 if self.every(4) else 0.0)

    curves = fit_here(Timed, Match, "runs", warmup_steps=0, train_every=4, n_step=1).curves
    assert curves["own/share"].tolist() == [0.25] * 4
    # An update sees the progress before its own step: 64 to 124 of 256 in the second epoch.
    assert curves["own/schedule"][1:].tolist() == approx([10 - 16 * 94 / 256, 2, 2])
    assert capsys.readouterr().err == ""


class Freezing(SAC):
    def update(self):
        super().update()
        self.critics.requires_grad_(self.every(2))


def test_a_change_to_a_module_is_made_at_every_update():
    check_same_weights(*(fit_here(Freezing, Match, "runs", traced=on, **SOFT).runs.path[0] for on in (True, False)))


def test_a_network_that_is_changed_from_outside_in_mid_epoch_is_noticed():
    algorithm = box_agent(Reinforce)
    with pytest.raises(BadInput, match="mid-epoch"), algorithm.compiler.running([]):
        for _ in range(2):
            algorithm.policy.act([1, 1])
        algorithm.actor.network.head.register_forward_hook(lambda *arguments: 0 * arguments[2])


def test_estimates_for_another_reward_are_those_of_the_built_in_one():
    algorithm = box_agent(Reinforce, recurrent={"sequence_length": 4})
    batch = collect(algorithm, Match, actions="Box")
    values = [algorithm.critic(observations) for observations in (batch.observations, batch.next_observations)]
    torch.testing.assert_close(algorithm.estimate_advantages(batch.rewards, *values), (batch.advantages, batch.returns))


def subclass(**members):
    return type("Mine", (PPO,), members)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"info_fields": ("cost",)}, r"a step's info has only \['left'\]"),
        ({"info_fields": "left"}, "must be a tuple"),
        ({"info_fields": ("rewards",)}, "a name that batches use"),
        ({"shape_rewards": lambda self, batch: batch.rewards + batch.actions}, "a number for each of 64"),
        ({"update": lambda self: self.batch.fill(own=torch.zeros(3))}, "a row for each of 64"),
        ({"update": lambda self: self.batch.fill(returns=self.batch.actions)}, r"can't take .* \(64, 1\)"),
        ({"update": lambda self: self.add_learner("late", sum, nn.Linear(1, 1))}, "in __init__"),
        ({"update": lambda self: self.log("steps", 1)}, "can't log under"),
        ({"actor_loss": lambda self, policy, batch: batch.returns}, "depends on no parameter"),
        ({"critic_loss": lambda self, values, batch: values[:, None] - batch.returns}, "a number per sample"),
    ],
)
def test_a_mistake_is_named(members, message):
    with pytest.raises(RunsFailed, match=message):
        fit_here(subclass(**members), Match, "runs")


def test_what_cannot_work_is_refused_before_training():
    with pytest.raises(BadInput, match="must define update"):
        Model(type("Mine", (OffPolicy,), {}), Match).compile(in_process=True)
    with pytest.raises(BadInput, match="can't act in Box"):
        Model(MANUAL["DiscreteSAC"], "Pendulum-v1").compile(in_process=True)
    with pytest.raises(BadInput, match="trust region needs an actor without dropout"):
        from benchsuite.algorithms import TRPO

        build(TRPO, Match(), actor={"dropout": 0.1})
    with pytest.raises(BadInput, match=r"into \(samples, 2\)"):
        build(PPO, Match(), actor={"module": lambda inputs, outputs: nn.Linear(inputs, 5)})


def test_a_learner_that_never_steps_is_reported():
    class Idle(MANUAL["RND"]):
        update = PPO.update

    assert "student learner never took a step" in " ".join(fit_here(Idle, Match, "runs", total_steps=64).warnings)


def test_a_frozen_layer_and_later_networks_are_the_same_after_a_resume():
    class Phases(PPO):
        def update(self):
            super().update()
            if self.steps == 64:
                self.critic.body.requires_grad_(False)
            self.log("own/fresh", self.make_network(self.settings.critic, 1).head.weight.sum())

    with pytest.raises(RunsFailed, match="power cut"):
        fit_here(Phases, Match, "broken", callbacks=Crash(4), **ON)
    resumed, whole = (fit_here(Phases, Match, folder, **ON).runs.path[0] for folder in ("broken", "whole"))
    assert record(resumed) == record(whole) and len({row["own/fresh"] for row in record(whole)}) == 4


def test_a_loss_that_needs_the_real_size_of_a_large_batch_gets_it():
    def critic_loss(self, values, batch):
        return (values - batch.returns).view(-1, 64).square().mean()

    algorithm = box_agent(subclass(critic_loss=critic_loss), steps_per_epoch=1024, critic={"passes": 1})
    batch = collect(algorithm, Match, update=True, actions="Box")
    assert algorithm.end_epoch()["loss/critic"] == approx((batch.values - batch.returns).square().mean().item())
    assert algorithm.compiler.eager == []


class CountsSteps(PPO):
    def update(self):
        self.steps += 1


class ShapesTwice(PPO):
    def critic_loss(self, values, batch):
        return (values - self.shape_rewards(batch)).square()


class SchedulesEarly(PPO):
    def __init__(self, setup):
        super().__init__(setup)
        self.weight = self.schedule(1, 0)


class ComputesEarly(PPO):
    def __init__(self, setup):
        super().__init__(setup)
        self.offset = self.critic.head.bias.exp()

    def critic_loss(self, values, batch):
        return (values + self.offset).square()


class ReplacesItsCritic(PPO):
    def __init__(self, setup):
        super().__init__(setup)
        self.critic = self.make_network(self.settings.critic, 1)
        self.critic_learner.include(self.critic)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (CountsSteps, "sets or defines `steps`"),
        (subclass(every=10), "sets or defines `every`"),
        (ShapesTwice, "not shaped twice"),
        (SchedulesEarly, "not in __init__"),
        (ComputesEarly, "out of date after a step"),
        (ReplacesItsCritic, "self.critic was replaced"),
        (subclass(mini_batches=lambda self, count: [np.arange(64) < 9]), "numbers of its rows"),
    ],
)
def test_what_would_silently_mean_something_else_is_refused(kind, message):
    with pytest.raises(BadInput, match=message):
        collect(box_agent(kind), Match, update=True, actions="Box")


def test_a_parameter_in_the_wrong_learner_is_reported():
    class Misplaced(PPO):
        def __init__(self, setup):
            super().__init__(setup)
            self.bonus = nn.Parameter(torch.zeros(()))
            self.critic_learner.include(self.bonus)

        def actor_loss(self, policy, batch):
            return super().actor_loss(policy, batch) + self.bonus

    assert "self.bonus belongs to the critic" in " ".join(fit_here(Misplaced, Match, "runs", total_steps=64).warnings)
