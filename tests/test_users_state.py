"""What a user's algorithm, callbacks, wrappers and env hold comes back after a stop, or the run says so."""

import copy
import enum
import itertools
import random
import shutil
import threading
from collections import Counter as Tally
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import wrappers
from hypothesis import given
from hypothesis import strategies as st
from support import fit_here, record, status
from torch import nn
from toys import Counter, Crash, Match, SavesItself

from benchsuite import Callback, Model, RunsFailed, load_policy, load_results
from benchsuite.algorithms import PPO
from benchsuite.envs.making import make_simulator
from benchsuite.envs.source import resolve_env
from benchsuite.experiment.defaults import class_defaults
from benchsuite.experiment.trees import dotted
from benchsuite.runs import archive
from benchsuite.saving.holdings import Holdings
from benchsuite.training import snapshots
from benchsuite.training.evaluation import evaluate, mean_return, players_of

QUICK = {"actor": {"passes": 1, "mini_batches": 1}, "critic": {"passes": 1, "mini_batches": 1}, "tensorboard": False}


def moved(build, change):
    """What a new start holds once it has been given the state of an object that `change` has worked on."""
    first, second = build(), build()
    saving, loading = Holdings(first), Holdings(second)
    change(first)
    archive.save(Path("state"), saving.capture())
    assert loading.restore(archive.load(Path("state")))[0] == []
    return second


Pair = namedtuple("Pair", "left right")
Phase = enum.Enum("Phase", "EARLY LATE")


@dataclass(frozen=True, slots=True)
class Entry:
    value: object


leaves = st.none() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3) | st.binary(max_size=3)
leaves |= st.sampled_from([*Phase, np.float32(2), np.uint8(3), 1j, range(3), Path("a")])
values = st.recursive(
    leaves | st.sets(leaves, max_size=1) | st.frozensets(leaves, max_size=1),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner),
        st.dictionaries(leaves, inner, max_size=3),
        st.builds(Pair, inner, inner),
        st.builds(Entry, inner),
        st.builds(deque, st.lists(inner, max_size=3), st.just(3)),
        st.builds(defaultdict, st.just(list), st.dictionaries(leaves, inner, max_size=2)),
        st.builds(Tally, st.lists(leaves, max_size=3)),
    ),
    max_leaves=8,
)


@given(values, values)
def test_any_nested_data_comes_back_with_its_types(before, after):
    restored = moved(lambda: SimpleNamespace(value=copy.deepcopy(before)), lambda held: setattr(held, "value", after))
    assert repr(restored.value) == repr(after)


def test_aliases_and_cycles_stay_and_a_constant_that_was_only_a_starting_value_is_not_overwritten():
    start = np.zeros(2)

    def change(held):
        held.position = held.position + 1
        held.same = held.position
        held.cycle = [held]
        held.cycle.append(held.cycle)
        del held.dropped

    held = moved(lambda: SimpleNamespace(position=start, dropped=1), change)
    assert held.position.tolist() == [1, 1] and start.tolist() == [0, 0] and not hasattr(held, "dropped")
    assert held.same is held.position and held.cycle[0] is held and held.cycle[1] is held.cycle


def test_views_methods_frames_and_tables_come_back():
    def build():
        draw = np.random.default_rng(0).random
        return SimpleNamespace(layer=nn.Linear(1, 1), draw=draw, table=dict.fromkeys(range(5000), 1.0))

    def change(held):
        held.draw()
        held.stats = np.zeros((2, 2))
        held.column, held.weights = held.stats[:, 1], held.layer.state_dict()
        held.frame = pd.DataFrame({"count": [1, 2], "name": ["a", "b"]})

    held = moved(build, change)
    held.column += 1
    nn.init.constant_(held.layer.bias, 7)
    assert held.stats.tolist() == [[0, 1], [0, 1]] and held.weights["bias"] == 7
    assert held.draw() == np.random.default_rng(0).random(2)[1]
    assert held.frame.equals(pd.DataFrame({"count": [1, 2], "name": ["a", "b"]}))
    assert Path("state").stat().st_size < 10_000  # a table that has not changed is not written
    assert moved(build, lambda held: held.table.update({7: 2.0})).table[7] == 2


