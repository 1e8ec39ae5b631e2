"""Folders of other tools' logs, and copies of our own."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from logs import put, rows
from torch.utils.tensorboard import SummaryWriter

from benchsuite import BadInput, Model, load_results

SB3 = """rollout/ep_rew_mean,time/time_elapsed,time/total_timesteps,train/loss,eval/mean_reward
20.5,0,512,,
,,1000,0.5,{0}
30.5,1,1024,0.25,
"""


def test_stable_baselines_logs_are_named_by_their_folders_or_the_user():
    for seed in (1, 2):
        put(f"logs/a2c/CartPole-v1_{seed}/progress.csv", SB3.format(100 * seed))
    results = load_results("logs")
    assert rows(results, "alg", "env", "seed", "score", "score_kind") == [
        ("a2c", "CartPole-v1", seed, 100 * seed, "evaluation") for seed in (1, 2)
    ]
    assert (
        list(results.summary().n) == [2]
        and list(results.curves["train/return"].dropna()) == [20.5, 30.5] * 2
        and "loss/loss" in results.curves
    )
    put("x/y/z/progress.csv", SB3.format(1))
    with pytest.raises(BadInput, match="name its env"):
        load_results("x/y/z")
    assert rows(load_results("x/y/z", alg="mine", env="E"), "alg", "env") == [("mine", "E")]


def test_monitor_files_merge_by_time_and_training_returns_stay_apart():
    put("logs/ppo_3/0.monitor.csv", '#{"t_start": 100, "env_id": "CartPole-v1"}\nr,l,t\n1,10,1\n5,10,9\n7')
    put("logs/ppo_3/1.monitor.csv", '#{"t_start": 102, "env_id": "CartPole-v1"}\nr,l,t\n3,20,1\n')
    put("logs/a2c/CartPole-v1_1/progress.csv", SB3.format(9))
    results = load_results("logs")
    assert results.filter(alg="ppo").curves[["steps", "train/return"]].values.tolist() == [[10, 1], [30, 3], [40, 5]]
    assert list(results.summary().env) == ["CartPole-v1", "CartPole-v1 (training return)"] and results.compare().empty
    with pytest.raises(BadInput, match="training returns and some evaluation"):
        results.aggregate()
    assert rows(load_results("logs/ppo_3", monitor="evaluation"), "score", "score_kind", "seed") == [
        (3, "evaluation", 3)
    ]


def test_spinning_up_logs_keep_their_settings_and_short_runs_are_marked():
    for seed, (rate, epochs) in enumerate([(0.1, 100), (0.1, 60), (0.1, 0), (0.2, 100)]):
        config = {
            "exp_name": "my_vpg",
            "env_id": "Ant-v2",
            "seed": seed,
            "pi_lr": rate,
            "logger_kwargs": {"output_dir": str(seed)},
        }
        put(f"logs/s{seed}/config.json", json.dumps(config))
        put(
            f"logs/s{seed}/progress.txt",
            "Epoch\tAverageEpRet\tTotalEnvInteracts\n" + "".join(f"{i}\t{i}.5\t{i + 1}000\n" for i in range(epochs)),
        )
    results = load_results("logs")
    assert [(row.label, row.score, row.n, row.unfinished) for row in results.summary().itertuples()] == [
        ("pi_lr=0.1", 99.5, 1, 2),
        ("pi_lr=0.2", 99.5, 1, 0),
    ]


def test_tensorboard_events():
    with SummaryWriter("logs/Hopper-v5/PPO_2") as writer:
        writer.add_text("notes", "hello")
        for step in (10, 20):
            writer.add_scalar("rollout/ep_rew_mean", step / 2, step)
    results = load_results("logs")
    assert rows(results, "alg", "env", "seed", "score") == [("ppo", "Hopper-v5", 2, 10)] and list(
        results.curves.steps
    ) == [10, 20]


def progress(folder, score=1, **config):
    put(f"{folder}/progress.txt", f"AverageEpRet\tTotalEnvInteracts\n0\t10\n{score}\t20\n")
    if config:
        put(f"{folder}/config.json", json.dumps(config))


def counts(*paths, **hints):
    return sorted(load_results(*paths, **hints).summary().n)


@pytest.mark.parametrize(
    ("folder", "env", "alg", "seed"),
    [
        ("MiniGrid-Empty-8x8-v0/ppo_s2", "MiniGrid-Empty-8x8-v0", "ppo", 2),
        ("td3-HopperBulletEnv-v0", "HopperBulletEnv-v0", "td3", 0),
        ("2024-05-06_07-08-09_SAC_Big_Maze-v1_seed=3", "Big_Maze-v1", "sac", 3),
        ("ppo_vs_sac/Ant-v4/seed_5/sac", "Ant-v4", "sac", 5),
        ("ALE/Pong-v5__dqn_atari__4__1700000000", "ALE/Pong-v5", "dqn", 4),
        ("Ant-v4/ppo-v2/run_7", "Ant-v4", "ppo", 7),
    ],
)
def test_names_are_read_whole(folder, env, alg, seed):
    progress(f"logs/{folder}")
    results = load_results("logs")
    assert rows(results, "env", "alg", "seed") == [(env, alg, seed)]
    assert "from the name" in results.records[0].details["read_as"]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("ppo_s0", "ppo_s1", [2]),
        ("ppo/0", "ppo/1", [2]),
        ("seed_0/PPO_1", "seed_1/PPO_1", [2]),
        ("ppo_seed0_2024-01-01_10-00-00", "ppo_seed1_2024-01-01_11-00-00", [2]),
        ("ppo_batch_64", "ppo_batch_128", [1, 1]),
        ("ppo/batch/64", "ppo/batch/128", [1, 1]),
        ("ppo_lr_1e-3", "ppo_lr_1e-4", [1, 1]),
        ("ppo_1700000000", "ppo_1700000099", [1, 1]),
        ("old/ppo_s0", "new/ppo_s1", [1, 1]),
        ("2024-01-01/ppo_s0", "2024-02-01/ppo_s1", [1, 1]),
        ("Ant-v4__ppo__1__1700000000", "Ant-v4__ppo__1__1700000099", [1, 1]),
    ],
)
def test_names_pool_runs_only_if_nothing_but_a_seed_differs(first, second, expected):
    progress(f"logs/Ant-v4/{first}", 1)
    progress(f"logs/Ant-v4/{second}", 2)
    assert counts("logs") == counts("logs", "logs/Ant-v4") == expected


def test_files_come_before_names_and_overruled_names_pool_nothing():
    progress("logs/sac/Ant-v4_1", 1, alg="ppo", env_id="Hopper-v4", seed=8)
    progress("logs/sac/Ant-v4_2", 2, alg="td3", env_id="Hopper-v4", seed=9)
    assert rows(load_results("logs"), "env", "alg", "seed") == [("Hopper-v4", "ppo", 8), ("Hopper-v4", "td3", 9)]
    assert counts("logs", alg="mine", pattern="*/*") == [1, 1]


def test_a_pattern_names_the_runs_and_their_settings():
    for rate in (0.1, 0.2):
        for seed in (1, 2):
            progress(f"logs/dog_run/mine-{rate}/{seed}_job{seed * 7}/tb", rate * 10 + seed)
    results = load_results("logs", pattern="{env}/{alg}-{lr}/{seed}_*")
    assert [(row.env, row.alg, row.label, row.score, row.n) for row in results.summary().itertuples()] == [
        ("dog_run (training return)", "mine", "lr=0.1", 2.5, 2),
        ("dog_run (training return)", "mine", "lr=0.2", 3.5, 2),
    ]
    assert counts("logs", pattern="{env}/{alg}/*/tb/progress.txt") == [2, 2]
    for pattern, message in [
        ("{env}/seed_{seed}", "does not fit"),
        ("{env", "fields in braces"),
        ("{env}{alg}/tb", "both as"),
    ]:
        with pytest.raises(BadInput, match=message):
            load_results("logs", pattern=pattern)


def ordered_yaml(**values):
    pairs = "\n  ".join(f"- - {key}\n    - {value}" for key, value in values.items())
    return f"!!python/object/apply:collections.OrderedDict\n- {pairs}\n"


def test_the_zoo_states_seeds_and_settings_and_its_evaluations_count():
    for number, (seed, rate) in enumerate([(7, 0.1), (7, 0.2), (9, 0.2)], 1):
        folder = f"logs/ppo/CartPole-v1_{number}"
        put(f"{folder}/0.monitor.csv", '#{"t_start": 1, "env_id": "None"}\nr,l,t\n5,10,1\n7,10,2\n')
        arguments = ordered_yaml(algo="ppo", env="CartPole-v1", seed=seed, n_timesteps=-1, tensorboard_log=number)
        put(f"{folder}/CartPole-v1/args.yml", arguments)
        config = ordered_yaml(learning_rate=rate, n_timesteps=20.0, call="!!python/object/apply:os.mkdir [made]")
        put(f"{folder}/CartPole-v1/config.yml", config)
        np.savez(f"{folder}/evaluations.npz", timesteps=[10, 20], results=[[0, 0], [number, 3 * number]])
    results = load_results("logs")
    assert sorted(rows(results, "label", "seed", "score", "score_kind")) == [
        ("learning_rate=0.1", 7, 2, "evaluation"),
        ("learning_rate=0.2", 7, 4, "evaluation"),
        ("learning_rate=0.2", 9, 6, "evaluation"),
    ]
    assert list(results.curves["train/return"].dropna()) == [5, 7] * 3
    assert not Path("made").exists()
    assert not results.warnings


def test_a_logged_learning_rate_tells_numbered_runs_apart():
    for number, rate in enumerate([0.1, 0.1, 0.2]):
        put(
            f"Ant-v4/PPO_{number}/progress.csv",
            f"time/total_timesteps,rollout/ep_rew_mean,train/learning_rate\n9,1,{rate}\n",
        )
    results = load_results("Ant-v4")
    assert [(row.label, row.n) for row in results.summary().itertuples()] == [
        ("learning_rate=0.1", 2),
        ("learning_rate=0.2", 1),
    ]
    assert "2 of 3 runs: No file states their seeds or settings" in results.warnings[0]


def cleanrl(seed, rate, evaluation=()):
    with SummaryWriter(f"runs/Ant-v4__mine__{seed}__17000{int(rate * 10)}000{seed}") as writer:
        settings = {"exp_name": "mine", "seed": seed, "env_id": "Ant-v4", "learning_rate": rate, "track": seed == 1}
        writer.add_text(
            "hyperparameters", "|param|value|\n|-|-|\n" + "\n".join(f"|{k}|{v}|" for k, v in settings.items())
        )
        for episode in range(120):  # two end at each step
            writer.add_scalar("charts/episodic_return", episode, 100 * (episode // 2 + 1))
        for episode, value in enumerate(evaluation):
            writer.add_scalar("eval/episodic_return", value, episode)


def test_cleanrl_is_scored_by_many_episodes_and_named_by_its_hyperparameters():
    cleanrl(1, 0.1)
    cleanrl(2, 0.1)
    cleanrl(3, 0.2)
    results = load_results("runs")
    assert [(row.alg, row.label, row.score, row.n) for row in results.summary().itertuples()] == [
        ("mine", "learning_rate=0.1", 69.5, 2),  # the mean of 20 to 119
        ("mine", "learning_rate=0.2", 69.5, 1),
    ]
    cleanrl(4, 0.3, evaluation=[10, 20, 60])
    evaluated = load_results("runs").filter(seed=4)
    assert rows(evaluated, "score", "score_kind") == [(30, "evaluation")]
    assert evaluated.curves.dropna(subset="eval/return").steps.tolist() == [6000]


@pytest.mark.parametrize(
    ("last", "status", "score"),
    [
        ("7,9,0.1", "done", 7),
        (",,0.1", "done", 5),
        ("nan,nan,0.1", "done", 5),
        ("nan,9,0.1", "failed", ""),
        ("7,9,nan", "failed", ""),
    ],
)
def test_a_run_that_went_to_nan_has_failed(last, status, score):
    put("ppo/Ant-v4/progress.csv", f"TotalEnvInteracts,AverageEpRet,EpLen,LossPi\n10,5,9,0.1\n20,{last}\n")
    assert rows(load_results("ppo"), "status", "score") == [(status, score)]


def test_a_seed_that_ended_before_its_first_evaluation_counts_against_its_variant():
    put("ppo/Ant-v4_1/progress.csv", SB3.format(9))
    put("ppo/Ant-v4_2/progress.csv", "rollout/ep_rew_mean,time/total_timesteps\n3,512\n")
    put("ppo/Ant-v4_3/progress.csv", "time/fps,time/total_timesteps\n3,64\n")
    assert [(row.n, row.unfinished) for row in load_results("ppo").summary().itertuples()] == [(1, 2)]


def test_unknown_columns_are_listed_and_can_be_named():
    put("ppo/Ant-v4/progress.txt", "tick\tgain\tTotalEnvInteracts\n1\t5\t10\n2\t6\t20\n")
    with pytest.raises(BadInput, match=r"tick, gain, TotalEnvInteracts. .*return_column"):
        load_results("ppo")
    with pytest.raises(BadInput, match="no 'gian'"):
        load_results("ppo", return_column="gian")
    assert rows(load_results("ppo", return_column="gain", step_column="tick"), "score", "steps") == [(6, 2)]


def test_monitor_files_of_different_runs_are_not_merged():
    for name in ("train", "eval"):
        put(f"ppo/Ant-v4/{name}.monitor.csv", "#{}\nr,l,t\n1,1,1\n")
    with pytest.raises(BadInput, match="may be of different runs"):
        load_results("ppo")


@pytest.mark.parametrize(
    "header", ["episode_reward_mean,timesteps_total", "env_runners/episode_return_mean,num_env_steps_sampled_lifetime"]
)
def test_ray_tune(header):
    for trial, rate in enumerate([0.1, 0.1, 0.2, 0.2]):
        folder = f"ray/PPO_2024-01-01_10-00-00/PPO_my_env_ab12c_0000{trial}_{trial}_lr={rate}_2024-01-01_10-00-0{trial}"
        put(
            f"{folder}/params.json",
            json.dumps({"env": "my_env", "lr": rate, "seed": None, "hook": f"<f at 0x7f{trial}>"}),
        )
        if trial == 3:
            put(f"{folder}/error.txt", "Traceback")
        else:
            lines = f'nan,4000,10.0.0.1,"[]"\n{trial}.125,8000,10.0.0.1,"[1.0, 2.0]"\n'
            put(f"{folder}/progress.csv", f"{header},node_ip,hist_stats/episode_reward\n{lines}")
    results = load_results("ray")
    assert [(row.env, row.alg, row.label, row.score, row.n, row.failed) for row in results.summary().itertuples()] == [
        ("my_env (training return)", "ppo", "lr=0.1", 0.625, 2, 0),
        ("my_env (training return)", "ppo", "lr=0.2", 2.125, 1, 1),
    ]


@pytest.mark.parametrize(("counter", "kind"), [("TrajsInEval", "evaluation"), ("NewCompletedTrajs", "training")])
def test_rlpyt(counter, kind):
    for number in (0, 1):
        settings = {"env": {"game": "pong"}, "algo": {"discount": 0.99}, "name": "dqn_pong", "run_ID": number}
        put(f"data/pong/run_{number}/params.json", json.dumps(settings))
        header = f"Diagnostics/{counter},Diagnostics/CumSteps,DiscountedReturnAverage,ReturnAverage,lossAverage"
        put(f"data/pong/run_{number}/progress.csv", f"{header}\n4,0,-1,-21,nan\n4,1000,1,{number + 18},0.1\n")
    results = load_results("data")
    assert rows(results, "env", "alg", "seed", "score", "score_kind") == [
        ("pong", "dqn", n, 18 + n, kind) for n in (0, 1)
    ]
    assert list(results.summary().n) == [2]


@pytest.mark.parametrize("name", ["{}", "{}_small"])
def test_an_experiment_named_after_its_env_does_not_name_the_algorithm(name):
    for game in ("pong", "qbert"):
        put(
            f"dqn/{game}/run_0/params.json", json.dumps({"env": {"game": game}, "name": name.format(game), "run_ID": 0})
        )
        put(f"dqn/{game}/run_0/progress.csv", "Diagnostics/CumSteps,ReturnAverage\n10,1\n")
    assert rows(load_results("dqn"), "env", "alg", "label") == [("pong", "dqn", "dqn"), ("qbert", "dqn", "dqn")]


def test_the_zoos_runs_on_an_env_with_a_namespace_are_seeds():
    for number in (1, 2, 3):
        folder = f"logs/ppo/ALE-Pong-v5_{number}"
        put(f"{folder}/0.monitor.csv", f"r,l,t\n{number},10,1\n")
        put(
            f"{folder}/ALE-Pong-v5/args.yml",
            ordered_yaml(algo="ppo", env="ALE/Pong-v5", seed=10 + number, device="cpu"),
        )
    assert [(row.label, row.n) for row in load_results("logs").summary().itertuples()] == [("ppo", 3)]


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        ("A-v0/ppo/seed_0", "B-v0/ppo_lstm/seed_0", ["ppo", "ppo_lstm"]),
        ("A-v0/sac_her/seed_0", "B-v0/sac_her_s0", ["sac_her", "sac_her"]),
        ("A-v0/ppo/small/seed_0/tb", "B-v0/ppo/big/seed_0/tb", ["ppo/small", "ppo/big"]),
        ("A-v0/ppo_s0/PPO_1", "B-v0/ppo_lstm_s0/PPO_2", ["ppo", "ppo_lstm"]),
        ("A-v0__ppo__1__1700000000", "B-v0__ppo_rnd__1__1700000000", ["ppo", "ppo_rnd"]),
        ("mujoco/ppo_A-v0_2024-01-01/seed_0", "atari/PPO_B-v0_2024-02-02/seed_0", ["ppo", "ppo"]),
    ],
)
def test_only_one_experiment_has_one_label_across_envs(first, second, labels):
    progress(f"logs/{first}")
    progress(f"logs/{second}")
    results = load_results("logs")
    for each in (results, results.best(), load_results(results.export())):
        assert list(each.summary().label) == labels


def test_pooling_a_setting_joins_the_folders_named_after_it_and_no_others():
    for name, rate in (("ppo_lr1", 1), ("ppo_lr2", 2), ("ppo_lstm", 1), ("ppo_lstm", 2)):
        progress(f"logs/{name}/{rate}", alg="ppo", env_id="A-v0", seed=0, lr=rate)
    assert sorted(load_results("logs").pool("lr").summary().label) == ["ppo", "ppo_lstm"]


def test_an_experiment_keeps_its_label_on_an_env_where_it_has_no_rival():
    for folder in ("old/A-v0", "new/A-v0", "new/B-v0"):
        progress(f"logs/{folder}/ppo_s0")
    for name, env in (("sac", "A-v0"), ("sac_her", "A-v0"), ("sac_her", "B-v0")):
        progress(f"more/{env}/{len(name)}", exp_name=f"{name}_{env[0].lower()}", env_id=env, seed=0)
    assert sorted(load_results("logs").runs.label.value_counts()) == [1, 2]
    assert load_results("more").runs.label.value_counts().to_dict() == {"sac_her": 2, "sac": 1}


def test_tonic():
    for seed in (0, 1):
        config = "agent: tonic.torch.agents.MPO()\nenvironment: tonic.environments.ControlSuite('walker-run')\n"
        put(f"walker-run/MPO/{seed}/config.yaml", f"{config}name: null\nseed: {seed}\ntrainer: null\n")
        header = "test/episode_score/max,test/episode_score/mean,train/episode_score/mean,train/epoch_steps,train/steps"
        put(f"walker-run/MPO/{seed}/log.csv", f"{header}\n9,1,None,20.0,20.0\n99,{seed + 5},3,20.0,40.0\n")
    results = load_results("walker-run")
    assert rows(results, "env", "alg", "seed", "score", "steps") == [
        ("walker-run", "mpo", n, 5 + n, 40) for n in (0, 1)
    ]
    assert list(results.summary().n) == [2]


def test_copies_count_once_and_repeats_with_other_results_stay_apart():
    results = Model(lambda run: run.seed, "CartPole-v1", "before").compile(2, in_process=True).fit(quiet=True)
    shutil.copytree("before", "after")
    assert counts("before", "after", results.export()) == [2]
    status = next(Path("after").rglob("seed_1/status.json"))
    status.write_text(json.dumps(json.loads(status.read_text()) | {"score": 9}))
    table = load_results("before", "after").summary()
    assert sorted((row.label.split()[-1], row.score, row.n) for row in table.itertuples()) == [
        ("after", 4.5, 2),
        ("before", 0.5, 2),
    ]
    assert counts(".") == list((load_results("before") + load_results("after")).summary().n) == [2, 2]


def test_two_named_folders_never_hide_each_other():
    for folder, function in (("before", lambda run: 1), ("after", lambda run: 2)):
        Model(function, "CartPole-v1", folder).compile(in_process=True).fit(quiet=True)
    results = load_results("before", "after")
    assert sorted(results.runs.score) == [1, 2]
    assert results.hidden == 0
