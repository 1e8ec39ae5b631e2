"""Conclusions are honest by default."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from support import write_run
from toys import Match

from benchsuite import BadInput, Model, load_results

approx = pytest.approx


def write(scores, **options):
    for seed, score in enumerate(scores):
        write_run("runs", seed=seed, **({"state": score} if isinstance(score, str) else {"score": score}), **options)


def verdicts(results):
    return {(row.a, row.b): row.verdict for row in results.compare().itertuples()}


def test_the_summary_counts_what_it_does_not_average():
    write([1, 2, 6, "failed", "running", "stopped"], settings={"lr": 1, "same": 0})
    write([9], settings={"lr": 2, "same": 0})
    results = load_results("runs", "runs/Env-v0", shutil.copytree("runs", "copy"))
    assert len(results) == 7 and "lr" in results.runs and "same" not in results.runs
    first, second = results.summary().itertuples()
    assert (first.label, first.score, first.median, first.n, first.failed, first.unfinished) == ("lr=1", 3, 2, 3, 1, 2)
    assert first.high == approx(3 + 4.302653 * (7 / 3) ** 0.5) and "1 dead" in first.note
    assert np.isnan([second.low, second.high]).all() and "optimistic" in second.note
    assert results.compare().note[0] == "needs at least 2 finished seeds each"


def test_verdicts_and_no_win_on_survivors():
    write([10, 11, 12], alg="a")
    write([10.5, 9, 13], alg="b")
    write([-50, -51, -52], alg="c")
    write([99, 100, 101, "failed"], alg="d")
    results = load_results("runs")
    found = verdicts(results)
    assert (found["a", "b"], found["a", "c"], found["a", "d"], found["c", "d"]) == (
        "can't tell",
        "better",
        "can't tell",
        "can't tell",
    )
    assert results.compare().seeds_needed[0] > 100 and "survived" in results.compare().note[2]
    assert list(results.compare("a").verdict) == ["can't tell", "worse", "can't tell"]


def test_different_evaluation_envs_are_not_ranked_together_and_versions_are_flagged():
    write([1, 2], settings={"env_kwargs": {"wind": 0}, "eval_env_kwargs": {}}, versions={"torch": "1"})
    write([3, 4], settings={"env_kwargs": {"wind": 5}, "eval_env_kwargs": {"wind": 0}}, versions={"torch": "2"})
    write([8, 9], settings={"env_kwargs": {"wind": 5}, "eval_env_kwargs": {}}, versions={"torch": "1"})
    results = load_results("runs")
    assert list(results.compare().env) == ["Env-v0 (wind=0)"] and "torch (1, 2)" in results.warnings[0]
    assert list(results.summary().note.str.contains("mixed package")) == [True, True, False]


def test_runs_on_an_edited_env_are_not_ranked_with_earlier_ones():
    write([1, 2], alg="a", env_code="111111")
    write([8, 9], alg="b", env_code="222222")
    assert load_results("runs").compare().empty


def test_pool_effect_and_best():
    for on in (False, True):
        for rate in (1, 2):
            write(
                [120 + 50 * on + 200 * (rate - 1) + noise for noise in (-1, 0, 1)],
                env="HopperBulletEnv-v0",
                settings={"on": on, "actor": {"lr": rate}},
            )
    results = load_results("runs")
    assert len(results.summary()) == 4
    pooled = results.pool("actor.lr").summary()
    assert (list(pooled.label), list(pooled.score), list(pooled.n)) == (["on=False", "on=True"], [220, 270], [3, 3])
    assert pooled.equals(results.pool(by="on").summary())
    (effect,) = results.effect("on").itertuples()
    assert (effect.difference, effect.relative, effect.verdict) == (50, 50 / (220 - 20), "better")
    assert results.effect("on", baselines={"on": True}).verdict[0] == "worse"
    best = results.best(by="on").summary()
    assert list(best.score) == [320, 370] and set(best.note) == {"actor.lr=2; best of a grid: optimistic"}
    assert (
        len(results.filter({"actor.lr": [2]}, on=lambda on: not on))
        == len(results.filter(actor={"lr": 1}, seed=range(3), on=True))
        == 3
    )
    with pytest.raises(BadInput, match=r"Did you mean 'actor.lr'"):
        results.filter(actor_lr=1)


def test_a_winners_note_names_only_what_was_tuned_for_its_algorithm():
    for value in (1, 2):
        write([value, value + 1], alg="ppo", settings={"lr": value, "kl": 7})
        write([-value, -value + 1], alg="trpo", settings={"lr": 7, "kl": value})
    best = load_results("runs").best().summary()
    assert list(best.label) == ["ppo", "trpo"] and [note.split(";")[0] for note in best.note] == ["lr=2", "kl=1"]
    assert not load_results("runs").pool().summary().note.str.contains("=").any()


def test_confirm_reruns_the_winner_on_fresh_seeds_and_keeps_them_apart():
    results = (
        Model(lambda run: run.settings.x + run.seed % 7 / 10, Match)
        .compile(2, in_process=True, param_grid={"x": [1, 5]})
        .fit()
    )
    confirmed = results.confirm(3)
    assert len(confirmed) == 3 and not set(confirmed.runs.seed) & {0, 1} and confirmed.runs.score.min() >= 5
    assert list(confirmed.summary().note) == ["x=5"] and "x=5" in repr(confirmed)
    table = load_results("runs").summary().set_index("label")
    assert table.n.to_dict() == {"x=1": 2, "x=5": 2, "x=5 (fresh seeds)": 3}
    assert [bool(table.note[label]) for label in ("x=5", "x=5 (fresh seeds)")] == [True, False]


def test_scores_across_envs_say_how_they_were_normalised():
    write([20, 2729], env="HopperBulletEnv-v0")
    write([5, 15], env="Mine-v0")
    write([1, 3], env="Other-v0")
    write([7, 8], env="Mine-v0", alg="partial")
    results = load_results("runs")
    table = results.aggregate({"Mine-v0": (0, 10)}).set_index("label")
    assert (table.iqm["ppo"], table.optimality_gap["ppo"]) == (approx(2.5 / 4), approx(2.5 / 6))
    assert re.search(
        "published scores for Hopper.*your references for Mine.*min-max.* for Other", table.normalized_by["ppo"]
    )
    assert np.isnan(table.iqm["partial"]) and "no score on" in table.note["partial"]
    assert results.aggregate().equals(results.aggregate())


def test_tables_keep_users_text_as_text():
    write([1234.5, 2000], alg="=cmd()|<b>_x_&50%\\$")
    results = load_results("runs")
    assert pd.read_csv(results.table("t.csv")).alg[0].startswith("'=cmd") and pd.read_csv("t.csv").score[0] == 1617.25
    assert r"=cmd()\|\<b\>\_x\_\&50%\\\$ | 1617 |" in results.table("t.md").read_text()
    assert (
        r"=cmd()\textbar{}\textless{}b\textgreater{}\_x\_\&50\%\textbackslash{}\$ & 1617 &"
        in results.table("t.tex").read_text()
    )


def test_a_bundle_gives_the_same_results():
    write([1, 2, "failed"], settings={"sizes": [1, 2]})
    write([4, 5], settings={"sizes": [3]}, rows=0)
    results = load_results("runs")
    bundled = load_results(results.export("out/results.zip"))
    pd.testing.assert_frame_equal(bundled.summary(), results.summary())
    pd.testing.assert_frame_equal(bundled.curves, results.curves)
    assert len(load_results("runs", "out/results.zip")) == 5


def test_damaged_and_newer_folders_are_not_passed_over_in_silence():
    write([1, 2])
    folder = write_run("runs", seed=9)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text("{")
    (folder / ".claim").touch()
    with pytest.warns(UserWarning, match="seed_9 is left out"):
        assert len(load_results("runs")) == 2
    (folder / "config.json").write_text(json.dumps(config | {"format": 99}))
    with pytest.raises(BadInput, match="newer benchsuite"):
        load_results("runs")
