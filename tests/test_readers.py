"""Tables as people save them, DataFrames, arrays, and the exports of Weights & Biases."""

import numpy as np
import pandas as pd
import pytest
from logs import put, rows

from benchsuite import BadInput, load_results

CLEAN = "algorithm,env,seed,score\nppo,A-v0,0,1234.5\nppo,A-v0,1,-2.25\nsac,A-v0,0,\n"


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


def summary(results):
    return [(row.env, row.label, row.score, row.n) for row in results.summary().itertuples()]


@pytest.mark.parametrize(
    ("column", "values", "counts"),
    [
        ("lr", [0.1, 0.1, 0.2, 0.2], [2, 2]),
        ("sequence_length", [8, 8, 16, 16], [2, 2]),
        ("lr", [0.1, 0.2, 0.3, 0.4], [1, 1, 1, 1]),
        ("training_time", [10, 11, 12, 12], [4]),
        ("success", [0, 0, 1, 1], [4]),
        ("notes", "aabb", [4]),
        ("actor/lr", [0.1, 0.1, 0.2, 0.2], [2, 2]),
        ("train/batch_size", [8, 8, 16, 16], [2, 2]),
        ("label", "aabb", [2, 2]),
        ("train/approx_kl", [0.1, 0.2, 0.3, 0.4], [4]),
        ("critic/loss", [0.1, 0.2, 0.3, 0.4], [4]),
        ("eval/success", [0, 0, 1, 1], [4]),
        ("charts/learning_rate", [0, 0, 1, 1], [4]),
    ],
)
def test_rows_with_different_seeds_are_pooled_only_if_no_setting_differs(column, values, counts):
    frame = pd.DataFrame({"alg": "ppo", "env": "A", "seed": range(4), "score": [1, 2, 3, 4], column: list(values)})
    results = load_results(frame)
    assert list(results.summary().n) == counts
    assert any("pool('lr')" in warning for warning in results.warnings) == (len(counts) == 4)


@pytest.mark.parametrize("name", ["eval_reward", "Test return", "eval/episode_reward", "mean_eval_return"])
@pytest.mark.parametrize("other", ["episode_reward", "train_reward"])
def test_an_evaluation_is_the_score_whatever_else_a_table_holds(name, other):
    frame = pd.DataFrame({"alg": "a", "env": "E", "seed": [0, 0, 1, 1], "step": [1, 2, 1, 2]})
    frame[other] = [1, 2, 3, 4]
    frame[name] = [10, 20, 30, 40]
    for table in (frame, frame[frame.step == 2]):
        assert summary(load_results(table)) == [("E", "a", 30, 2)]


def test_tables_of_one_name_stay_apart_unless_a_pattern_joins_them():
    first = put("before/scores.csv", "alg,env,seed,score\nppo,A,0,1\n")
    second = put("after/scores.csv", "alg,env,seed,score\nppo,A,1,3\n")
    assert list(load_results(first, second, first).summary().n) == [1, 1]
    assert summary(load_results(".", pattern="*/scores.csv")) == [("A", "ppo", 2, 2)]


def test_a_domain_and_a_task_name_an_env_together():
    text = "alg,domain,task,seed,score\nsac,walker,run,0,1\nsac,walker,walk,0,2\nsac,cheetah,run,0,3\n"
    assert list(load_results(put("t.csv", text)).runs.env) == ["cheetah-run", "walker-run", "walker-walk"]


def long_table(**steps_by_rate):
    return pd.DataFrame(
        {"agent": "a", "task": "walk", "seed": seed, "frame": step, "hour": step / 7 + seed, "alpha": 1 / (1 + step)}
        | {"lr": float(rate[1:]), "episode_reward": float(rate[1:]) * (600 if step == steps[-1] else 800) + seed}
        for rate, steps in steps_by_rate.items()
        for seed in (1, 3)
        for step in steps
    )


