"""Other tools' logs, and tables as people save them."""

import json
from pathlib import Path

import pytest
from torch.utils.tensorboard import SummaryWriter

from benchsuite import BadInput, load_results

CLEAN = "algorithm,env,seed,score\nppo,A-v0,0,1234.5\nppo,A-v0,1,-2.25\nsac,A-v0,0,\n"
SB3 = """rollout/ep_rew_mean,time/time_elapsed,time/total_timesteps,train/loss,eval/mean_reward
20.5,0,512,,
,,1000,0.5,{0}
30.5,1,1024,0.25,
"""


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def rows(results, *names):
    return [tuple(row) for row in results.runs[list(names)].astype(object).fillna("").itertuples(index=False)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("-2.25", "\u22122,25"),
        CLEAN.replace(",", "\t").replace("1234.5", "1,234.50").replace("sac\tA-v0\t0\t", "sac\tA-v0\t0\tN/A"),
        "Results, final\n\n"
        + CLEAN.replace("\n", "\n,,,\n").replace("algorithm,env,seed,score", " Algorithm ,ENV ID,Seed,Final score"),
        'Score,Note,Alg,Task,Seed\n1234.5,a,ppo,A-v0,0.0\n(2.25),"b, c",PPO,A-v0,1\n,,sac,A-v0,0',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    results = load_results(put("scores.csv", text))
    assert rows(results, "alg", "seed", "score", "status") == [
        ("ppo", 0, 1234.5, "done"),
        ("ppo", 1, -2.25, "done"),
        ("sac", 0, "", "failed"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alg;env;seed;score\nppo;A;0;1,234\n", "1,234 could have a decimal mark or a thousands mark"),
        ("alg;env;seed;score\nppo;A;0;1,5\nppo;A;1;2.5\n", "mixes decimal points"),
        (CLEAN + "ppo,A-v0,2,1,5\n", "line 5: there are more cells"),
        (CLEAN + "ppo,A-v0,2,high\n", "line 5: score is 'high'"),
        (CLEAN + "ppo,A-v0,1,7\n", "line 5: ppo on A-v0 has a second, different score"),
        (CLEAN + "Total,,,9\n", "line 5: every row needs"),
        ("score,alg,env,seed\n#DIV/0!,ppo,A,0\n", "line 2: score is '#DIV/0!'"),
        ("alg,env,score\n", "no header row with the columns"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(text, message):
    with pytest.raises(BadInput, match=message):
        load_results(put("scores.csv", text))


def test_further_columns_tell_variants_apart():
    results = load_results(put("t.csv", "alg;env;seed;lr;score\nppo;A;0;0,1;1,234\nppo;A;0;0,2;2\n"), decimal=",")
    assert rows(results, "label", "score") == [("lr=0.1", 1.234), ("lr=0.2", 2)]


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