class RandomFeatures(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.matrix, self.scale = torch.randn(2, 4), random.random()
        self.register_buffer("shift", torch.randn(4), persistent=False)

    def forward(self, observations):
        return observations @ self.matrix * self.scale + self.shift


def test_a_saved_policy_has_what_its_encoder_holds_beside_weights():
    options = {"encoder": {"module": RandomFeatures}, "env_kwargs": {"actions": "Box"}, "total_steps": 64}
    run = fit_here("ppo", Match, "runs", **QUICK, **options).runs.path[0]
    policy, env = load_policy(run, RandomFeatures), Match("Box")
    rows = evaluate(make_simulator(resolve_env(lambda: env), 1, {}), players_of(policy, 0, False), 0, range(2), 99)
    assert mean_return(rows) == pytest.approx(status(run)["score"], rel=1e-6)


def resumed(alg, env, callbacks=(), **options):
    """The status of a run that was stopped once, and whether it equals an undisturbed one."""
    options = QUICK | options
    whole = fit_here(alg, env, "whole", callbacks=callbacks, **options).runs.path[0]
    with pytest.raises(RunsFailed, match="power cut"):
        fit_here(alg, env, "runs", callbacks=[*callbacks, Crash(4)], **options)
    assert list(Path("runs").rglob("epoch_000000002.*")) or list(Path("runs").rglob("epoch_000000003.*"))
    run = fit_here(alg, env, "runs", callbacks=callbacks, **options).runs.path[0]
    return status(run), record(run) == record(whole)


class Hoarder(PPO):
    def __init__(self, setup):
        super().__init__(setup)
        self.optimizer = torch.optim.Adam([*self.critic.head.parameters()], 0.01)
        self._models = {"extra": nn.Sequential(nn.Linear(2, 1))}
        self.optimizer.add_param_group({"params": self._models["extra"].parameters()})
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimizer, lambda step: 0.5**step)
        self._generators = [np.random.default_rng(1), random.Random(2), torch.Generator().manual_seed(3)]
        self.critic.age = 0
        self.recent, self.mean, self.teacher, self.late_optimizer = deque(maxlen=2), None, None, None

    def update(self):
        super().update()
        observations = self.batch.observations.clone()
        if self.teacher is None:
            self.teacher = copy.deepcopy(self.policy)
            self.late_optimizer = torch.optim.RMSprop(self.teacher.actor.network.parameters())
        self.recent.append(observations.mean(0))
        self.mean = self.recent[0] if self.mean is None else self.mean.lerp(self.recent[0], 0.5)
        outputs = self._models["extra"](observations) + self.critic(observations)
        loss = outputs.square().mean() + self.teacher.actor.network(self.mean).square().sum()
        for optimizer in (self.optimizer, self.late_optimizer):
            optimizer.zero_grad()
        loss.backward()
        for stepper in (self.optimizer, self.late_optimizer, self.scheduler):
            stepper.step()
        self.critic.age += 1
        self.log("own/age", self.critic.age)
        first, second, third = self._generators
        self.log("own/loss", loss.item() + self.teacher.act([1, 5]))
        self.log("own/draws", first.random() + second.random() + torch.rand(1, generator=third).item())


class Extending(Hoarder):
    """Its ticket counter can't be saved as it is."""

    def __init__(self, setup):
        super().__init__(setup)
        self.tickets, self.ticket = itertools.count(), 0

    def update(self):
        super().update()
        self.ticket = next(self.tickets)
        self.log("own/ticket", self.ticket)

    def state_dict(self):
        return super().state_dict() | {"optimizer": self.optimizer.state_dict(), "next": self.ticket + 1}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.optimizer.load_state_dict(state["optimizer"])
        self.tickets = itertools.count(state["next"])


class Ageing(nn.Module):
    def __init__(self, space):
        super().__init__()
        self._calls = 0

    def forward(self, observations):
        self._calls += 1
        return observations / self._calls


class Remembering(Callback):
    def __init__(self):
        self._returns, self.seen = [], set()

    def on_run_start(self, run):
        self.lock = threading.Lock()

    def on_episode_end(self, run, episode):
        self._returns.append(episode)
        self.seen.add(episode.length)

    def on_epoch_end(self, run, row):
        run.log("own/total", sum(episode.total_reward for episode in self._returns) + len(self.seen))


class Sticky(gymnasium.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self._generator, self._last = np.random.default_rng(0), 0

    def action(self, action):
        if self._generator.random() < 0.5:
            self._last = action
        return self._last


class Levels(Counter):
    """Its reward grows with the episodes played, and it has no state_dict."""

    level = 0

    def reset(self, **options):
        self.level += 1
        return super().reset(**options)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.level * np.random.rand(), *rest


def normalised(name):
    env = wrappers.RecordEpisodeStatistics(gymnasium.make(name, max_episode_steps=20))
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(env))


@pytest.mark.parametrize(
    ("alg", "env", "options"),
    [
        (Hoarder, Match, {}),
        (Extending, Match, {}),
        ("ppo", Match, {"encoder": {"module": Ageing}}),
        ("ppo", "CartPole-v1", {"callbacks": [Remembering()]}),
        ("ppo", lambda: wrappers.RecordEpisodeStatistics(SavesItself(7)), {}),
        ("ppo", lambda: Sticky(gymnasium.make("CartPole-v1")), {}),
        ("ppo", lambda: Levels(7), {}),
        ("ppo", lambda: normalised("Pendulum-v1"), {}),
        ("ppo", lambda: normalised("HalfCheetah-v5"), {}),
    ],
)
def test_a_resumed_run_is_the_undisturbed_one(alg, env, options):
    found, is_same = resumed(alg, env, **options)
    assert is_same and "exact_resume" not in found, found


