"""Plots."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from support import write_run

from benchsuite import BadInput, load_results
from benchsuite.analysis.plots import KINDS

HOSTILE = "_$\\bad{$</script><img src=x onerror=\"document.title='run'\">"


@pytest.fixture
def results():
    for env in ("A-v0", "B-v0"):
        for rate, name, seed in np.ndindex(2, 2, 3):
            if (env, rate, name) != ("B-v0", 0, 0):
                write_run(
                    "runs",
                    env,
                    seed=seed,
                    score=100 * rate + 9 * name + seed,
                    settings={"lr": rate, "kind": [HOSTILE, "plain"][name]},
                )
    write_run("runs", "A-v0", seed=3, state="failed", settings={"lr": 0, "kind": "plain"})
    return load_results("runs")


def words(figure):
    return " ".join(
        " ".join(text.get_text().split()) for text in figure.findobj(lambda item: hasattr(item, "get_text"))
    )


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_a_pdf_without_type_3_fonts_whatever_the_names(kind, results):
    assert isinstance(results.plot("figure.pdf", kind), Figure)
    content = Path("figure.pdf").read_bytes()
    assert b"/Type3" not in content and b"/FontFile2" in content


def test_curves_show_means_and_bands_in_stable_colours(results):
    figure = results.plot("out/curves.svg", smooth=3)
    first, second = figure.axes
    assert [line.get_color() for line in first.lines][1:] == [line.get_color() for line in second.lines]
    assert first.lines[-1].get_ydata() == pytest.approx([22, 44, 66, 88, 110])
    band = [item for item in first.collections if isinstance(item, PolyCollection)][-1]
    steps, edges = band.get_paths()[0].vertices.T
    assert edges[steps == 400].max() == pytest.approx(0.8 * (110 + 4.302653 / 3**0.5))
    assert edges.max() == 111  # the best run
    assert (
        "95% t interval" in words(figure)
        and "Moving average of 3" in words(figure)
        and "n=3, 1 failed" in words(figure)
    )


@pytest.mark.parametrize(("band", "top"), [("deviation", 0.8 * (3 + 7**0.5)), ("range", 0.8 * 6), ("none", None)])
def test_bands_can_be_chosen_and_lie_under_the_lines(band, top):
    for seed, score in enumerate([1, 2, 6]):
        write_run("runs", seed=seed, score=score)
    (panel,) = load_results("runs").plot(band=band, seeds=True).axes
    bands = [item for item in panel.collections if isinstance(item, PolyCollection)]
    tops = [max(y for x, y in item.get_paths()[0].vertices if x == 400) for item in bands]
    assert tops == pytest.approx([top] if top else [])
    assert all(item.zorder < panel.lines[0].zorder for item in panel.collections)
    (seeds,) = (item for item in panel.collections if isinstance(item, LineCollection))
    assert [line[-1][1] for line in seeds.get_segments()] == [1, 2, 6]


@pytest.mark.parametrize(("rows", "axis", "end"), [(5, "Environment steps", 500), (10, "Share of each env's steps", 1)])
def test_the_interquartile_mean_over_steps_leaves_out_the_extremes_of_all_envs(rows, axis, end):
    for seed, (first, second) in enumerate([(1, 40), (2, 1000)]):
        write_run("runs", "A-v0", seed=seed, score=first)
        write_run("runs", "B-v0", seed=seed, score=second, rows=rows)
    (panel,) = load_results("runs").plot(kind="iqm", references={"A-v0": (0, 10), "B-v0": (0, 100)}).axes
    x, values = panel.lines[0].get_data()
    assert (panel.get_xlabel(), x[-1]) == (axis, end) and values == pytest.approx((0.2 + 0.4) / 2 * x / end)


@pytest.mark.parametrize("kind", ["intervals", "heatmap", "effects", "aggregate"])
def test_figures_name_the_measure(kind, results):
    assert "until training return reaches 5" in words(results.rescore("steps_to", threshold=5).plot(kind=kind))


@pytest.mark.parametrize("kind", ["intervals", "heatmap", "effects", "aggregate", "distributions"])
def test_no_text_overprints_another_or_leaves_the_figure(kind):
    frame = pd.DataFrame(np.ndindex(2, 4, 2, 3, 2), columns=["env", "lr", "gamma", "seed", "step"])
    frame = frame.assign(alg="ppo", reward=frame.lr * frame.step + frame.seed, step=100_000 * (frame.step + 1))
    axes = {"x": "lr", "y": "gamma"} if kind == "heatmap" else {}
    figure = load_results(frame).rescore("steps_to", threshold=3).plot(kind=kind, **axes)
    figure.draw_without_rendering()
    texts = []
    for panel in figure.axes:
        low, high = sorted(panel.get_xlim())
        ticks = [text for text in panel.get_xticklabels() if low <= text.get_position()[0] <= high]
        texts += [panel.xaxis.label, *ticks, *panel.texts]
    boxes = [text.get_window_extent() for text in texts if text.get_text()]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in boxes)


def test_a_caption_can_be_replaced_or_left_out(results):
    assert "95% t interval" in words(results.plot()) and "95% t interval" not in words(results.plot(caption=""))
    assert "Our own words" in words(results.plot(kind="intervals", caption="Our own words"))


def test_options_reach_the_users_own_axes(results):
    axes = Figure().subplots()
    options = {
        "labels": {"lr=1": "_fast"},
        "order": ["lr=1"],
        "colors": {"lr=1": "red"},
        "metric": "loss/critic",
        "x": "wall_time",
    }
    assert results.plot(ax=axes, where={"env": "A-v0"}, by="lr", **options) is axes.figure
    assert axes.get_legend().get_texts()[0].get_text() == "_fast (n=3)" and axes.get_xlabel() == "Wall time (s)"
    assert "red" in [line.get_color() for line in axes.lines] and tuple(
        results.plot(size=(9, 4)).get_size_inches()
    ) == (9, 4)
    for options, message in (
        ({"metric": "loss/critc"}, "Did you mean 'loss/critic'"),
        ({"ax": axes}, "2 panels"),
        ({"path": "a.jpg"}, "must end in"),
    ):
        with pytest.raises(BadInput, match=message):
            results.plot(**options)


def test_runs_of_100_60_and_0_rows_all_show_and_one_run_gets_no_band():
    for seed, (rows, state) in enumerate([(100, "done"), (60, "done"), (0, "queued")]):
        write_run("runs", seed=seed, rows=rows, state=state, score=5)
    figure = load_results("runs").plot("uneven.png")
    (rest,) = (item for item in figure.axes[0].collections if isinstance(item, LineCollection))
    assert (figure.axes[0].lines[0].get_xdata()[-1], rest.get_segments()[0][-1][0]) == (
        6000,
        10_000,
    ) and "n=2, 1 queued" in words(figure)
    figure = load_results("runs").filter(seed=0).plot("single.png")
    assert "n=1" in words(figure) and not any(
        len(path) for item in figure.axes[0].collections for path in item.get_paths()
    )
    assert "n=0, 1 queued" in words(load_results("runs").filter(seed=2).plot("empty.png"))


def test_of_fifty_variants_the_leaders_are_named():
    for variant in range(50):
        write_run("runs", score=variant, settings={"x": variant})
    text = words(load_results("runs").plot())
    assert "x=49" in text and "x=10" not in text and "43 other variants" in text
