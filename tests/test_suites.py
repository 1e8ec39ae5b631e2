"""Suites, and the baselines that come with them."""

from pathlib import Path

import gymnasium
import pytest
from support import script

from benchsuite import BadInput, Model, Suite, load_results
from benchsuite.cli import main
from benchsuite.experiment.file import read_experiment

SMALL = {"in_process": True, "steps_per_epoch": 32, "num_envs": 2, "tensorboard": False}
MINE = """
    settings: {eval_episodes: 3}
    envs:
      CartPole-v1: {total_steps: 64, random: 1, reference: 9, settings: {max_episode_steps: 5}}
      Pendulum-v1: {total_steps: 96, random: -100, reference: 0, settings: {max_episode_steps: 4}}
"""


def planned(alg, env, **options):
    return [task.variant for task in Model(alg, env).compile(in_process=True, **options).tasks]


def test_a_suite_gives_all_algorithms_one_budget_and_protocol_and_leaves_out_what_they_cannot_serve(capsys):
    variants = planned(["ppo", "sac", "dqn"], "suite:Classic")
    budgets = {(variant.code.env.name, variant.settings.total_steps) for variant in variants}
    assert len(budgets) == 5 and ("MountainCar-v0", 200_000) in budgets
    assert {variant.settings.eval_episodes for variant in variants} == {100}
    assert [variant.code.algorithm.name for variant in variants].count("ppo") == 5
    sac = {variant.code.env.name for variant in variants if variant.code.algorithm.name == "sac"}
    assert sac == {"Pendulum-v1", "MountainCarContinuous-v0"} and len(variants) == 10
    assert "dqn can't act in these envs of the suite, and leaves them out: Pendulum-v1, M" in capsys.readouterr().err


def test_an_algorithm_that_serves_no_env_or_not_one_named_by_itself_is_refused():
    suite = Suite("cart", {"CartPole-v1": {"total_steps": 64}})
    with pytest.raises(BadInput, match="sac can't act in Discrete"):
        planned(["ppo", "sac"], suite)
    with pytest.raises(BadInput, match="Acrobot-v1: sac can't act"):
        planned("sac", [suite, "Pendulum-v1", "Acrobot-v1"])


@pytest.mark.parametrize(("name", "count"), [("box2d", 3), ("bullet", 5), ("mujoco", 5), ("atari5", 5)])
def test_every_built_in_suite_names_real_envs(name, count):
    from benchsuite.envs.source import resolve_env
    from benchsuite.experiment.suites import find_suite

    assert len({resolve_env(member.env).name for member in find_suite(f"suite:{name}").members}) == count


def test_a_suites_scores_reach_aggregate_also_for_earlier_runs_and_after_an_edit(tmp_path):
    def scale(results):
        row = results.filter(env="CartPole-v1").aggregate().iloc[0]
        return row.iqm, row.normalized_by

    alone = {"total_steps": 64, "eval_episodes": 3, "max_episode_steps": 5}
    earlier = Model("ppo", "CartPole-v1").compile(**SMALL, **alone).fit(quiet=True)
    assert earlier.runs.score.item() == 5 and "min-max" in scale(earlier)[1]
    script(tmp_path, MINE, "mine.yaml")
    results = Model("ppo", "suite:mine.yaml").compile(**SMALL).fit(quiet=True)
    assert results.runs.steps.tolist() == [64, 96] and results.runs.path[0] == earlier.runs.path[0]
    assert scale(results) == scale(load_results("runs")) == (0.5, "the suite's random and reference scores")

    script(tmp_path, MINE.replace("reference: 9", "reference: 17"), "mine.yaml")
    Model("ppo", "suite:mine.yaml").compile(**SMALL).fit(quiet=True)
    assert scale(load_results(load_results("runs").export("runs.zip")))[0] == 0.25
    with pytest.raises(BadInput, match="Suites give CartPole-v1 different scores"):
        other = Model(
            "a2c",
            Suite("b", {"CartPole-v1": {"total_steps": 64, "random": 0, "reference": 5}}, {"max_episode_steps": 5}),
        )
        scale(results + other.compile(**SMALL).fit(quiet=True))


def test_the_scores_do_not_hold_for_another_task_but_do_for_another_budget(tmp_path):
    script(tmp_path, MINE, "mine.yaml")
    assert planned("ppo", "suite:mine.yaml", total_steps=128)[0].suite == {"name": "mine", "scores": (1, 9)}
    assert planned("ppo", "suite:mine.yaml", max_episode_steps=7)[0].suite["scores"] is None


def test_a_suite_takes_own_envs_and_training_functions():
    def cart():
        return gymnasium.make("CartPole-v1")

    def train(run):
        pass

    suite = Suite("own", {cart: {"total_steps": 1e3}}, {"eval_sample": True, "eval_episodes": 7})
    [variant] = planned(train, suite)
    assert (variant.code.env.name, variant.settings.total_steps, variant.settings.eval_episodes) == ("cart", 1000, 7)
    assert "eval_sample" not in variant.values


def test_a_file_finds_its_suite_beside_itself(tmp_path, capsys):
    Path("study").mkdir()
    script("study", MINE, "mine.yaml")
    experiment = script("study", "algorithms: ppo\nenvs: [suite:mine.yaml]", "experiment.yaml")
    read = read_experiment([experiment], {})
    assert [task.steps for task in Model(**read.model).compile(**read.compile, **SMALL).tasks] == [64, 96]
    with pytest.raises(SystemExit) as ending:
        main(["train", "ppo", "suite:mujoko", "--dry-run"])
    assert ending.value.code == 2 and "Did you mean 'mujoco'?" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("envs: [CartPole-v1]", "must map envs to budgets"),
        ("envs: {CartPole-v1: {random: 1}}", "needs total_steps"),
        ("envs: {CartPole-v1: {total_steps: 9, random: 1}}", "must be two numbers"),
        ("envs: {CartPole-v1: {total_steps: 9, random: 5, reference: 5}}", "the second higher"),
        ("envs: {CartPole-v1: {total_steps: 9, referance: 5}}", "Did you mean 'reference'"),
        ("envs: {CartPole-v1: {total_steps: 9}}\nsettings: {actor.lr: 1}", "can't fix 'actor'"),
        ("envs: {CartPole-v1: {total_steps: many}}", "total_steps is 'many'"),
    ],
)
def test_a_bad_suite_is_refused(text, words):
    Path("bad.yaml").write_text(text)
    with pytest.raises(BadInput, match=words):
        planned("ppo", "suite:bad.yaml")
