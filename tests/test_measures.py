"""Scores from curves depend on the learning, and not on how it was logged or named."""

import json

import numpy as np
import pytest
from logs import put
from support import write_run

from benchsuite import BadInput, Results, load_results
from benchsuite.analysis.directions import is_cost
from benchsuite.analysis.run import Run

WAYS = [
    {"how": "area"},
    {"how": "area", "until": 50_000},
    {"how": "final", "until": 50_000},
    {"how": "final", "window": 2},
    {"how": "steps_to", "threshold": 400},
    {"how": "time_to", "threshold": 400},
]


def learning(steps, pace=15_000):
    return 500 * (1 - np.exp(-steps / pace))


def logged(alg, steps, values=None, metric="eval/return", **more):
    """Five seeds, which differ by very little."""
    steps = np.array(steps, float)
    values = learning(steps) if values is None else np.array(values, float)
    curves = [{"steps": steps, "wall_time": steps / 100, metric: values + seed / 100, **more} for seed in range(5)]
    return [Run("E", alg, alg, seed, score=1, curve=curve) for seed, curve in enumerate(curves)]


def every(spacing, start=None):
    return np.arange(spacing if start is None else start, 100_001, spacing)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("steps", [every(2000), every(20_000, start=0)])
def test_the_same_runs_logged_at_more_steps_tie(way, steps):
    results = Results(logged("more", steps) + logged("fewer", every(20_000))).rescore(**way)
    assert results.compare().difference[0] == 0
    assert "every 20,000 steps on E" in results.warnings[0]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("first", "second"), [(2000, 2048), (15_000, 20_000), (3000, 7000)])
def test_rates_that_share_no_steps_give_no_verdict_but_slower_learning_does(way, first, second):
    slow = logged("slow", every(first), learning(every(first), 60_000))
    table = Results(logged("a", every(first)) + logged("b", every(second)) + slow).rescore(**way).compare()
    assert list(table.verdict) == ["can't tell", "better", "better"]
    assert ("logged at different rates" in table.note[0]) == (first != 2000)


def test_curves_too_short_to_share_a_row_are_read_at_one_step():
    results = Results(logged("a", [2048, 4096]) + logged("b", [2050, 3000])).rescore("area")
    assert list(results.runs.steps.unique()) == [3000] and results.compare().verdict[0] == "can't tell"


def test_training_returns_are_pooled_over_the_episodes_of_the_longer_epoch():
    short = logged("a", [1, 2, 3, 4], [0, 40, 50, 80], "train/return", **{"train/episodes": np.array([3, 1, 2, 1.0])})
    long = logged("b", [2, 4], [10, 60], "train/return", **{"train/episodes": np.array([4, 3.0])})
    assert list(Results(short + long).rescore("area").summary().score) == pytest.approx([22.52] * 2)


def test_a_run_that_stopped_at_its_goal_between_the_others_rows_has_reached_it():
    results = Results(logged("a", every(2000)[:13]) + logged("b", every(20_000)))
    assert list(results.rescore("steps_to", threshold=400).summary().score) == [40_000, 40_000]


def test_nothing_beyond_until_reaches_a_score_or_a_figure():
    results = Results(logged("a", [1, 2, 3, 4], [0, 0, 0, 1000]) + logged("b", [1, 2, 3, 4], [0, 0, 0, 0]))
    early = results.rescore("area", until=3.9)
    assert early.compare().difference[0] == 0
    for kind in ("curves", "iqm"):
        a, b = early.plot(kind=kind, smooth=3, band="none").axes[0].lines
        assert a.get_xdata()[-1] == 3 and list(a.get_ydata()) == list(b.get_ydata())


@pytest.mark.parametrize(("episodes", "window"), [(3, 1), (80, 20), (120, 30), (500, 100)])
def test_a_log_of_few_episodes_can_reach_a_threshold(episodes, window):
    rows = "".join(f"{500 if row > 2 else 0},10,{row}\n" for row in range(1, episodes + 1))
    put("logs/ppo/CartPole-v1_1/0.monitor.csv", f"r,l,t\n{rows}")
    results = load_results("logs").rescore("steps_to", threshold=500)
    assert (results.runs.score[0], results.summary().note[0]) == (10 * (2 + window), "")
    assert f"mean of {window} episodes" in results.warnings[0]


def test_a_direction_is_known_or_asked_for():
    costs = "losses/value_loss LossV LossQ1 critic/loss lossAverage runtime loss/critic reward_loss time/env td_error"
    gains = "eval/return AverageEpRet rollout/ep_rew_mean eval/info/is_success charts/SPS loss/explained_variance"
    open_ = "loss/learning_rate loss/entropy loss/reward loss_scale eval/length survival_time cost_return StdEpRet"
    assert all(map(is_cost, costs.split())) and not any(map(is_cost, gains.split()))
    for name in open_.split():
        with pytest.raises(BadInput, match="lower_is_better"):
            is_cost(name)

    results = Results(logged("a", [1], [1], "falls") + logged("b", [1], [9], "falls"))
    for call in (lambda: results.rescore(metric="falls"), lambda: results.plot(kind="iqm", metric="falls")):
        with pytest.raises(BadInput, match="lower_is_better"):
            call()
    assert results.rescore(metric="falls", lower_is_better=True).compare().verdict[0] == "better"


@pytest.mark.parametrize(("until", "area"), [(None, (100 * 50 + 100 * 75 + 800 * 100) / 1000), (400, 81.25)])
def test_a_run_that_stopped_at_its_target_stays_there_for_the_rest_of_its_budget(until, area):
    folder = write_run("runs", score=100, rows=2, settings={"total_steps": 1000})
    recorded = json.loads((folder / "status.json").read_text())
    (folder / "status.json").write_text(json.dumps(recorded | {"stop_reason": "target_return"}))
    write_run("runs", alg="slow", score=100, rows=10)
    runs = load_results("runs").rescore("area", until=until).runs.set_index("alg")
    assert (runs.score["ppo"], runs.status["ppo"]) == (pytest.approx(area), "done")