class ClassCounter(PPO):
    updates = 0

    def __init__(self, setup):
        super().__init__(setup)
        ClassCounter.updates = 0

    def update(self):
        super().update()
        ClassCounter.updates += 1


class LateLock(PPO):
    def update(self):
        super().update()
        self.lock = threading.Lock()


class Forgetful(Callback):
    def on_run_start(self, run):
        self.epochs = 0

    def on_epoch_end(self, run, row):
        self.epochs += 1


class Undeclared(Levels):
    not_saved = ("level",)


@pytest.mark.parametrize(
    ("alg", "env", "options", "reason"),
    [
        ("ppo", "BipedalWalker-v3", {"max_episode_steps": 20}, "could not restore BipedalWalker.world"),
        (LateLock, Match, {}, "LateLock.lock, a lock"),
        ("ppo", "CartPole-v1", {"callbacks": [Forgetful()]}, "Forgetful.epochs, which on_run_start set again"),
        ("ppo", lambda: Undeclared(7), {}, "the epoch that it repeated came out differently"),
    ],
)
def test_a_resume_that_is_not_shown_to_be_exact_is_flagged(alg, env, options, reason):
    found, _ = resumed(alg, env, **options)
    assert found["exact_resume"] is False and reason in " ".join(found["inexact_because"])


def test_so_is_state_in_a_class(monkeypatch):
    with pytest.raises(RunsFailed, match="power cut"):
        fit_here(ClassCounter, Match, "runs", callbacks=Crash(4), **QUICK)
    ClassCounter.updates = 0  # as in a new process
    run = fit_here(ClassCounter, Match, "runs", **QUICK).runs.path[0]
    assert "ClassCounter.updates, which is kept outside" in status(run)["inexact_because"][0]


def holding(base):
    class Holder(base):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self._parts = {"tickets": iter([0])}

    return Holder


@pytest.mark.parametrize("base", [PPO, Callback, gymnasium.Wrapper])
def test_what_cannot_be_saved_is_refused_before_training_unless_it_is_listed(base):
    def fit(kind):
        alg, env = kind if base is PPO else "ppo", (lambda: kind(Match())) if base is gymnasium.Wrapper else Match
        return fit_here(alg, env, "runs", callbacks=[kind()] if base is Callback else [], total_steps=64, **QUICK)

    with pytest.raises(RunsFailed, match=r"can't hold Holder\._parts.*a list_iterator") as caught:
        fit(holding(base))
    assert caught.value.results.curves.empty

    class Listed(holding(base)):
        not_saved = ("_parts",)

    assert fit(Listed).runs.status[0] == "done"


def test_snapshots_of_growing_state_take_linear_time(monkeypatch):
    clock, spent = SimpleNamespace(now=0.0), 0.0
    monkeypatch.setattr(snapshots, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    kept = snapshots.Snapshots(verified=False)
    for epoch in range(10_000):
        clock.now += 1
        if kept.due:
            with kept.timed():
                clock.now += epoch / 1000
                spent += epoch / 1000
    assert 300 < spent < 600  # at every epoch it would be 50,000


FIRST_FORMAT = Path(__file__).parent / "first_format"


def test_a_checkpoint_of_the_first_version_resumes():
    small = {"hidden_sizes": [2], "mini_batches": 1}
    options = {"total_steps": 32, "steps_per_epoch": 8, "num_envs": 1, "actor": small, "critic": small}
    model = Model("ppo", "CartPole-v1").compile(in_process=True, eval_episodes=1, **options)
    shutil.copytree(FIRST_FORMAT / "stopped", model.tasks[0].run.path)
    curves = model.fit(quiet=True).curves
    whole = fit_here("ppo", "CartPole-v1", "whole", eval_episodes=1, **options).curves
    assert curves.wall_time[1] == pytest.approx(pd.read_csv(FIRST_FORMAT / "stopped/progress.csv").wall_time[1])
    assert curves["loss/critic"].tolist() == pytest.approx(whole["loss/critic"].tolist(), rel=1e-4)


def test_a_run_of_the_first_version_has_the_settings_that_came_later_at_their_defaults():
    (old,) = load_results(FIRST_FORMAT / "runs/CartPole-v1/ppo").records
    defaults = dotted(class_defaults(PPO.Settings))
    assert {name for name, value in defaults.items() if value != {}} <= old.settings.keys()
    assert all(old.settings[name] == defaults[name] for name in ("eval_sample", "init_critics", "critic_targets"))


def test_a_dueling_policy_of_the_first_version_acts_as_it_did():
    policy = load_policy(FIRST_FORMAT / "dueling_policy.safetensors")
    observations = 5 * np.random.default_rng(0).normal(size=(6, 4))
    assert [policy.act(observation) for observation in observations] == [1, 1, 0, 0, 1, 1]
