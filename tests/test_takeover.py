"""A larger budget continues a finished run, and another evaluation retrains nothing. Both give a fresh run's bits."""

import json
import math
from operator import attrgetter
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import TINY, fit_here, record, run_on_ranks, status, two_cores
from toys import Crash, Match, Unrepeatable

from benchsuite import Callback, Model, RunsFailed
from benchsuite.algorithms import PPO
from benchsuite.learning.exploration import falling_epsilon
from benchsuite.runs import archive
from benchsuite.training import legacy, loop
from benchsuite.worklist import announce

SMALL = {"hidden_sizes": [8], "anneal_lr": False}
QUICK = SMALL | {"passes": 1, "mini_batches": 2}
SETTINGS = {
    "ppo": {"actor": QUICK, "critic": QUICK},
    "sac": {"actor": SMALL, "critic": SMALL, "warmup_steps": 32, "batch_size": 8, "train_every": 16},
    "dqn": {"critic": SMALL, "warmup_steps": 32, "batch_size": 8, "train_every": 16, "gradient_steps": 1},
}


def options_for(alg, **options):
    return (
        {"total_steps": 128, "tensorboard": False, "traced": False}
        | SETTINGS[alg if isinstance(alg, str) else "ppo"]
        | options
    )


def train(alg, env, folder="runs", **options):
    return Path(fit_here(alg, env, folder, **options_for(alg, **options)).runs.path[0])


def bits(run):
    names = ("policy.safetensors", "evaluation.csv", "checkpoints/best.safetensors")
    ending = {name: status(run).get(name) for name in ("score", "steps", "stop_reason", "notes", "exact_resume")}
    return [list(row.items()) for row in record(run)], ending, [(run / name).read_bytes() for name in names]


