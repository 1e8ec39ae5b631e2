"""Suites, and the baselines that come with them."""

import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import ROOT, script

from benchsuite import BadInput, Model, Suite, load_baselines, load_results
from benchsuite.analysis import baselines
from benchsuite.analysis.run import Run
from benchsuite.cli import main
from benchsuite.envs.source import resolve_env
from benchsuite.experiment.file import read_experiment
from benchsuite.experiment.plan import Planner
from benchsuite.experiment.suites import find_suite
from benchsuite.experiment.trees import dotted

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


def test_a_suite_without_scores_leaves_those_of_another_and_two_that_disagree_are_refused():
    def suite(name, **scores):
        return Suite(name, {"CartPole-v1": {"total_steps": 32, **scores}}, {"eval_episodes": 1})

    stated, silent = suite("a", random=0, reference=1000), suite("b")
    assert planned("ppo", [stated, silent])[0].suite == {"name": "a", "scores": (0, 1000)}
    with pytest.raises(BadInput, match="The suites a and c give CartPole-v1 different scores"):
        planned("ppo", [stated, suite("c", random=0, reference=5)])
    for each in (stated, silent):
        results = Model("ppo", each).compile(**SMALL).fit(quiet=True)
    assert results.aggregate().iqm.item() == results.runs.score.item() / 1000


def test_a_thinned_point_is_the_mean_of_its_stretchs_episodes(monkeypatch):
    monkeypatch.setattr(baselines, "POINTS", 3)
    returns = np.array([1, 4, np.nan, np.nan, 2, np.nan])
    curve = {"steps": np.arange(10.0, 70, 10), "train/episodes": np.array([2.0, 1, 0, 0, 5, 0])}
    run = Run("env", "alg", "variant", 0, curve=curve | {"train/return": returns, "train/length": returns})
    [thinned] = baselines.thinned([run])
    assert thinned.curve["steps"].tolist() == [20, 40, 60]
    np.testing.assert_array_equal(thinned.curve["train/return"], [2, np.nan, 2])


@pytest.mark.parametrize("path", sorted(baselines.FOLDER.glob("*.zip")), ids=lambda path: path.stem)
def test_the_baselines_are_small_and_have_todays_settings(path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    seeds_of = runpy.run_path(str(ROOT / "benchmarks/baselines.py"))["seeds_of"]
    assert path.stat().st_size < 500_000
    members = {member.env: member for member in find_suite(f"suite:{path.stem}").members}
    planner = Planner({"tensorboard": False}, None, True, (), ())
    for group in load_baselines(path.stem).variants:
        run = group.runs[0]
        today = dotted(planner.variant(run.alg, members[run.env], {}).recorded)
        assert run.settings.items() <= today.items(), f"make {run.alg} on {run.env} again"
        planned_seeds = list(seeds_of(path.stem, run.alg, run.env))
        assert [other.seed for other in group.runs] == planned_seeds[: len(group.runs)]
        assert group.label.endswith("(baseline)")
        assert all(other.status == "done" or other.details["failure"] == "diverged" for other in group.runs)


@pytest.fixture
def grid():
    options = {"param_grid": {"gamma": [0.9, 0.99], "clip_ratio": [0.1, 0.2]}, "total_steps": 32, "eval_episodes": 2}
    return Model("ppo", "CartPole-v1").compile(2, **SMALL, **options).fit(quiet=True)


def test_baselines_stand_beside_a_grid_and_are_no_part_of_it(grid):
    shipped = load_baselines("classic").filter(alg="ppo", env=["CartPole-v1", "Acrobot-v1"])
    results = grid + shipped
    labels = ["ppo (baseline)", "ppo", "ppo (baseline)"]
    assert sorted((grid.pool() + shipped).summary().label) == sorted(results.pool().summary().label) == sorted(labels)
    assert len(results.best().groups) == 3 and results.effect().setting.tolist() == grid.effect().setting.tolist()
    assert results.effect().difference.tolist() == grid.effect().difference.tolist()
    [image] = results.plot(kind="heatmap").axes[0].images
    assert sorted(image.get_array().ravel()) == sorted(grid.summary().score)
    assert results.aggregate().normalized_by[0] == "the suite's random and reference scores"
    twice = load_results(results.export("all.zip"), "baselines:classic").filter(env="CartPole-v1", alg="ppo")
    assert sorted(twice.summary().n) == [2, 2, 2, 2, 5]


def test_results_say_what_differs_from_the_baselines(grid, capsys):
    other = Model("ppo", "CartPole-v1").compile(**SMALL, total_steps=32, max_episode_steps=9).fit(quiet=True)
    for run in grid.records:
        run.details["versions"] = run.details["versions"] | {"gymnasium": "1.0.0"}
    results = grid + other + load_baselines("classic").filter(alg="ppo", env="CartPole-v1")
    table = results.paper_table("table.md").read_text().replace("\\", "")
    for words in ("No baseline was scored on CartPole-v1 (max_episode_steps=9)", "gymnasium 1.0.0, not", "2, not 100"):
        assert words in " ".join(results.warnings) and words in table
    notes = results.compare("ppo (baseline)").note
    assert notes.str.contains("unequal steps; other env packages or evaluation").all() and len(notes) == 4
    with pytest.raises(SystemExit) as ending:
        main(["compare", "runs", "--baseline", "baselines:classic", "--where", "alg=ppo"])
    assert ending.value.code == 0 and "ppo (baseline)" in capsys.readouterr().out
