"""Conclusions are honest by default."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import report_text, write_run
from toys import Match

from benchsuite import BadInput, Model, Results, load_results
from benchsuite.analysis.budgets import mark_short
from benchsuite.analysis.run import Run

approx = pytest.approx


def write(scores, **options):
    for seed, score in enumerate(scores):
        write_run("runs", seed=seed, **({"state": score} if isinstance(score, str) else {"score": score}), **options)


def variant(scores, alg="ppo", env="Env-v0", details=None, **settings):
    """Runs in memory. In place of a score may stand a status, or a list of returns that are 100 steps apart."""
    runs = []
    for seed, score in enumerate(scores):
        run = Run(env, alg, repr((settings, details)), seed, settings=settings, details=dict(details or {}), curve={})
        if isinstance(score, str):
            run.status = score
        elif isinstance(score, list):
            steps = 100.0 * np.arange(1, len(score) + 1)
            run.curve = {"steps": steps, "wall_time": steps / 50, "train/return": np.array(score, float)}
            run.score, run.details["steps"] = score[-1], steps[-1]
        else:
            run.score = score
        runs.append(run)
    return Results(runs)


def joined(parts):
    return Results(run for part in parts for run in part.records)


def around(mean):
    return [mean - 1, mean, mean + 1]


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


@pytest.mark.parametrize("loss", ["failed", "dead", "short", np.nan])
def test_no_method_favours_a_variant_that_lost_most_of_its_runs(loss):
    results = joined(
        variant(scores, alg, env)
        for env in "XY"
        for alg, scores in (("a", [149, 150, 151, *[loss] * 7]), ("b", range(95, 105)))
    )
    assert set(results.compare().verdict) == {"can't tell"}
    assert results.probability_of_improvement().probability[0] == approx(0.3)
    a, b = results.aggregate().itertuples()
    assert np.isnan([a.iqm, a.optimality_gap]).all() and "over a quarter" in a.note and b.n == 20
    assert results.plot(kind="profiles").axes[0].lines[0].get_ydata().max() == approx(0.3)
    assert results.plot(kind="distributions").axes[0].lines[0].get_ydata()[0] == approx(0.7)
    assert "| X | **150 ± 2**<sup>a</sup> | **100 ± 2** |" in results.paper_table("t.md", 0).read_text()


def test_a_few_lost_runs_count_as_zero_across_envs():
    table = variant([10, 8, 6, "failed"]).aggregate({"Env-v0": (0, 10)})
    assert (table.iqm[0], table.optimality_gap[0], table.n[0]) == (approx(0.7), approx(0.4), 4)


@pytest.mark.parametrize("few", [3, 5])
def test_every_env_weighs_the_same_however_many_seeds_it_has(few):
    results = joined(
        variant([[score, score]] * count, alg, env)
        for alg, counts in (("a", (10, few)), ("b", (few, 10)))
        for env, score, count in zip("XY", (0.9, 0.1), counts)
    )
    references = dict.fromkeys("XY", (0, 1))
    table = results.aggregate(references)
    assert [*table.iqm, *table.optimality_gap] == approx([0.5] * 4)
    lines = results.plot(kind="iqm", references=references, band="none").axes[0].lines
    assert [line.get_ydata()[-1] for line in lines] == approx([0.5, 0.5])
    # Two of 13 runs, but a third of the weight.
    unlucky = variant([1] * 10, env="X") + variant([1, "failed", "failed"], env="Y")
    assert "over a quarter" in unlucky.aggregate().note[0]


def test_the_same_runs_get_the_same_verdict_in_every_table():
    """Alone, the first pair has p = 0.021, so whether it is clear depends on what it is corrected for."""
    results = joined(variant(around(mean), lr=rate) for rate, mean in ((1, 0), (2, 3), (3, 1.5)))
    rows = [
        results.compare().iloc[0],
        results.compare("lr=1").iloc[0],
        results.compare("best").iloc[1],
        results.effect().iloc[0],
        results.pool(by="lr").compare().iloc[0],
    ]
    assert {(abs(row.difference), row.verdict) for row in rows} == {(3, "can't tell")}
    assert [row.p_value for row in rows] == approx([3 * 0.0213116] * 5, rel=1e-4)

    grid = joined(variant(around(3 * a + b), a=a, b=b) for a in (0, 1) for b in (0, 1, 2))
    rows = [grid.effect().iloc[0], grid.effect("a").iloc[0], grid.pool(by="a").compare().iloc[0]]
    assert [row.p_value for row in rows] == approx([2 * 0.0213116] * 3, rel=1e-4)


def test_two_seeds_each_settle_nothing():
    (row,) = (variant([1, 1], "a") + variant([0, 0], "b")).compare().itertuples()
    assert (row.verdict, row.note, row.seeds_needed) == ("can't tell", "needs at least 3 seeds each", 3)


def test_unequal_budgets_are_shown_wherever_scores_are():
    parts = [variant(around(0), alg, details={"steps": steps}) for alg, steps in zip("abc", (1000, 1024, 3000))]
    results = joined(parts)
    table = results.compare()
    assert list(table.note) == ["", "unequal steps", "unequal steps"] and list(table.steps_b) == [1024, 3000, 3000]
    assert "1,000 to 3,000 on Env-v0" in repr(results) and not joined(parts[:2]).warnings
    assert list(results.aggregate().note) == ["", "", "more steps than others"]
    assert "The variants trained for unequal steps" in report_text(results)


def test_a_run_is_short_though_the_wall_time_cut_all_of_its_variant():
    runs = variant([1, 2, 3, 4], details={"stop_reason": "max_wall_time"}).records
    for run, steps in zip(runs, (400, 3000, 3100, None)):
        run.details["steps"] = steps
    results = Results(mark_short(runs))
    assert list(results.runs.status) == ["short", "done", "done", "done"] and "max_wall_time" in results.warnings[1]


@pytest.mark.parametrize("other_side", [[], ["failed"] * 3, ["queued"] * 3])
def test_a_setting_that_does_nothing_has_no_effect_in_an_uneven_grid(other_side):
    cells = [variant(around(100 * rate), gamma=gamma, lr=rate) for gamma in (0.9, 0.99) for rate in (1, 2)]
    results = joined([*cells, variant(around(300), gamma=0.99, lr=3), variant(other_side, gamma=0.9, lr=3)])
    (effect,) = results.effect("gamma").itertuples()
    assert (effect.difference, effect.cells, effect.verdict) == (0, 2, "can't tell")
    pooled = results.pool("lr")
    assert list(pooled.summary().score) == [150, 150] and "3 unmatched" in pooled.summary().note[1]
    assert list(results.effect("lr").difference) == [100, 200]
    assert results.effect("gamma", matched=False).difference[0] == 50
    assert results.importance().set_index("setting").share["gamma"] == 0


def test_a_value_that_lost_a_cell_is_not_better_for_the_rest():
    cells = {(0, 1): around(0), (0, 2): around(0), (1, 1): around(50), (1, 2): ["failed"] * 3}
    results = joined(variant(scores, on=on, lr=rate) for (on, rate), scores in cells.items())
    for table in (results.effect("on"), results.pool("lr").compare()):
        assert (abs(table.difference[0]), table.verdict[0]) == (50, "can't tell") and "survived" in table.note[0]


def test_a_seed_that_misses_a_cell_does_not_tilt_the_mean():
    results = variant(around(0), lr=1) + variant([999, 1001, "running"], lr=2)
    assert results.pool().summary().score[0] == approx(500)


def test_settings_that_change_only_together_have_no_effect_of_their_own():
    results = variant(around(0), a=1, b=1) + variant(around(50), a=2, b=2)
    assert set(results.effect().verdict) == {"can't tell"} and "no matched cells" in results.effect().note[0]
    assert results.importance().note[0] == "can't be told from b"
    with pytest.raises(BadInput, match="matched=False"):
        results.plot(by="a")


def test_other_code_is_never_taken_for_a_settings_effect():
    old = joined(variant(around(0), details={"code": "aaaaaa11"}, lr=rate) for rate in (1, 2))
    results = old + variant(around(100), details={"code": "bbbbbb22"}, lr=3)
    assert list(results.compare().note) == ["", "different code", "different code"]
    assert np.isnan(results.effect().difference[1]) and "code" in results.effect().note[1]
    assert "code bbbbbb" in results.summary().note[2] and "Different code" in results.warnings[0]
    assert list(results.pool().summary().label) == ["ppo, code aaaaaa", "ppo, code bbbbbb"]
    assert not (old + variant(around(100), lr=3)).warnings  # older runs record no code


def test_an_exact_tie_has_no_leader():
    results = variant([0.1, 0.2, 0.3], lr=1) + variant([0.3, 0.2, 0.1], lr=2)
    assert "lr=1 ties with lr=2" in report_text(results) and results.compare().difference[0] == 0
    assert "one of 2 tied" in results.best().summary().note[0]


def test_published_scales_are_for_unaltered_tasks_only():
    def iqm(env, score, **settings):
        table = variant([score] * 3, env=env, **settings).aggregate()
        return table.iqm[0] if "published" in table.normalized_by[0] else None

    assert iqm("PusherBulletEnv-v0", -134.5) == iqm("KukaBulletEnv-v0", -1833, max_episode_steps=1000) == 1
    for change in ({"max_episode_steps": 100}, {"env_kwargs.wind": 1}, {"eval_env_kwargs.wind": 1}):
        assert iqm("HopperBulletEnv-v0", 500, **change) is None
    shorter = joined(variant(around(100 * x), env="HopperBulletEnv-v0", max_episode_steps=100, x=x) for x in (1, 2))
    assert np.isnan(shorter.effect().relative[0])


def test_shares_of_variance_follow_the_analysis_of_variance():
    """Sums of squares: 300 for a, 48 for b, none between them, and 8 within cells, whose mean square is 1."""
    results = joined(variant(around(10 * a + 4 * b), a=a, b=b) for a in (0, 1) for b in (0, 1))
    table = results.importance()
    assert list(table.setting) == ["a", "b", "(seeds)", "(interactions and rest)"]
    assert list(table.share) == approx([299 / 356, 47 / 356, 10 / 356, 0], abs=1e-8)


def test_settings_drawn_at_random_are_ranked_in_bins():
    first, second = np.random.default_rng(0).random((2, 100)).tolist()
    table = joined(variant([a], a=a, b=b) for a, b in zip(first, second)).importance()

    def residual(*settings):
        fifths = np.hstack([np.eye(5)[np.argsort(np.argsort(values)) // 20] for values in settings])
        return ((first - fifths @ np.linalg.lstsq(fifths, first)[0]) ** 2).sum()

    noise = residual(first, second) / (100 - 9)
    share = (residual(second) - residual(first, second) - 4 * noise) / (100 * np.var(first))
    assert (table.setting[0], table.share[0], table.note[0]) == ("a", approx(share), "in 5 bins")
    assert table.share[1] < 0.02


def test_rescoring_by_worked_values():
    results = variant([[0, 10, 40, 20]])

    def score(*arguments, **options):
        return results.rescore(*arguments, **options).runs.score[0]

    assert (score("final"), score("final", until=350), score("final", window=2)) == (20, 40, 30)
    assert score("area") == (0 + 5 + 25 + 30) / 4 and score("area", until=250) == (5 * 100 + 10 * 50) / 250
    assert (score("steps_to", threshold=30), score("time_to", threshold=30)) == (300, 6)
    assert score("steps_to", threshold=30, window=2) == 400
    assert score("steps_to", threshold=5, lower_is_better=True) == 100
    assert results.rescore("area").rescore("final").runs.equals(results.runs)


def test_rescoring_a_log_with_a_row_per_episode_averages_episodes():
    folder = Path("logs/ppo/CartPole-v1_1")
    folder.mkdir(parents=True)
    (folder / "0.monitor.csv").write_text("r,l,t\n" + "".join(f"{row},10,{row}\n" for row in range(1, 301)))
    assert load_results("logs").rescore(until=2000).runs.score[0] == 150.5
    np.savez(folder / "evaluations.npz", timesteps=[1000, 2000], results=[[1, 3], [5, 7]])
    scores = [
        load_results("logs").rescore("final", metric, until=2000).runs.score[0] for metric in (None, "train/return")
    ]
    assert scores == [6, 150.5]


def test_until_compares_at_equal_steps():
    results = joined(
        variant([[value + seed for value in curve] for seed in range(3)], alg)
        for alg, curve in (("fast", [50, 60]), ("long", [0, 10, 80, 90]), ("tiny", [70]))
    )
    assert verdicts(results)["fast", "long"] == "worse"
    early = results.rescore("final", until=200)
    assert tuple(early.compare().iloc[0][["verdict", "steps_a", "steps_b", "note"]]) == ("better", 200, 200, "")
    assert set(early.filter(alg="tiny").runs.status) == {"short"}
    assert set(early.rescore("final", until=100).runs.status) == {"done"}


def test_where_lower_is_better_every_method_knows_and_runs_that_never_arrive_count_against():
    def arriving(row, rows=20):
        return [0] * row + [1] * (rows - row)

    curves = {
        "early": [arriving(row) for row in (0, 1, 2)],
        "late": [arriving(row) for row in (9, 10, 11)],
        "never": [[0, 0]] * 3,
    }
    results = joined(variant(runs, kind=kind) for kind, runs in curves.items()).rescore("steps_to", threshold=1)
    assert list(results.summary().score) == [200, 1100, 2000] and "3 of 3 never" in results.summary().note[2]
    assert set(results.compare().verdict) == {"better"} and set(results.effect().verdict) == {"worse"}
    assert list(results.best().runs.score) == [100, 200, 300]
    assert results.aggregate().iqm.is_monotonic_decreasing
    assert set(results.probability_of_improvement().probability) == {1}
    assert "kind=early leads" in report_text(results) and "lower is better" in repr(results)
    assert results.paper_table("t.md").read_text().count("**") == 2
    pd.testing.assert_frame_equal(load_results(results.export()).compare(), results.compare())

    gambler = variant([*[arriving(0)] * 19, [0] * 20], "gambler") + variant([arriving(17)] * 20, "steady")
    (row,) = gambler.rescore("steps_to", threshold=1).compare().itertuples()
    assert row.p_value < 0.05 and row.verdict == "can't tell" and "never reached" in row.note


def test_any_logged_column_is_a_metric_and_so_is_any_of_the_final_evaluation():
    folder = write_run("runs", score=5)
    (folder / "evaluation.csv").write_text("episode,return,length,ending,info/won\n0,5,3,cut,1\n1,5,6,cut,0\n")
    loaded = load_results("runs")
    for results in (loaded, load_results(loaded.export())):
        names = ("loss/critic", "info/won", "eval/info/won", "eval/length")
        scores = [results.rescore(metric=name, lower_is_better=False).runs.score[0] for name in names]
        assert scores == [0.2, 0.5, 0.5, 4.5]
    assert [loaded.rescore(metric=name).measure.sign for name in names[:2]] == [-1, 1]
    assert list(loaded.curves.label.unique()) == ["ppo"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda results: results.rescore("areas"), "Did you mean 'area'"),
        (lambda results: results.rescore("steps_to"), "needs a threshold"),
        (lambda results: results.rescore("area", threshold=1), "no effect"),
        (lambda results: results.rescore("final", "train/retrun"), "Did you mean 'train/return'"),
        (lambda results: results.rescore("final", until=1e6), "No run has trained for 1,000,000 steps"),
        (lambda results: results.rescore("final", until="1e3"), "until is a number"),
        (lambda results: results + results.rescore("area"), "rescore them all"),
    ],
)
def test_bad_ways_to_rescore_are_refused(call, message):
    with pytest.raises(BadInput, match=message):
        call(variant([[1, 2]]))


def test_the_papers_table_has_even_decimals_and_the_best_and_its_ties_in_bold():
    means = {"A": (100, 101, 20), "B": (-50, 1.5, -9)}
    results = joined(variant(around(mean), alg, env) for env in means for alg, mean in zip("abc", means[env]))
    assert results.paper_table("t.md").read_text().splitlines()[2:4] == [
        "| A | **100 ± 2** | **101 ± 2** | 20 ± 2 |",
        "| B | -50.0 ± 2.5 | **1.5 ± 2.5** | -9.0 ± 2.5 |",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs texlive-latex-recommended")
def test_tables_compile_with_latex_whatever_the_names():
    results = variant([-1, 2, "failed"], "a_b&50%\\$^~{#", "[x]_v0") + variant(around(9), "*<b>|", "[x]_v0")
    greek = "".join(chr(code) for code in [*range(0x391, 0x3AA), *range(0x3B1, 0x3CA)] if code != 0x3A2)
    for name in ("Q(λ)", "β-VAE", greek, "ϵ≤0.1 ℓ₂ R⁴ µ é ∞ \N{MINUS SIGN}1"):
        results += variant(around(9), name, "[x]_v0")
    assert r"Q(\ensuremath{\lambda})" in results.paper_table("paper.tex").read_text()
    results.table("plain.tex")
    Path("main.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{paper}\input{plain}\end{document}"
    )
    compiled = subprocess.run(["pdflatex", "-halt-on-error", "main"], capture_output=True, stdin=subprocess.DEVNULL)
    assert compiled.returncode == 0, compiled.stdout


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