def files(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


@pytest.fixture
def epochs(monkeypatch):
    """Those that were trained."""
    trained, run_epoch = [], loop.Trainer.run_epoch

    def counted(self, epoch):
        trained.append(epoch)
        run_epoch(self, epoch)

    monkeypatch.setattr(loop.Trainer, "run_epoch", counted)
    return trained


@pytest.fixture
def trained_after(epochs):
    """The epochs that a run with `changes` trains after one without. It must equal a fresh one, and harm nothing."""

    def check(alg, env, changes, between=lambda run: None, **options):
        first = train(alg, env, **options)
        between(first)
        before = files(first)
        epochs.clear()
        second = train(alg, env, **options | changes)
        trained = list(epochs)
        fresh = train(alg, env, "fresh", **options | changes)
        assert bits(second) == bits(fresh) and second.parent.name == fresh.parent.name
        assert status(second)["inputs"] == status(fresh)["inputs"]
        assert files(first) == before
        return trained

    return check


LONGER, CONTINUED, AFRESH = {"total_steps": 256}, [2, 3, 4], [1, 2, 3, 4]


class Tally(Callback):
    episodes = 0

    def on_episode_end(self, run, episode):
        self.episodes += 1
        run.log("tally", self.episodes * run.settings["gamma"])


class Doubled(PPO):
    """Its docstring may speak of progress."""

    def end_epoch(self):
        settings = self.settings
        self.count = epochs_done(self) + settings.gamma
        return super().end_epoch() | {"count": self.count}


def epochs_done(algorithm):
    return algorithm.steps / algorithm.settings.epoch_steps


@pytest.mark.parametrize(
    ("alg", "env", "options"),
    [
        ("ppo", "CartPole-v1", {"traced": True}),
        ("ppo", "CartPole-v1", {"eval_every": 1, "normalize_observations": True}),
        ("sac", "Pendulum-v1", {"max_episode_steps": 10, "traced": True}),
        ("sac", "Pendulum-v1", {"max_episode_steps": 10, "buffer_size": 40, "keep_checkpoints": 1, "n_step": 2}),
        (Doubled, Match, {"callbacks": Tally()}),
    ],
)
def test_a_larger_budget_continues(trained_after, alg, env, options):
    assert trained_after(alg, env, LONGER, **options) == CONTINUED


def test_the_longest_of_the_shorter_runs_is_continued_also_twice_and_after_a_crash(epochs, capsys):
    options = options_for("sac", env_kwargs={"actions": "Box"}, checkpoint_every=0)
    for steps in (128, 640, 192):
        fit_here("sac", Match, "runs", **options | {"total_steps": steps})
    model = Model("sac", Match).compile(in_process=True, **TINY | options | {"total_steps": 448}, callbacks=Crash(6))
    model.summary()
    with pytest.raises(RunsFailed, match="power cut"):
        model.fit()
    said = capsys.readouterr().out
    assert "1 to continue from 192 steps" in said and "seed_0 from 192 steps" in said
    epochs.clear()
    run = train("sac", Match, **options | {"total_steps": 448})
    assert epochs == [6, 7] and status(run)["continues"]["steps"] == 192
    assert bits(run) == bits(train("sac", Match, "fresh", **options | {"total_steps": 448}))


def test_a_grid_over_budgets_gives_the_same_in_either_order(epochs):
    found = []
    for budgets in ([128, 256], [256, 128]):
        runs = fit_here("ppo", Match, str(budgets), **options_for("ppo"), param_grid={"total_steps": budgets}).runs
        found.append({steps: bits(Path(path)) for steps, path in zip(runs.steps, runs.path)})
    assert found[0] == found[1] and epochs == [1, 2, *CONTINUED, *AFRESH, 1, 2]


def logging(value_of):
    class Logging(PPO):
        def end_epoch(self):
            # Only in the first epoch, so that repeating the last would not show it.
            return super().end_epoch() | {"seen": value_of(self) if self.steps == 64 else 0}

    return Logging


class Share(Callback):
    affects_results = False

    def on_epoch_end(self, run, row):
        run.log("share", row["steps"] / run.settings["total_steps"])


PROGRESS_OF = attrgetter("progress")
TEMPLATE = "{0.progress}"
look_up = getattr


class Diary(Callback):
    affects_results = False

    def on_epoch_end(self, run, row):
        (run.directory / f"diary_{row['epoch']}").touch()


@pytest.mark.parametrize(
    ("alg", "options"),
    [
        ("ppo", {"critic": QUICK | {"anneal_lr": True}}),
        ("ppo", {"noise": "annealed", "env_kwargs": {"actions": "Box"}}),
        ("dqn", {}),
        ("ppo", {"callbacks": Share()}),
        ("ppo", {"callbacks": Diary()}),
        (logging(lambda self: self.progress), {}),
        (logging(lambda self: self.settings.epochs), {}),
        (logging(PROGRESS_OF), {}),
        (logging(lambda self: float(TEMPLATE.format(self))), {}),
        (logging(lambda self: look_up(self, "ssergorp"[::-1])), {}),
        (logging(lambda self: float(self.schedule(0, 1))), {}),
        (logging(lambda self: len([falling_epsilon])), {}),
        (logging(lambda self: getattr(self.settings, "_".join(["total", "steps"]))), {}),
        (logging(lambda self: sum(map(ord, str(self.settings)))), {}),
    ],
)
def test_what_may_depend_on_the_budget_trains_from_the_start(trained_after, alg, options):
    assert trained_after(alg, Match, LONGER, **options) == AFRESH


class Scaled(Callback):
    affects_results = False

    def __init__(self, factor):
        self.factor = factor

    def on_run_start(self, run):
        run.log("factor", self.factor)

    def on_episode_end(self, run, episode):
        run.log("scaled", self.factor * episode.total_reward)


class Silent(Callback):
    affects_results = False

    def on_epoch_end(self, run, row):
        print(math.log(row["steps"]))


@pytest.mark.parametrize(
    ("before", "changes", "trained"),
    [
        ([Scaled(1)], LONGER | {"callbacks": [Scaled(1), Silent()]}, CONTINUED),
        ([Scaled(1)], LONGER | {"callbacks": [Scaled(2)]}, AFRESH),
        ([Scaled(1)], LONGER | {"callbacks": []}, AFRESH),
        ([], {"eval_episodes": 3, "callbacks": [Scaled(1)]}, [1, 2]),
    ],
)
def test_rows_are_taken_over_only_from_the_same_watchers_that_log(trained_after, before, changes, trained):
    assert trained_after("ppo", Match, changes, callbacks=before) == trained


def edit(name, **changes):
    def apply(run):
        (run / name).write_text(json.dumps(json.loads((run / name).read_text()) | changes))

    return apply


def shift_a_weight(run):
    """As another benchsuite's rounding would."""
    path = run / "checkpoints/continuation.safetensors"
    content = archive.load(path)
    next(iter(content["ranks"][0]["algorithm"]["policy"]["actor"].values())).flat[0] += 1e-3
    archive.save(path, content)


@pytest.mark.parametrize(
    ("spoil", "wasted"),
    [
        (edit("status.json", exact_resume=False), []),
        (edit("config.json", ranks=2), []),
        (edit("config.json", cpu="another"), []),
        (edit("config.json", versions={"torch": "1.0"}), []),
        (lambda run: (run / "checkpoints/continuation.safetensors").write_bytes(b"torn"), []),
        (lambda run: (run / "progress.csv").write_text("epoch\n1\n"), []),
        (shift_a_weight, [2]),
    ],
)
def test_a_run_that_is_not_shown_to_begin_alike_is_not_continued(trained_after, spoil, wasted):
    assert trained_after("ppo", "CartPole-v1", LONGER, spoil) == wasted + AFRESH


def test_a_large_replay_buffer_is_not_kept(trained_after, monkeypatch):
    monkeypatch.setattr(legacy, "KEPT_BUFFER_BYTES", 1000)
    assert trained_after("sac", "Pendulum-v1", LONGER, max_episode_steps=10) == AFRESH
    assert not [*Path("runs").rglob("continuation*"), *Path("runs").rglob("replay")]


def paid_by_file(name):
    return Match(bonus=float(Path(name).read_text()))


def test_inputs_are_inherited_and_an_edit_of_one_trains_from_the_start(trained_after):
    Path("bonus.txt").write_text("1")
    options = {"env_kwargs": {"name": "bonus.txt"}}
    assert trained_after("ppo", paid_by_file, LONGER, **options) == CONTINUED
    changes = {"total_steps": 192}
    assert trained_after("ppo", paid_by_file, changes, lambda _: Path("bonus.txt").write_text("2"), **options) == [
        1,
        2,
        3,
    ]


def test_an_env_that_does_not_repeat_is_not_continued(epochs):
    for steps in (128, 256):
        run = train("ppo", Unrepeatable, max_episode_steps=20, total_steps=steps)
    assert epochs[2:] == AFRESH and not status(run).keys() & {"exact_resume", "continues"}


class DrawsGlobally(Match):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + np.random.random(), *rest


@pytest.mark.parametrize(
    ("alg", "env", "changes", "options"),
    [
        ("ppo", "CartPole-v1", {"eval_episodes": 5, "eval_sample": True}, {"actor": QUICK | {"anneal_lr": True}}),
        ("ppo", Match, {"eval_env_kwargs": {"bonus": -1.0}}, {"log_info": ["left"], "callbacks": Tally()}),
        ("ppo", DrawsGlobally, {"eval_step_limit": 3}, {"target_return": 0}),
        ("dqn", Match, {"eval_epsilon": 0.5}, {"eval_sample": True}),
    ],
)
def test_another_evaluation_trains_nothing(trained_after, alg, env, changes, options):
    assert trained_after(alg, env, changes, **options) == []


class Echo(Callback):
    def on_epoch_end(self, run, row):
        run.log("echo", row.get("eval/return", 0))


@pytest.mark.parametrize(
    ("alg", "options", "trained"),
    [
        ("ppo", {"eval_every": 1}, [1, 2]),
        ("ppo", {"eval_every": 2, "target_return": 1000}, [1, 2]),
        ("ppo", {"callbacks": Echo()}, [2]),
        (logging(lambda self: self.settings.eval_episodes), {}, [1, 2]),
    ],
)
def test_training_that_saw_an_evaluation_is_repeated(trained_after, alg, options, trained):
    assert trained_after(alg, Match, {"eval_episodes": 5}, **options) == trained


class Centred(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.mean = np.zeros(2, np.float32)

    def observation(self, observation):
        self.mean = self.mean + (observation - self.mean) / 8
        return observation - self.mean


def test_what_wrappers_have_learned_is_carried_on(trained_after):
    options = {"wrappers": ["NormalizeObservation", Centred]}
    assert trained_after("ppo", Match, LONGER, **options) == CONTINUED
    assert trained_after("ppo", Match, {"eval_episodes": 3}, **options) == []


def test_state_that_no_checkpoint_holds_rules_both_out(epochs):
    class Ageing(Match):
        age = 0

        def step(self, action):
            Ageing.age += 1
            observation, _, *rest = super().step(action)
            return observation, Ageing.age, *rest

    for changes in ({}, {"eval_episodes": 3}, LONGER):
        Ageing.age = 0  # as in a new worker
        train("ppo", Ageing, **changes)
    assert epochs == [1, 2, 1, 2, *AFRESH]


class Curriculum(Match):
    age = 0

    def step(self, action):
        self.age += 1
        observation, reward, *rest = super().step(action)
        return observation, reward + (self.age > 50), *rest


def test_a_vector_env_is_not_continued_without_its_state(trained_after):
    def curricula(num_envs):
        return gymnasium.vector.SyncVectorEnv([Curriculum] * num_envs)

    assert trained_after("ppo", curricula, LONGER) == AFRESH


@two_cores
def test_ranks_continue_and_evaluate_again():
    def tasks_for(folder, grid):
        options = TINY | options_for("sac", max_episode_steps=10)
        return Model("sac", "Pendulum-v1", folder).compile(1, 2, 2, grid, **options).tasks

    endings = [(128, 2), (256, 2), (256, 5)]
    tasks = tasks_for("runs", {("total_steps", "eval_episodes"): endings})
    fresh = tasks_for("fresh", {("total_steps", "eval_episodes"): endings[1:]})
    announce(tasks)  # only a sweep tells runs of their relatives
    run_on_ranks([*tasks, *fresh])
    taken = [status(task.run.path).get("continues", {}).get("steps") for task in (*tasks, *fresh)]
    assert taken == [None, 128, 256, None, None]
    assert [bits(task.run.path) for task in tasks[1:]] == [bits(task.run.path) for task in fresh]
