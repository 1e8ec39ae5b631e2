"""The `wrappers` setting: variants of one task, measured beneath their wrappers."""

import importlib
import json
import sys
from functools import partial
from pathlib import Path

import gymnasium
import pandas as pd
import pytest
from gymnasium import wrappers
from support import TINY, fit_here, record, script, status
from test_resume import broken
from test_wrappers import Guess
from toys import Counter

from benchsuite import BadInput, Model, get_defaults, load_policy, load_results, peers
from benchsuite.experiment.text import parse_assignment
from benchsuite.playback import Saved, play_back


class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, amount=100):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class Skip(gymnasium.Wrapper):
    """It pays only for the last of its three steps."""

    def step(self, action):
        for _ in range(3):
            result = self.env.step(action)
            if result[2] or result[3]:
                break
        return result


class HeadStart(gymnasium.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        return self.env.step(0)[0], {}


class Endless(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, _, _, info = self.env.step(action)
        return observation, reward, False, False, info


def evaluation(run):
    return pd.read_csv(Path(run) / "evaluation.csv")


def curve(run):
    return {float(row["train/return"]) for row in record(run) if row["train/return"]}


def test_variants_keep_the_defaults_and_are_compared_under_readable_labels():
    axis = [[], [Bonus], [partial(Bonus, amount=1), {"FrameStackObservation": {"stack_size": 2}}]]
    fit_here("ppo", "CartPole-v1", "runs", param_grid={"wrappers": axis}, num_runs=2)
    results = load_results("runs")
    stacked = "Bonus(amount=1)+FrameStackObservation(stack_size=2)"
    assert set(results.summary().label) == {"wrappers=none", "wrappers=Bonus", f"wrappers={stacked}"}
    assert set(results.compare().env) == {"CartPole-v1"} and len(results.compare()) == 3
    effect = results.effect("wrappers")
    assert list(effect.baseline) == [(), ()] and list(effect.cells) == [1, 1] and not results.warnings
    assert {path.name[:-13] for path in Path("runs/CartPole-v1/ppo").glob("wrappers*")} == {
        "wrappers=none",
        "wrappers=Bonus",
        "wrappers=Bonus_amount=1_+FrameStackObservation_stack_size=2",
    }
    for run in results.records:
        assert run.settings["actor.passes"] == get_defaults("ppo", "CartPole-v1")["actor"]["passes"]
        assert (evaluation(run.path)["return"] == evaluation(run.path).length).all()
        assert all(row["train/return"] == row["train/length"] for row in record(run.path))


@pytest.mark.parametrize(
    ("entries", "steps"), [([Bonus], 10), ([Skip, Bonus], 4), ([HeadStart], 9), (["NormalizeReward"], 10)]
)
def test_returns_and_the_time_limit_are_the_tasks(entries, steps):
    results = fit_here("ppo", Counter, "runs", wrappers=entries, max_episode_steps=10)
    (run,) = results.runs.path
    assert curve(run) == {10} and set(evaluation(run)["return"]) == {10} and set(evaluation(run).length) == {steps}
    assert ["several steps" in note for note in status(run).get("notes", ())] == [True] * (Skip in entries)


def test_a_frame_skip_earns_no_more_where_evaluation_cuts_episodes():
    assert fit_here("ppo", Counter, "runs", wrappers=[Skip], eval_step_limit=10).runs.score[0] == 10


def test_the_tasks_own_learning_aids_stay_out_of_its_returns():
    def clipped():
        return wrappers.ClipReward(Counter(length=5), 0, 0.5)

    (run,) = fit_here("ppo", clipped, "runs", wrappers=[Bonus]).runs.path
    assert curve(run) == set(evaluation(run)["return"]) == {5}


def test_evaluation_plays_the_tasks_episode_wherever_wrappers_end_theirs():
    early = {"wrappers": [{"TimeLimit": {"max_episode_steps": 3}}], "env_kwargs": {"length": 10}}
    (run,) = fit_here("ppo", Counter, "runs", **early).runs.path
    assert evaluation(run)[["return", "ending"]].values.tolist() == [[10, "terminated"]] * 2
    assert curve(run) == {3} and "only part of the task's episodes" in status(run)["notes"][0]

    (run,) = fit_here("ppo", Counter, "runs", wrappers=Endless, env_kwargs={"length": 4}, max_episode_steps=8).runs.path
    assert curve(run) == set(evaluation(run)["return"]) == set(evaluation(run).length) == {4}


def test_a_wrapped_run_resumes_exactly():
    env = "CartPole-v1"
    options = {"wrappers": [HeadStart, "NormalizeObservation", Skip, "NormalizeReward"]}
    run = broken("ppo", env, **options)
    fit_here("ppo", env, "runs", **options)
    assert record(run) == record(fit_here("ppo", env, "whole", **options).runs.path[0])
    assert "exact_resume" not in status(run)


def test_statistics_reach_evaluation_loading_and_playing_back():
    options = {"total_steps": 2048, "steps_per_epoch": 256, "eval_episodes": 20, "actor.lr": 0.01}
    (run,) = fit_here("ppo", Guess, "runs", wrappers=["NormalizeObservation"], **options).runs.path
    assert status(run)["score"] == 10
    env = wrappers.NormalizeObservation(Guess())
    policy = load_policy(run, env=env)
    assert [env.step(policy.act(env.reset(seed=seed)[0]))[1] for seed in range(8)] == [10] * 8
    assert set(play_back([Saved.at(run, "test_wrappers:Guess")])["return"]) == {10}


def test_a_config_names_no_code_to_load():
    (run,) = fit_here("ppo", "CartPole-v1", "runs", wrappers=[Bonus]).runs.path
    with pytest.raises(BadInput, match="does not hold all of the wrapper Bonus"):
        play_back([Saved.at(run)])
    config = json.loads((Path(run) / "config.json").read_text())
    config["settings"]["wrappers"] = ["this:s"]
    (Path(run) / "config.json").write_text(json.dumps(config))
    with pytest.raises(BadInput, match="does not hold all of the wrapper this:s"):
        play_back([Saved.at(run)])
    assert "this" not in sys.modules


def test_functions_and_peers_get_the_wrappers_and_the_raw_score():
    def shaped(run):
        assert run.env.step(0)[1] == 101
        return lambda observation: 0

    options = {"wrappers": [Bonus], "env_kwargs": {"length": 5}}
    (run,) = fit_here(shaped, Counter, "runs", **options).runs.path
    assert status(run)["score"] == 5 and "measured its curves itself" in status(run)["notes"][0]
    (run,) = fit_here(peers.sb3("a2c"), Counter, "runs", **options).runs.path
    assert status(run)["score"] == 5 and curve(run) == {5} and "notes" not in status(run)


def test_identity_is_the_wrappers_code_however_it_is_named(monkeypatch):
    def compiled(entry):
        return Model("ppo", "CartPole-v1").compile(wrappers=[entry], in_process=True, **TINY)

    def write(factor):
        text = f"""
            from gymnasium.wrappers import TransformReward
            def scaled(env):
                return TransformReward(env, lambda reward: {factor} * reward)
        """
        script(".", text, "my_wrappers.py")
        monkeypatch.delitem(sys.modules, "my_wrappers", raising=False)
        importlib.invalidate_caches()
        return importlib.import_module("my_wrappers").scaled

    monkeypatch.syspath_prepend(".")
    by_object = compiled(write(2)).tasks[0].variant
    assert compiled("my_wrappers:scaled").tasks[0].variant.hash == by_object.hash
    write(300)
    edited = compiled("my_wrappers:scaled").tasks[0].variant
    assert edited.hash != by_object.hash

    sys.modules["my_wrappers"].scaled.__code__ = by_object.settings.wrappers[0].func.__code__
    edited.code.process = "another"  # as in a worker that imports the module after an edit
    with pytest.raises(BadInput, match="not those that were compiled"):
        edited.enter()

    _, typed = parse_assignment("wrappers={FrameStackObservation: {stack_size: 2}}")
    stacked = partial(wrappers.FrameStackObservation, stack_size=2)
    assert compiled(typed).tasks[0].variant.hash == compiled(stacked).tasks[0].variant.hash


def test_namesakes_with_other_code_stay_apart():
    axis = [lambda env: Bonus(env, 1), lambda env: Bonus(env, 2)]
    fit_here("ppo", "CartPole-v1", "runs", param_grid={"wrappers": axis})
    first, second = load_results("runs").summary().label
    assert first != second and first.startswith("wrappers=lambda#")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("NormaliseObservation", "Did you mean 'NormalizeObservation'"),
        ("TimeLimit(max_episode_steps=3)", "Gymnasium has no wrapper"),
        ("nowhere:Thing", "can't be loaded"),
        ("FrameStackObservation", "stack_size"),
        (3, "Each wrapper must be"),
        ([Bonus], "A grid axis is a list of lists"),
        (partial(Bonus, 5), "by name"),
        (lambda env: env.unwrapped, "must return the env that it gets"),
        (lambda env: None, "must return the env that it gets"),
    ],
)
def test_bad_wrappers_are_refused_before_training(entry, message):
    with pytest.raises(BadInput, match=message):
        Model("ppo", "CartPole-v1").compile(wrappers=[entry], in_process=True)


