"""What Python works out for the report. `test_report_page.py` has the page in browsers."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import fit_here, report_text, write_run

from benchsuite import Results, load_results
from benchsuite.analysis.report import watching
from benchsuite.analysis.report.problems import problems
from benchsuite.analysis.report.progress import describe_progress, measure_progress
from benchsuite.analysis.run import Run
from benchsuite.analysis.thinning import extremes
from benchsuite.cli import main


def scored(alg, scores, env="Env-v0"):
    """None stands for a failed run."""
    return [
        Run(env, alg, alg, seed, *(("failed",) if score is None else ("done", score)), curve={})
        for seed, score in enumerate(scores)
    ]


def test_the_top_scorer_is_named_with_a_caution_when_it_lost_a_run():
    text = report_text(Results(scored("ppo", [*range(490, 499), None]) + scored("random", [20, 21, 21.7])))
    assert "ppo has the top score, 494 (n=9, 1 failed). Lost runs may have been bad ones" in text
    assert "Of those that lost none, random leads, with 20.9 (n=3)" in text


def test_a_leader_that_lost_a_run_gets_the_caution_when_its_rivals_did_too():
    text = report_text(Results(scored("a", [9.0, 8.0, None]) + scored("b", [1.0, 2.0, None])))
    assert "a leads, with 8.5 (n=2, 1 failed). Lost runs may have been bad ones" in text


def test_close_scores_in_a_verdict_look_different():
    text = report_text(Results(scored("a", [11_238.8, None]) + scored("b", [11_238.6])))
    assert "a has the top score, 11,238.8 (" in text and "b leads, with 11,238.6 (" in text


def test_a_variant_that_reached_the_threshold_more_often_is_not_said_to_have_the_top_score():
    runs = scored("sure", [1, 1, None]) + scored("quick", [1, 1])
    for run, first in zip(runs, (9, 9, 9, 1, 99)):
        run.curve = {"steps": np.arange(1.0, 11), "train/return": 1.0 * (np.arange(1, 11) >= first)}
    text = report_text(Results(runs).rescore("steps_to", threshold=1))
    assert "sure ranks first, with 9 (" in text and "quick leads, with 5.5 (" in text
    assert "rank by the share of their runs that reached the threshold" in text


def test_a_variant_without_a_score_is_no_runner_up():
    text = report_text(Results(scored("a", [1.0, 2.0]) + scored("b", [None, None])))
    assert "a scores 1.5 (n=2). No other variant has a score." in text


def test_a_thousand_runs_of_noise_take_under_ten_megabytes():
    generator = np.random.default_rng(0)
    runs = [run for variant in range(100) for run in scored(f"v{variant}", generator.random(10))]
    for run in runs:
        run.curve = {"steps": 2048.0 * np.arange(1000), "wall_time": generator.random(1000).cumsum()}
        run.curve |= {name: generator.normal(size=1000) for name in ("train/return", "loss/actor", "loss/critic")}
    assert Results(runs).report().stat().st_size < 10e6


def test_the_advice_on_seeds_is_for_the_leader_against_the_runner_up():
    noise = np.array([-10.0, 0, 10])
    results = Results(scored("a", 100 + noise) + scored("b", 95 + noise) + scored("c", 80 + noise))
    needed = results.compare("a").set_index("a").seeds_needed
    assert needed["b"] > needed["c"]
    assert f"About {needed['b']:.0f} seeds each would settle a against the runner-up, b." in report_text(results)


def test_the_verdict_across_envs_counts_wins_and_losses_and_names_who_is_not_rated():
    runs = scored("partial", [1000, 1001], "A")
    for env, lead in zip("ABCD", (50, 50, 50, -50)):
        runs += scored("a", lead + np.arange(6.0), env) + scored("b", np.arange(6.0), env)
    text = report_text(Results(runs))
    assert "a has the highest interquartile mean of normalised scores on the 4 envs" in text
    assert "the first is better on 3 and worse on 1" in text and "runner-up 75% of the time" in text
    assert "Not rated: partial (no score on B, C, D)" in text


def test_the_page_names_its_sweep_and_filter():
    for rate, seed in np.ndindex(2, 2):
        write_run("my-sweep", seed=seed, settings={"actor": {"lr": [1e-3, 3e-3][rate]}})
    with pytest.raises(SystemExit, match="0"):
        main(["report", "my-sweep", "--where", "actor.lr=3e-3"])
    header = Path("report.html").read_text().partition("<main>")[2].partition("</header>")[0]
    assert "<h1>my-sweep</h1>" in header and "Only actor.lr=0.003 (2 of 4 runs)" in header
    text = report_text(load_results("my-sweep").filter(seed=[0, 5]).rescore("area").pool("actor.lr"))
    assert "Only seed=0 or 5 (2 of 4 runs)" in text and "Averaged over actor.lr" in text
    assert f"From {Path('fitted').absolute()}" in report_text(fit_here("ppo", "CartPole-v1", "fitted"))


@given(st.lists(st.tuples(st.lists(st.integers(-9, 9), max_size=40), st.integers(4, 20)), min_size=1, max_size=5))
def test_thinning_keeps_each_lines_ends_and_extremes_within_its_limit(cases):
    lines, limits = zip(*cases)
    lengths = np.array(list(map(len, lines)))
    kept = extremes(np.concatenate(lines).astype(float), lengths, np.array(limits))
    for line, limit, own in zip(lines, limits, np.split(kept, lengths.cumsum())):
        if len(line) <= limit:
            assert own.all()
        else:
            assert own.sum() <= limit and own[0] and own[-1]
            assert {min(line), max(line)} <= set(np.array(line)[own])


@pytest.mark.parametrize("kind", ["curves", "iqm"])
def test_figures_for_papers_keep_a_short_collapse_too(kind):
    runs = scored("a", [1, 1])
    for run in runs:
        run.curve = {"steps": np.arange(20_000.0), "train/return": np.ones(20_000)}
        run.curve["train/return"][7_005:7_010] = 0
    values = Results(runs).plot(kind=kind, band="none").axes[0].lines[0].get_ydata()
    assert values.min() == 0 and len(values) <= 1000


def test_errors_that_differ_only_in_their_step_are_one_problem():
    errors = ["NotFinite: at step 80.", "NotFinite: at step 1,600.", "Killed by signal 9", "Killed by signal 11"]
    runs = [Run("E", "a", "v", 0, "failed", details={"error": f"Traceback\n{error}"}) for error in errors]
    runs += [Run("E", "a", "v", 0, status, 1.0) for status in ("short", "stopped", "done", "running")]
    assert [(entry["status"], entry["runs"]) for entry in problems(runs)] == [
        ("failed", [0, 1]),
        ("failed", [2]),
        ("failed", [3]),
        ("short", [4]),
        ("stopped", [5]),
    ]
    assert problems(runs)[0]["cause"] == "NotFinite: at step …."


def test_time_left_comes_from_each_algorithms_own_speed():
    def run(alg, status, steps=0, seconds=0):
        curve = {"steps": np.array([steps], float), "wall_time": np.array([seconds], float)} if steps else {}
        return Run("E", alg, "v", 0, status, settings={"total_steps": 1000}, curve=curve)

    def words(*runs):
        return describe_progress(measure_progress(runs))

    runs = [run("fast", "done", 1000, 600), run("fast", "running", 500, 300), run("slow", "running", 500, 3000)]
    # 300 + 3,000 + 6,000 + 6,000 seconds are left, for two at a time.
    assert words(*runs, run("slow", "queued"), run("slow", "queued")) == "40% done, about 2 h 8 min left"
    assert words(*runs) == "66% done, about 50 min left"  # one run can't be shared out
    assert words(*runs, run("new", "queued")) == "50% done, at least 50 min left"
    assert words(runs[0], run("fast", "queued")) == "50% done, time left unknown"
    assert measure_progress(runs[:1]) is None


def test_watching_waits_for_runs_writes_only_changes_and_leaves_a_page_that_rests(monkeypatch):
    page, said, seen = Path("live.html"), [], []

    def start():
        folder = write_run("runs", seed=1, settings={"total_steps": 1000})
        (folder / "status.json").write_text(json.dumps({"status": "queued"}))

    def interrupt():
        raise KeyboardInterrupt

    events = iter([lambda: None, lambda: write_run("runs"), lambda: None, start, interrupt])

    def sleep(seconds):
        seen.append(page.exists() and 'data-reload-every=""' not in page.read_text())
        next(events)()

    monkeypatch.setattr(watching.time, "sleep", sleep)
    with pytest.raises(KeyboardInterrupt):
        watching.watch(lambda: load_results("runs"), page, 5, said.append)
    assert said == [
        "Waiting: runs does not exist.",
        "Wrote live.html. 1 run: 1 done.",
        "Wrote live.html. 2 runs: 1 done, 1 queued. 75% done, time left unknown.",
    ]
    assert seen == [True] * 5 and 'data-reload-every=""' in page.read_text()


def test_a_watched_page_says_while_it_is_stale(monkeypatch):
    page, stale = Path("live.html"), []
    write_run("runs")
    moves = [("runs", "moved"), ("moved", "runs")]

    def sleep(seconds):
        stale.append("The last update failed: runs does not exist." in page.read_text())
        assert "1 run: 1 done" in page.read_text()
        if not moves:
            raise KeyboardInterrupt
        Path.rename(*map(Path, moves.pop(0)))

    monkeypatch.setattr(watching.time, "sleep", sleep)
    with pytest.raises(KeyboardInterrupt):
        watching.watch(lambda: load_results("runs"), page, 5, print)
    assert stale == [False, True, False]


@pytest.mark.parametrize("options", ["--every 5", "--watch --every 0", "--watch --every nan", "--watch -o page.txt"])
def test_bad_options_for_watching_are_refused_at_once(options):
    write_run("runs")
    with pytest.raises(SystemExit, match="2"):
        main(["report", "runs", *options.split()])
