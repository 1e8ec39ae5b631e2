"""The suite that every algorithm passes."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY, fit_here, last_checkpoint, python, record, run_on_ranks, status, two_cores
from toys import Crash, Match, Nested, Picture, Recall, match_dataset

from benchsuite import BadInput, Model, RunsFailed, load_policy
from benchsuite.algorithms import PPO
from benchsuite.experiment.algorithms import BUILT_IN
from benchsuite.experiment.trees import dotted, merge, nest
from benchsuite.scheduling.limits import visible_gpus

SMALL = {"hidden_sizes": [32], "lr": 5e-3}
ON = {
    "actor": SMALL | {"mini_batches": 3, "passes": 3},
    "critic": SMALL | {"mini_batches": 3, "passes": 3},
    "gamma": 0.5,
}
OFF = {
    "critic": SMALL,
    "warmup_steps": 40,
    "batch_size": 21,
    "buffer_size": 150,
    "train_every": 4,
    "gamma": 0.5,
    "normalize_observations": True,
}
BOX = {"env_kwargs": {"actions": "Box"}}
SOFT = OFF | BOX | {"actor": SMALL, "temperature": 0.1}
LSTM = {"recurrent": {"cell": "lstm", "size": 16, "sequence_length": 4, "feed_last": True}}
RECORDED = {"dataset": None, "actor": SMALL, "batch_size": 21, "gamma": 0.5, "eval_every": 0}
CASES = {
    "ppo": ("ppo", ON | BOX),
    "ppo multidiscrete": ("ppo", ON | {"env_kwargs": {"actions": "MultiDiscrete"}, "shared_layers": True}),
    "ppo joint": ("ppo", ON | LSTM | {"shared_layers": True, "value_weight": 0.5}),
    "ppo lstm": ("ppo", ON | LSTM),
    "iwpg": ("iwpg", ON | {"env_kwargs": {"actions": "MultiBinary"}, "target_kl": 0.005, "advantage": "vtrace"}),
    "npg": ("npg", ON | BOX | {"noise": "annealed"}),
    "trpo": ("trpo", ON | {"fisher_stride": 2}),
    "a2c": (
        "a2c",
        {
            "actor": SMALL,
            "critic": SMALL,
            "gamma": 0.5,
            "rollout_steps": 32,
            "recurrent": {"cell": "gru", "size": 16, "sequence_length": 4},
        },
    ),
    "vpg": ("vpg", {"actor": SMALL | {"lr": 0.02}, "critic": ON["critic"], "gamma": 0.5}),
    "ddpg": ("ddpg", OFF | BOX | {"actor": SMALL, "exploration_std": 0.3}),
    "td3": ("td3", OFF | BOX | {"actor": SMALL, "exploration_std": 0.3, "n_step": 2}),
    "sac": ("sac", SOFT | {"scale_rewards": True}),
    "tqc": ("tqc", SOFT | {"critics": 2, "quantiles": 5, "dropped_quantiles": 1}),
    "droq": ("droq", SOFT | {"train_every": 8, "gradient_steps": 3, "policy_delay": 2}),
    "crossq": ("crossq", SOFT | {"policy_delay": 2}),
    "dqn": ("dqn", OFF | {"n_step": 1}),
    "rainbow": (
        "dqn",
        OFF | {"categorical": True, "atoms": 11, "value_range": [0, 2], "dueling": True, "prioritized": True},
    ),
    "r2d1": ("r2d1", OFF | LSTM | {"burn_in": 2, "batch_size": 5, "train_every": 8, "n_step": 2, "prioritized": False}),
    "r2d1 prioritized": ("r2d1", OFF | LSTM | {"burn_in": 0, "batch_size": 5, "train_every": 8, "n_step": 1}),
    "bc": ("bc", RECORDED),
    "td3_bc": ("td3_bc", RECORDED | BOX | {"critic": SMALL, "n_step": 2}),
    "iql": ("iql", RECORDED | BOX | {"critic": SMALL, "scale_rewards": True}),
    "dqn mixed": ("dqn", OFF | {"dataset": None, "dataset_share": 0.3}),
    "apex": ("apex", OFF | {"n_step": 2, "target_update_every": 10}),
    "es": ("es", BOX | {"actor": {"hidden_sizes": [4], "lr": 0.03}, "population": 8, "exchange_every": 4}),
}
every_case = pytest.mark.parametrize("case", CASES)


@pytest.fixture(scope="module", autouse=True)
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets")
    for case, (_, settings) in CASES.items():
        if "dataset" in settings:
            settings["dataset"] = match_dataset(folder / f"{case}.npz", **settings.get("env_kwargs", {}))


def fit(case, folder, seed=0, **changes):
    alg, settings = CASES[case]
    return fit_here(alg, Match, folder, seed, **merge(settings, nest(changes))).runs.path[0]


def reward_per_step(run):
    last = record(run)[-1]
    episodes = np.loadtxt(f"{run}/evaluation.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    assert float(last["eval/return"]) == pytest.approx(episodes[:, 0].mean())
    return episodes[:, 0].sum() / episodes[:, 1].sum()


def arrays(state):
    return {name: value for name, value in dotted(state).items() if isinstance(value, np.ndarray)}


def test_every_algorithm_is_covered():
    assert {alg for alg, _ in CASES.values()} == set(BUILT_IN) - {"ippo", "mappo", "qmix"}  # see test_teams.py


@every_case
def test_it_learns_on_the_fast_path_and_reloads_to_the_same_actions(case, capsys):
    run = fit(
        case,
        "runs",
        total_steps=4096,
        steps_per_epoch=128,
        eval_episodes=10,
        **({"buffer_size": 4096} if "buffer_size" in CASES[case][1] else {}),
    )
    assert reward_per_step(run) > 0.85  # chance is about 0.5
    assert "eagerly" not in capsys.readouterr().err
    from benchsuite.seeding import derive_seed

    policy, env, total = load_policy(run), Match(**CASES[case][1].get("env_kwargs", {})), 0
    seed = json.loads(Path(run, "config.json").read_text()).get("evaluation_seed", 0)
    for episode in range(10):
        policy.reset()
        (observation, _), reward, ended = env.reset(seed=derive_seed(seed, "evaluation episode", episode)), 0, [False]
        while not any(ended):
            observation, reward, *ended, _ = env.step(policy.act(observation, reward))
            total += reward
    assert total / 10 == pytest.approx(status(run)["score"], abs=1e-4)


@every_case
def test_it_repeats_by_seed_and_resumes_exactly(case):
    options = {"total_steps": 384, "eval_every": 2}
    expected = record(fit(case, "whole", **options))
    for epoch in (2, 5):
        with pytest.raises(RunsFailed, match="power cut"):
            fit(case, "broken", callbacks=Crash(epoch), **options)
    resumed = fit(case, "broken", **options)
    assert record(resumed) == expected != record(fit(case, "other", seed=1, **options))
    assert status(resumed)["attempts"] == 3 and "exact_resume" not in status(resumed)


# With SGD, unlike Adam, a gradient of the wrong size shows in the weights.
def one_update(case):
    networks = [name for name in ("actor", "critic") if name in CASES[case][1]]
    short = {"max_episode_steps": 8} if case == "es" else {}  # so that each env ends a pair
    return {"total_steps": 64, **short, **{name: {"optimizer": "sgd", "lr": 0.05} for name in networks}}


@every_case
def test_traced_and_eager_steps_agree(case):
    traced, eager = (
        arrays(last_checkpoint(fit(case, "runs", traced=traced, **one_update(case)))["ranks"][0]["algorithm"])
        for traced in (True, False)
    )
    for name, values in traced.items():
        assert values == pytest.approx(eager[name], abs=2e-4), name


@pytest.fixture(scope="module")
def on_two_ranks(tmp_path_factory):
    folder, tasks = tmp_path_factory.mktemp("ranks"), {}
    for case, (alg, settings) in CASES.items():
        for kind, changes in (("short", one_update(case)), ("long", {"checkpoint_every": 0, "keep_checkpoints": 9})):
            model = Model(alg, Match, folder).compile(in_process=True, **merge(TINY, settings, changes))
            tasks[case, kind] = task = model.tasks[0]
            task.kwargs |= {"ranks": 2}
    run_on_ranks(list(tasks.values()))
    return {key: task.run.path for key, task in tasks.items()}


@two_cores
@pytest.mark.parametrize("case", [case for case in CASES if case not in ("rainbow", "r2d1 prioritized", "apex")])
def test_two_ranks_give_the_update_of_one(case, on_two_ranks):
    one, two = (last_checkpoint(run) for run in (fit(case, "runs", **one_update(case)), on_two_ranks[case, "short"]))
    trainer = "actor" if "value_weight" in CASES[case][1] or "critic" not in CASES[case][1] else "critic"
    untrained = last_checkpoint(fit(case, "still", **merge(one_update(case), {trainer: {"lr": 0}})))
    assert len(two["ranks"]) == 2
    for part in ("policy", "networks"):
        for name, values in arrays(one[part]).items():
            assert values == pytest.approx(arrays(two[part])[name], abs=2e-4), name
    learned = arrays(one["networks"] or one["policy"]), arrays(untrained["networks"] or untrained["policy"])
    assert (
        max(np.abs(learned[0][name] - learned[1][name]).max() for name in learned[0]) > 2e-3
    )  # far more than the tolerance


@two_cores
@every_case
def test_ranks_hold_equal_weights_after_every_epoch(case, on_two_ranks):
    from benchsuite.runs import archive

    paths = list(on_two_ranks[case, "long"].glob("checkpoints/epoch_*"))
    assert len(paths) == 4
    for path in paths:
        first, second = (arrays(state["algorithm"]) for state in archive.load(path)["ranks"])
        shared = [
            name
            for name in first
            if name.startswith(("policy.", "critic.", "critics.", "target", "reward_transform.variance"))
        ]
        assert shared and all(np.array_equal(first[name], second[name]) for name in shared)


@pytest.mark.parametrize(
    ("alg", "settings", "twin"),
    [
        (
            "ppo",
            {
                "total_steps": 12_000,
                "steps_per_epoch": 512,
                "actor": {"lr": 3e-3, "passes": 4, "mini_batches": 4},
                "critic": {"passes": 4, "mini_batches": 4},
            },
            "ppo",
        ),
        ("r2d1", {"total_steps": 12_000, "steps_per_epoch": 1000}, "dqn"),
    ],
)
def test_memory_is_needed_and_learned(alg, settings, twin):
    settings = settings | {"eval_episodes": 200, "num_envs": 8}
    assert (
        fit_here(
            alg, Recall, "runs", recurrent={"cell": "lstm", "size": 32, "sequence_length": 8}, **settings
        ).runs.score[0]
        >= 0.9
    )
    assert fit_here(twin, Recall, "runs", **settings).runs.score[0] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("env", [Picture, Nested])
@pytest.mark.parametrize("case", ["ppo", "dqn"])
def test_images_and_nested_observations_are_learned(case, env, capsys):
    settings = merge(
        ON if case == "ppo" else CASES[case][1] | {"buffer_size": 2000, "train_every": 8},
        {"critic": {"lr": 2e-3}, "encoder": {"features": 16}},
    )
    run = fit_here(case, env, "runs", total_steps=2048, steps_per_epoch=128, eval_episodes=10, **settings).runs.path[0]
    assert reward_per_step(run) > 0.9
    assert "eagerly" not in capsys.readouterr().err
    assert load_policy(run).act(env().reset(seed=0)[0]) in env().action_space


class SignEncoder(torch.nn.Module):
    def __init__(self, space, width):
        super().__init__()
        self.layer = torch.nn.Linear(space["a"][1]["sign"].n, width)

    def forward(self, observation):
        assert observation["a"][0].shape[1:] == (4, 4, 1)
        return self.layer(observation["a"][1]["sign"]).tanh()


def test_a_users_encoder_takes_grid_arguments_and_must_be_passed_back():
    options = {
        "encoder": {"module": SignEncoder},
        "param_grid": {"encoder.kwargs.width": [3, 5]},
        "total_steps": 1024,
        "eval_episodes": 10,
    }
    runs = fit_here("ppo", Nested, "runs", **ON | options).runs
    assert [load_policy(path, SignEncoder).actor.network.encoder.module.layer.out_features for path in runs.path] == [
        3,
        5,
    ]
    assert min(map(reward_per_step, runs.path)) > 0.9
    with pytest.raises(BadInput, match="encoder=SignEncoder"):
        load_policy(runs.path[0])
    with pytest.raises(BadInput, match="missing a required argument: 'width'"):
        fit_here("ppo", Nested, "runs", encoder={"module": SignEncoder})


def test_a_fresh_process_gives_the_same_actions_and_evaluation_leaves_the_statistics_alone():
    often, never = (fit_here("ppo", "Pendulum-v1", "runs", eval_every=every).runs.path[0] for every in (1, 0))
    policy = load_policy(often)
    assert policy.normalizer.count == 256 and np.array_equal(policy.normalizer.mean, load_policy(never).normalizer.mean)
    printed = python(
        "-c", f"from benchsuite import load_policy; print(load_policy({never!r}).act([0.6, 0.8, 3]).item())"
    ).stdout
    assert float(printed) == policy.act(np.float32([0.6, 0.8, 3])).item() != 0


class Stepwise(PPO):
    def act(self, observations):
        return super().act(observations)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_a_rollout_in_one_program_is_the_one_taken_step_by_step(env):
    # More steps and more episodes than the env's records hold at once.
    options = {
        "num_envs": 2,
        "steps_per_epoch": 2200,
        "total_steps": 4400,
        "max_episode_steps": 7 if "Pe" in env else 99,
    }
    whole, stepwise = (fit_here(kind, env, "runs", actor={"passes": 1}, **options) for kind in (PPO, Stepwise))
    assert record(whole.runs.path[0]) == record(stepwise.runs.path[0])
    assert whole.curves["time/act"].max() == 0 < stepwise.curves["time/act"].min()


@pytest.mark.parametrize(("train_every", "gradient_steps", "updates"), [(1, 1, 64), (3, 2, 42), (32, 5, 10)])
def test_the_replay_ratio_is_what_the_settings_say(train_every, gradient_steps, updates):
    rows = record(
        fit("dqn", "runs", warmup_steps=64, train_every=train_every, gradient_steps=gradient_steps, batch_size=8)
    )
    assert [int(row["train/gradient_steps"]) for row in rows[:2]] == [0, updates]
    assert float(rows[1]["train/replay_ratio"]) == updates * 8 / 64


@pytest.mark.skipif(bool(visible_gpus()), reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused():
    with pytest.raises(BadInput, match="needs a GPU, but this machine shows none"):
        Model("ppo", Match).compile(device="cuda", in_process=True)