def test_a_function_that_wraps_a_stock_env_hears_of_the_setting():
    with pytest.warns(UserWarning, match=r"use the env 'CartPole-v1' with the setting wrappers="):
        Model("ppo", lambda: Skip(gymnasium.make("CartPole-v1"))).compile(in_process=True)


class FalseStart(gymnasium.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        for _ in range(self.played):
            self.env.step(0)
        self.env.reset()
        return self.env.step(0)[0], {}


@pytest.mark.parametrize("played", [2, 5])
def test_an_episode_that_a_wrappers_reset_abandons_earns_nothing(played):
    kind = type("Restarting", (FalseStart,), {"played": played})
    (run,) = fit_here("ppo", Counter, "runs", wrappers=kind, env_kwargs={"length": 5}, total_steps=64).runs.path
    assert curve(run) == set(evaluation(run)["return"]) == {5}


class Unseeded(gymnasium.Wrapper):
    def reset(self, **options):
        return self.env.reset()


def test_a_wrapper_that_drops_the_seed_meets_the_same_episodes():
    runs = fit_here("ppo", "CartPole-v1", "runs", param_grid={"wrappers": [[], [Unseeded]]}, total_steps=64).runs
    plain, wrapped = runs.path
    assert record(plain) == record(wrapped) and evaluation(plain).equals(evaluation(wrapped))


class Shortcut(gymnasium.Wrapper):
    def step(self, action):
        self.unwrapped.step(action)
        return self.env.step(action)


class HiddenShortcut(gymnasium.Wrapper):
    def step(self, action):
        task = self.unwrapped
        return task.step(action)


def test_steps_that_go_past_the_measuring_are_refused_or_flagged():
    with pytest.raises(BadInput, match=r"Shortcut calls unwrapped\.step"):
        fit_here("ppo", Counter, "runs", wrappers=Shortcut)
    (run,) = fit_here("ppo", Counter, "runs", wrappers=HiddenShortcut, max_episode_steps=4, total_steps=64).runs.path
    assert any("without stepping" in note for note in status(run)["notes"])


class SecondTry(gymnasium.Wrapper):
    def reset(self, **options):
        self.steps = 0
        return self.env.reset(**options)

    def step(self, action):
        result = self.env.step(action)
        self.steps += 1
        if self.steps == 3:
            self.env.reset()
        return result


def test_two_of_the_tasks_episodes_never_add_up():
    (run,) = fit_here("ppo", Counter, "runs", wrappers=SecondTry, env_kwargs={"length": 5}, total_steps=64).runs.path
    assert curve(run) == {3} and set(evaluation(run)["return"]) == {5}
    assert "only part of the task's episodes" in status(run)["notes"][0]


def test_a_wrapper_that_needs_a_time_limit_gets_that_of_the_settings():
    results = fit_here("ppo", Counter, "runs", wrappers=["TimeAwareObservation"], max_episode_steps=5, total_steps=64)
    assert results.runs.score[0] == 5