@pytest.mark.parametrize("order", [None, "frame", "episode_reward"])
@pytest.mark.parametrize("steps", [[0, 10, 20], [0, 11, 21]])
def test_a_long_table_gives_curves_and_their_last_scores(order, steps):
    frame = long_table(r1=[0, 10, 20], r2=steps)
    frame = frame.sort_values(order) if order else frame
    frame.to_csv("curves.csv")
    for source in ("curves.csv", frame, frame.set_index(["agent", "seed"])):
        results = load_results(source)
        assert summary(results) == [("walk", "lr=1", 602, 2), ("walk", "lr=2", 1202, 2)]
        curve = results.filter(lr=2, seed=1).curves
        assert curve[["steps", "eval/return"]].values.tolist() == [[0, 1601], [steps[1], 1601], [steps[2], 1201]]
        assert curve.alpha[0] == 1


def test_a_curve_that_ends_in_nan_has_failed_and_one_that_ends_early_is_short():
    frame = pd.DataFrame({"alg": "a", "env": "E", "seed": [0, 0, 1, 1, 2], "step": [5, 10, 5, 10, 5]})
    frame["return"] = [1, 2, 1, np.nan, 1]
    assert list(load_results(frame).runs.status) == ["done", "failed", "short"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alg,env,seed,step,reward\na,E,0,1,5\na,E,0,2,5\na,E,0,2,6\n", "line 4: .* for seed 0 at step 2"),
        ("alg,env,seed,steps,lr,score\na,E,0,100,1,5\na,E,0,200,2,6\n", "points of a curve or runs of their own"),
        ("alg,env,seed,step,gain\na,E,0,1,5\n", "Its columns are: alg, env, seed, step, gain. .*return_column"),
        ("alg,env,seed,epoch,reward\na,E,0,1,5\na,E,0,2,6\n", "step_column"),
    ],
)
def test_an_unclear_curve_is_refused_with_the_cause(text, message):
    with pytest.raises(BadInput, match=message):
        load_results(put("t.csv", text))


def test_columns_can_be_named():
    path = put("t.csv", "alg,env,seed,tick,reward\na,E,0,1,5\na,E,0,2,6\na,E,0,3,4\na,E,0,4,4\n")
    assert "pass step_column='tick'" in load_results(path).warnings[0]
    path = put("t.csv", "seed,tick,gain\n0,1,5\n0,2,6\n")
    results = load_results(path, alg="a", env="E", step_column="tick", return_column="gain")
    assert rows(results, "alg", "env", "steps", "score") == [("a", "E", 2, 6)]


def test_a_folder_of_curves_is_named_by_a_pattern():
    for alg, end in (("tdmpc2", 9), ("sac", 5)):
        put(f"results/{alg}/dog-run.csv", f"step,reward,seed\n0,1,2\n100,{end},2\n0,1,1\n100,{end + 2},1\n")
        put(f"results/{alg}/mw-reach.csv", "step,success,seed\n0,0.0,1\n100,0.5,1\n")
    with pytest.raises(BadInput, match="give a pattern"):
        load_results("results")
    assert summary(load_results("results", pattern="{alg}/{env}.csv")) == [
        ("dog-run", "sac", 6, 2),
        ("dog-run", "tdmpc2", 10, 2),
        ("mw-reach", "sac", 0.5, 1),
        ("mw-reach", "tdmpc2", 0.5, 1),
    ]
    put("results/sac/mw-reach.csv", "step,reward,seed\n0,0,1\n100,4000,1\n")
    with pytest.raises(BadInput, match="can't be compared"):
        load_results("results", pattern="{alg}/{env}.csv")


def chart(axis, lines):
    columns = {f"{name}{bound}": values for name, values in lines.items() for bound in ("", "__MIN", "__MAX")}
    return put("export.csv", pd.DataFrame({axis: [10, 20, 21], **columns}).to_csv(index=False, quoting=1))


