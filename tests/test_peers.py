"""Other libraries in a sweep, and what is reported of training functions."""

import copy
import json
from importlib.util import find_spec

import pytest

from benchsuite import BadInput, Model, RunsFailed, load_results, peers

SMALL = {"in_process": True, "tensorboard": False, "eval_episodes": 2}


def fit(alg, env="CartPole-v1", runs=1, **options):
    return Model(alg, env).compile(runs, **SMALL, **options).fit(quiet=True)


def test_a_peer_gets_our_budget_curves_and_evaluation():
    results = fit(["ppo", peers.sb3("ppo")], total_steps=150, steps_per_epoch=64, num_envs=2, eval_every=2)
    assert list(results.runs.alg) == ["ppo", "sb3_ppo"]
    assert list(results.runs.steps) == [192, 192]
    assert not results.warnings
    curve = results.filter(alg="sb3_ppo").curves
    assert list(curve.steps) == [64, 128, 192]
    assert list(curve["eval/return"].notna()) == [False, True, True]
    assert curve["eval/return"].iloc[-1] == results.runs.score[1]


@pytest.mark.parametrize(("name", "total", "steps"), [("ppo", 3000, 4096), ("dqn", 900, 1000)])
def test_without_an_epochs_length_a_peer_rounds_its_budget_as_our_algorithm_does(name, total, steps):
    quick = {"ppo": {"n_epochs": 1, "batch_size": 2048}, "dqn": {"learning_starts": 990}}[name]
    results = fit(peers.sb3(name), total_steps=total, arguments=quick)
    ours = Model(name, "CartPole-v1").compile(total_steps=total).tasks[0].variant.settings
    assert results.runs.steps[0] == ours.epochs * ours.epoch_steps == steps
    assert not results.warnings


def test_a_peer_logs_raw_returns_and_leaves_out_a_rollout_that_would_overrun():
    options = {"normalize_observations": True, "scale_rewards": True, "arguments": {"n_steps": 50}}
    results = fit(peers.sb3("a2c"), total_steps=120, steps_per_epoch=120, max_episode_steps=5, **options)
    assert results.curves[["steps", "train/return"]].values.tolist() == [[100, 5]]
    assert not results.warnings


def test_a_peer_repeats_by_seed_and_evaluating_changes_no_training():
    results = fit(peers.sb3("dqn"), runs=2, total_steps=160, steps_per_epoch=80, param_grid={"eval_every": [0, 1]})
    curves = results.curves.groupby(["seed", "variant"])["train/return"].agg(tuple)
    assert curves[0].nunique() == curves[1].nunique() == 1
    assert curves.nunique() == 2


@pytest.mark.skipif(not find_spec("sbx"), reason="needs the sbx extra")
def test_sbx():
    results = fit(peers.sbx("ppo"), total_steps=128, steps_per_epoch=64, max_episode_steps=5)
    assert results.curves[["steps", "train/return"]].values.tolist() == [[64, 5], [128, 5]]


def test_what_a_peer_would_ignore_is_refused():
    with pytest.raises(BadInput, match="Did you mean 'ppo'"):
        peers.sb3("ppo2")
    with pytest.raises(BadInput, match="total_steps has no default"):
        fit(peers.sb3("ppo"))
    with pytest.raises(BadInput, match=r"Unknown setting 'actor\.lr'"):
        fit(peers.sb3("ppo"), total_steps=64, actor={"lr": 0.1})
    with pytest.raises(BadInput, match="would override gamma"):
        fit(peers.sb3("ppo"), total_steps=64, param_grid={"gamma": [0.5, 0.99]}, arguments={"gamma": 0.9})
    with pytest.raises(RunsFailed, match="Did you mean 'learning_rate'"):
        fit(peers.sb3("ppo"), total_steps=64, arguments={"learnig_rate": 0.1})


@pytest.mark.parametrize(
    ("logged", "taken", "overran"), [(105, 0, False), (106, 0, True), (None, 100, False), (None, 200, True)]
)
def test_an_overrun_is_reported(logged, taken, overran):
    def train(run):
        for _ in range(taken):
            run.env.reset()
            run.env.step(0)
        run.log(steps=logged)
        return run.evaluate(lambda observation: 0)

    results = fit(train, total_steps=100)
    assert results.runs.steps[0] == (logged or taken)
    assert ["train overran total_steps (100)" in warning for warning in results.warnings] == [True] * overran


def test_a_varied_setting_that_is_never_read_is_reported():
    def train(run):
        score = run.settings.network.width + run.settings.get("rate", 0)
        return score + ("momentum" in run.settings)

    grid = {"network.width": [1, 2], "network.depth": [1, 2], "rate": [1, 2], "momentum": [0, 1]}
    results = fit(train, param_grid=grid, fixed=3)
    for loaded in (results, load_results("runs"), load_results(results.export())):
        assert [warning.split(",")[0] for warning in loaded.warnings] == [
            f"16 of 16 runs: train never read the setting {key}" for key in ("network.depth", "momentum")
        ]


@pytest.mark.parametrize(
    "read",
    [
        lambda settings: dict(**settings["network"])["width"],
        lambda settings: json.loads(json.dumps(settings))["network"]["width"],
        lambda settings: copy.deepcopy(settings).network.width,
        lambda settings: settings.network.pop("width"),
        lambda settings: sum(settings.network.values()),
        lambda settings: settings.network.copy()["width"],
    ],
)
def test_every_way_of_reading_a_setting_counts(read):
    results = fit(lambda run: read(run.settings), param_grid={"network.width": [1, 2]})
    assert list(results.runs.score) == [1, 2]
    assert not results.warnings


def test_env_arguments_are_read_by_making_the_env():
    def ignores(run):
        return 1

    def obeys(run):
        return run.env.spec.max_episode_steps

    results = fit([ignores, obeys], param_grid={"max_episode_steps": [3, 4]})
    assert [warning.split(",")[0] for warning in results.warnings] == [
        "2 of 4 runs: ignores never read the setting max_episode_steps"
    ]