def test_a_weights_and_biases_chart():
    lines = {
        "Ant-v4__ppo__1__1700000001 - charts/episodic_return": [1, 3, None],
        "Ant-v4__ppo__2__1700000002 - charts/episodic_return": [2, None, 6],
    }
    results = load_results(chart("global_step", lines))
    assert rows(results, "env", "alg", "seed", "score", "steps") == [
        ("Ant-v4", "ppo", 1, 2, 20),
        ("Ant-v4", "ppo", 2, 4, 21),
    ]
    assert list(results.summary().n) == [2]
    assert "counts calls of wandb.log" in repr(load_results(chart("Step", lines)))

    path = chart("Step", {"calm-sky-1 - gain": [1, 2, 3], "red-sun-2 - gain": [1, 2, 5]})
    named = {"alg": "a", "env": "E", "return_column": "gain"}
    assert list(load_results(path, **named).summary().n) == [1, 1]
    assert rows(load_results(path, pattern="*-{seed}", **named), "seed", "score") == [(1, 3), (2, 5)]
    with pytest.raises(BadInput, match="mean of a group of runs"):
        load_results(chart("Step", {"exp_name: ppo - charts/episodic_return": [1, 2, 3]}))
    with pytest.raises(BadInput, match="x axis"):
        load_results(chart("Relative Time (Process)", lines))


def test_a_weights_and_biases_table_of_runs():
    text = """Name,State,Notes,User,Tags,Created,Runtime,Sweep,env_id,exp_name,lr,seed,global_step,losses/value,{}
a-1,finished,-,,,2024-01-01,61,,Ant-v4,ppo,0.1,1,1000,0.5,10
b-2,finished,-,,,2024-01-02,62,,Ant-v4,ppo,0.1,2,1000,0.6,20
c-3,crashed,-,,,2024-01-03,13,,Ant-v4,ppo,0.1,3,200,0.7,900
d-4,finished,-,,,2024-01-04,64,,Ant-v4,ppo,0.2,1,990,0.8,5
"""
    results = load_results(put("runs.csv", text.format("eval/mean_reward")))
    assert summary(results) == [("Ant-v4", "lr=0.1", 15, 2), ("Ant-v4", "lr=0.2", 5, 1)]
    assert rows(results.filter(seed=3), "status") == [("dead",)]
    with pytest.raises(BadInput, match="only the last episode"):
        load_results(put("runs.csv", text.format("charts/episodic_return")))


def test_arrays_of_runs_by_envs():
    scores = {"a": np.array([[1, 10], [3, 30]]), "b": [[2, np.nan], [4, 40], [6, 60]]}
    results = load_results(scores, env=["E", "F"])
    assert summary(results) == [("E", "a", 2, 2), ("E", "b", 4, 3), ("F", "a", 20, 2), ("F", "b", 50, 2)]
    assert results.summary().failed.sum() == 1
    assert list(load_results(scores).summary().env.unique()) == ["env 0", "env 1"]
    assert summary(load_results({"a": {"E": [1, 3], "F": [5]}})) == [("E", "a", 2, 2), ("F", "a", 5, 1)]

    curves = {"a": np.arange(12).reshape(2, 2, 3)}
    results = load_results(curves, env=["E", "F"], steps=[10, 20, 30])
    assert list(results.runs.score) == [2, 8, 5, 11]
    assert results.filter(env="F", seed=0).curves[["steps", "eval/return"]].values.tolist() == [
        [10, 3],
        [20, 4],
        [30, 5],
    ]
    for source, options, message in [
        (curves, {}, "steps="),
        (scores, {"env": "E"}, "needs 2 different names"),
        (scores | {"c": [[1, 2, 3]]}, {}, "different numbers of envs"),
        ({"a": [[1, 2], [3]]}, {}, "rows of one length"),
        ({}, {}, "no runs"),
        (["runs"], {}, "not a list"),
    ]:
        with pytest.raises(BadInput, match=message):
            load_results(source, **options)
