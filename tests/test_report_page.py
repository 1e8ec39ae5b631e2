"""The report in Chromium and in Firefox, used with a real pointer and keys."""

import csv
import io
import runpy
import shutil
import subprocess
import sys
from contextlib import nullcontext, suppress
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
from browsers import PROGRAMS, is_installed, launch, wait_for
from matplotlib.collections import PolyCollection
from PIL import Image
from support import ROOT, write_run

from benchsuite import Results
from benchsuite.analysis.latex import latex_text
from benchsuite.analysis.report import lines, ranking
from benchsuite.analysis.run import Run

HOSTILE = "=_$\\bad{a|$}</script><!--<img src=x onerror=\"document.title='run'\">&λ"
BEST = "actor.hidden_size=256, actor.lr=0.003, clip_ratio=0.3, gamma=0.99"
SERIES = """const figure = [...allFigures].find(figure => figure.node === all(args[0])[0]);
    return figure.chart.getOption().series.filter(series => series.name === args[1]).map(series => series.data)"""
PIXEL = """const figure = [...allFigures].find(figure => figure.node === all("#curves figure")[0]);
    const { left, top } = figure.plot.getBoundingClientRect();
    return [left + figure.scale.x(args[0]), top + figure.scale.y(args[1])]"""


# A group stays on one worker, so each browser starts once.
@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in PROGRAMS])
def opened_browser(request):
    if not is_installed(request.param):
        pytest.skip(f"needs {PROGRAMS[request.param]}")
    with launch(request.param) as browser:
        yield browser


@pytest.fixture
def browser(opened_browser):
    """In every test, the page must log no error and request nothing."""
    yield opened_browser
    assert opened_browser.complaints() == []


def make_run(alg, seed, score, returns, settings=None, status="done", env="Env-v0", **details):
    steps = 100.0 * np.arange(1, len(returns) + 1)
    curve = {"steps": steps, "wall_time": steps / (50 + seed), "train/return": returns, "loss/critic": 100 / steps}
    folder = f"/sweep/{alg}/seed_{seed}"
    details["steps"] = steps[-1]
    return Run(env, alg, str(settings), seed, status, score, "evaluation", folder, None, settings or {}, details, curve)


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """48 variants, of which the last in the grid is the best."""
    keys = ("actor.hidden_size", "actor.lr", "clip_ratio", "gamma")
    points = product((64, 256), (1e-4, 3e-4, 1e-3, 3e-3), (0.1, 0.2, 0.3), (0.9, 0.99))
    runs = []
    for (place, point), seed in product(enumerate(points), range(3)):
        returns = np.linspace(0, 10 * place + seed, 40) + np.sin(np.arange(40) + seed)
        runs.append(make_run("ppo", seed, 10.0 * place + seed, returns, dict(zip(keys, point)) | {"epochs": 7}))
    results = Results(runs)
    return results, results.report(tmp_path_factory.mktemp("grid") / "report.html")


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """A collapse that thinning must keep, close values, and runs that don't count."""
    collapsing = np.full(20_000, 11_237.5)
    collapsing[7_005:7_010] = 0
    runs = [make_run("steady", seed, 11_237.5, collapsing) for seed in range(3)]
    runs += [make_run("close", seed, 11_237.25, np.full(20_000, 11_237.25)) for seed in range(3)]
    for seed in range(2):
        error = f"Traceback\nNotFinite: <b>loss</b> at step {800 + seed}."
        runs.append(make_run("broken", seed, np.nan, np.full(15_000, 5000.0), status="failed", error=error))
    runs.append(make_run("close", 7, 1.0, np.ones(5), status="short"))
    runs.append(make_run("close", 8, np.nan, np.ones(9), status="stopped"))
    return Results(runs).report(tmp_path_factory.mktemp("troubled") / "report.html")


def rows(browser, table):
    return [[cell.strip() for cell in row.split("\t")] for row in browser.texts(f"#{table}-table tbody tr")]


def points(data):
    return np.array([point for point in data if point[0] is not None], float)


def readout(browser):
    return [" ".join(row.split()) for row in browser.texts("#readout tr")]


def is_on_screen(browser, selector, width, height=900):
    boxes = browser.boxes(selector)
    return bool(boxes) and all(
        0 <= box["left"] < box["right"] <= width and 0 <= box["top"] < box["bottom"] <= height for box in boxes
    )


def test_many_variants_have_the_best_first_numbers_in_view_and_no_colour_twice(browser, grid):
    browser.open(grid[1])
    assert browser.text(".verdict .name") == BEST
    assert rows(browser, "scores")[0][:2] == ["256\xa0· 0.003\xa0· 0.3\xa0· 0.99", "471.0"]
    assert browser.run("return all('.scroll').every(box => box.scrollWidth <= box.clientWidth)")
    colors = browser.run("return all('#variant-list .swatch').map(node => node.style.background)")
    assert len(set(colors[:11])) == 11 and set(colors[10:]) == {colors[10]}
    assert "38 other variants" in browser.text(".legend")
    assert sum(len(points(data)) for data in browser.run(SERIES, "#curves figure", "mean")) == 48 * 40

    browser.reach("#curves .plot")
    for place in ((100, 0), (4000, 200)):
        browser.point(browser.run(PIXEL, *place))
        assert is_on_screen(browser, "#readout", 1280)
    assert len(readout(browser)) == 11  # the grey line under the pointer is named too

    assert browser.text("#curves figcaption").startswith("Env-v0: Training return")
    assert "Final evaluation return" in browser.text("#scores > .caption")
    browser.reach("#scores figure")
    (seeds,) = browser.run(SERIES, "#scores figure", "seeds")
    assert [dot["value"] for dot in seeds[:4]] == [[470, 0], [471, 0], [472, 0], [460, 1]]
    titles = browser.texts("#settings figcaption > :first-child")
    assert titles[:3] == ["Env-v0: what matters", "Env-v0: actor.hidden_size", "Env-v0: actor.lr"]


def test_one_filter_and_choice_rule_the_page_are_kept_in_the_address_and_change_no_verdict(browser, grid):
    results, page = grid
    browser.open(page)
    browser.click("#choice button", "None")
    assert browser.texts("figure, .table") == []
    browser.type("[name=search]", "lr=0.003")
    browser.click("#choice button", "All")
    browser.click("#facets button", "64")
    browser.click("#variant-list input")
    address = browser.run("return location.hash.slice(1)")

    browser.open(page, address)
    assert browser.text("#chosen-count") == "5 of 48 variants" and "hidden_size=64" in browser.text("#selection")
    assert rows(browser, "scores")[0][:2] == ["clip_ratio=0.3, gamma=0.9", "221.0"]
    assert len(browser.run(SERIES, "#curves figure", "mean")) == 5 and "of 15 rows" in browser.text("#runs .table")
    assert "Of the 5 in view" in browser.text(".among")

    saved = browser.download("#comparisons button", "CSV", ".csv")
    shown = list(csv.DictReader(io.StringIO(saved.decode())))
    expected = results.compare(shown[0]["Against"]).set_index("a").loc[[row["Variant"] for row in shown]]
    assert len(shown) == 4 and [row["Verdict"] for row in shown] == list(expected.verdict)
    for title, name in {"Difference": "difference", "Low": "low", "High": "high", "p": "p_value"}.items():
        assert [float(row[title]) for row in shown] == pytest.approx(list(expected[name]))


def test_curves_are_those_of_the_figures_for_any_metric_axis_and_smoothing_and_save_as_set_up(browser, grid):
    results, page = grid
    browser.open(page, f"only={BEST}&smooth=2&x=time&bands=on")
    assert "Moving average of 5 rows" in browser.text("#curves > .caption")
    expected = results.plot(x="wall_time", smooth=5, band="interval", order=[BEST]).axes[0]
    mean, band = (points(browser.run(SERIES, "#curves figure", name)[0]) for name in ("mean", "band"))
    line = expected.lines[-1].get_xydata()
    assert mean[[0, -1]] == pytest.approx(line[[0, -1]], rel=1e-6)
    assert mean[:, 1] == pytest.approx(np.interp(mean[:, 0], *line.T), abs=1e-3)
    (shaded,) = expected.findobj(PolyCollection)
    edges = shaded.get_paths()[0].vertices[:, 1]
    assert (band[:, 1].min(), band[:, 1].max()) == pytest.approx((edges.min(), edges.max()), rel=1e-6)

    browser.click("[data-key=metric] button", "loss/critic")
    browser.click("[data-key=metric] button", "train/return")
    browser.click("[name=seeds]")
    seeds = points(browser.run(SERIES, "#curves figure", "seeds")[0])
    assert len(seeds) == 3 * 40 and seeds[0] == pytest.approx([2, 1])

    browser.reach("#curves .plot")
    browser.point(browser.run(PIXEL, 20, 0.5), "pointerDown", browser.run(PIXEL, 40, 0.5), "pointerUp")
    zoomed = points(browser.run(SERIES, "#curves figure", "mean")[0])[:, 0]
    assert 17 < zoomed[0] <= 20.2 and 39.8 <= zoomed[-1] < 43 and "zoom." in browser.run("return location.hash")

    svg = ElementTree.fromstring(browser.download("#curves .tools button", "SVG", ".svg"))
    words = [text.strip() for text in svg.itertext()]
    assert {"Wall time (s)", "loss/critic"} <= set(words)
    assert "256 · 0.003 · 0.3 · 0.99 (n=3)" in words and "30" in words and "70" not in words
    assert "Names give actor.hidden_size" in " ".join(words)
    png = Image.open(io.BytesIO(browser.download("#curves .tools button", "PNG", ".png")))
    assert png.width == 2160 and (np.array(png.convert("RGB")) == (0x00, 0x72, 0xB2)).all(-1).sum() > 3000


def test_the_readout_is_exact_thinning_keeps_a_collapse_and_runs_that_dont_count_are_named(browser, troubled):
    browser.open(troubled)
    assert [row[1] for row in rows(browser, "scores")] == ["11,237.5", "11,237.2", ""]
    steady = points(browser.run(SERIES, "#curves figure", "mean")[-1])
    assert len(steady) <= 5000 and steady[:, 1].min() == 0

    browser.reach("#curves .plot")
    browser.point(browser.run(PIXEL, 1_200_000, 11_000))
    values = [row.partition(" at ")[0] for row in readout(browser)]
    assert values == [
        "steady 11,237.5 [11,237.5, 11,237.5]",
        "close 11,237.2 [11,237.2, 11,237.2]",
        "broken not counted n=0, 2 failed",
    ]
    browser.point(browser.run(PIXEL, 1_200_000, 5000))
    assert "broken, seed 0 5,000 failed: not counted" in readout(browser)

    summaries = browser.texts("#problems summary")
    assert summaries[0] == "2 failed · NotFinite: <b>loss</b> at step …." and len(summaries) == 3
    for place in (2, 3):
        browser.click(f"#problems details:nth-child({place}) summary")
    assert browser.texts("#problems li") == [
        "Env-v0, close, seed 7, logged up to 500 steps",
        "Env-v0, close, seed 8, logged up to 900 steps",
    ]


def test_each_env_gets_the_digits_it_needs_and_a_search_for_a_number_finds_no_other(browser):
    means = {"Ant": (3100, 2800), "Fetch": (0.94, 0.86), "Humanoid": (5100, 4800)}
    runs = []
    for env, (place, gamma), seed in product(means, enumerate((0.9, 0.99)), (1, 10, 11)):
        score = means[env][place] + {1: -0.01, 10: 0, 11: 0.01}[seed]
        runs.append(make_run("ppo", seed, score, np.ones(2), {"gamma": gamma}, env=env))
    browser.open(Results(runs).report(), "find=seed=1 gamma=9e-1&set.absent=1")
    shown = rows(browser, "scores")
    assert shown[0][2:5] == ["3,100.00", "3,099.98", "3,100.02"]  # 4.303 * 0.01 / sqrt(3) to either side
    assert [row[2] for row in shown[2:4]] == ["0.9400", "0.8600"]
    assert "Fetch & 0.8600 & 0.8352 & 0.8848" in browser.download("#scores button", "LaTeX", ".tex").decode()
    assert "worse & gamma=0.9 &" in browser.download("#comparisons button", "LaTeX", ".tex").decode()
    assert [row[:3] for row in rows(browser, "runs")] == [["gamma=0.9", env, "1"] for env in means]
    assert "no filter on absent" in browser.text("#selection")


def test_what_a_score_or_a_curve_hides_is_said(browser):
    curves = [("a", [0, 1, 9], "done"), ("a", [0, 3, 3], "done"), ("b", [0, 9, np.inf], "failed")]
    runs = [make_run(alg, seed, 1, np.array(own, float), status=state) for seed, (alg, own, state) in enumerate(curves)]
    browser.open(Results(runs).rescore("steps_to", threshold=5).report())
    assert [row[6:] for row in rows(browser, "runs")] == [[], ["never reached it"], ["not counted"]]
    assert "1 of 2 never reached it" in browser.download("#scores .tools button", "SVG", ".svg").decode()
    assert "Some runs logged infinite values" in browser.text("#curves > .caption")

    band = points(browser.run(SERIES, "#curves figure", "band")[0])[:, 1]
    assert (band.min(), band.max()) == (0, 9)
    browser.reach("#curves .plot")
    browser.point(browser.run(PIXEL, 200, 2))
    assert "a 2 [-10.7062, 14.7062]" in readout(browser)  # t is 12.7062 for two seeds, whose standard error is 1


def test_runs_sort_filter_and_open(browser, grid):
    browser.open(grid[1])
    browser.click("#runs th button", "Score")
    assert rows(browser, "runs")[0][1:5] == ["0", "0", "done", "4,000"]
    browser.click("#runs th button", "Score")
    browser.type("[name=find]", "seed=1")
    assert [row[2] for row in rows(browser, "runs")[:2]] == ["471", "461"]
    browser.click("#runs .opener")
    details = browser.text("#runs .opened").split()
    assert details[0] == "/sweep/ppo/seed_1" and details[-4:] == ["epochs", "7", "gamma", "0.99"]
    assert len(browser.download("#runs button", "CSV", ".csv").splitlines()) == 1 + 48


def test_a_phone_gets_a_whole_readout_readable_numbers_and_a_fixed_column(browser, grid):
    browser.open(grid[1], width=390, height=750)
    assert browser.run("return document.documentElement.scrollWidth") <= 390
    browser.reach("#curves .plot")
    browser.point(browser.run(PIXEL, 3800, 400), "pointerDown", "pointerUp", kind="touch")
    assert len(readout(browser)) >= 10 and is_on_screen(browser, "#readout, #readout td:not(:empty)", 390, 750)
    sizes = browser.run(
        """const [figure] = allFigures;
        const scale = figure.plot.querySelector("canvas").getBoundingClientRect().width / figure.chart.getWidth();
        const ticks = figure.chart.getOption().yAxis[0].axisLabel.fontSize * scale;
        return [ticks, ...all("td").map(cell => parseFloat(getComputedStyle(cell).fontSize))]"""
    )
    assert min(sizes) >= 12

    before = browser.boxes("#scores-table tbody tr:first-child td")
    browser.run("byId('scores-table').scrollLeft = 80")
    after = browser.boxes("#scores-table tbody tr:first-child td")
    assert [old["left"] - new["left"] for old, new in zip(before, after)][:2] == pytest.approx([0, 80], abs=1)
    browser.click("#open-chooser")
    assert is_on_screen(browser, "[name=search]", 390, 750)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler-utils")
def test_printing_has_every_row_column_and_figure(browser, grid):
    browser.open(grid[1], "set.gamma=0.99&set.actor.hidden_size=64")
    Path("page.pdf").write_bytes(browser.pdf())
    text = subprocess.run(["pdftotext", "-layout", "page.pdf", "-"], capture_output=True, text=True, check=True).stdout
    assert sum(line.split()[-3:-1] == ["done", "4,000"] for line in text.splitlines()) == 36
    assert "Showing 12 of 48 variants" in text and "needed" in text  # the last column of the widest table
    assert all(title in text for title in ("Environment steps", "Share of variance", "2 other variants"))
    assert all("Status" in page for page in text.split("\f") if " done " in page and "4,000" in page)
    assert len(rows(browser, "runs")) == 12


def test_users_text_stays_text_in_the_page_and_in_what_it_saves(browser):
    runs = []
    for env, alg, value, seed in product((HOSTILE, "__proto__"), (HOSTILE, "constructor"), (HOSTILE, "b"), range(2)):
        runs.append(make_run(alg, seed, seed + len(alg + value), np.arange(3.0), {HOSTILE: value}, env=env))
        runs[-1].curve[HOSTILE] = np.arange(3.0)
    runs.append(make_run(HOSTILE, 2, np.nan, np.ones(2), {HOSTILE: "b"}, "failed", HOSTILE, error=HOSTILE))
    browser.open(Results(runs).filter(env=[HOSTILE, "__proto__"]).report())
    browser.click("[data-key=metric] button", HOSTILE)
    browser.click("#facets button", HOSTILE)
    browser.click("#runs .opener")
    for selector in ("#origin", "#selection", ".verdict", "#variant-list li", "#runs .opened", "#problems summary"):
        assert HOSTILE in browser.text(selector)
    assert browser.run("return [all('img').length, document.title]") == [0, "Results · benchsuite report"]

    label = f"{HOSTILE}, {HOSTILE}={HOSTILE}"
    saved = list(csv.reader(io.StringIO(browser.download("#scores button", "CSV", ".csv").decode())))
    assert saved[1][:2] == [f"'{label}", f"'{HOSTILE}"]
    assert f"\n{latex_text(label)} & " in browser.download("#scores button", "LaTeX", ".tex").decode()
    svg = ElementTree.fromstring(browser.download("#curves .tools button", "SVG", ".svg"))
    assert "</script><!--<img" in "".join(svg.itertext()) and not any("img" in node.tag for node in svg.iter())


def test_a_large_search_says_what_it_leaves_out_and_filters_by_range(browser, monkeypatch):
    monkeypatch.setattr(ranking, "MOST_PAIRS", 10)
    monkeypatch.setattr(lines, "POINTS", 100)
    runs = [make_run("ppo", 0, float(rate), np.arange(50.0), {"lr": 2.0**-rate}) for rate in range(20)]
    browser.open(Results(runs).report(), "min.lr=0.1")
    assert [row[0] for row in rows(browser, "scores")] == ["lr=0.125", "lr=0.25", "lr=0.5", "lr=1"]
    assert "not in this page" in rows(browser, "comparisons")[0][-1] and "thinned" in browser.text("#curves > .caption")
    assert browser.texts("#settings figcaption > :first-child") == ["Env-v0: what matters", "Env-v0: lr"]


def test_a_watched_page_follows_the_sweep_and_keeps_the_readers_place_with_no_port(browser):
    for rate, seed in np.ndindex(2, 2):
        write_run("runs", seed=seed, score=rate + seed, settings={"lr": rate})
    command = [sys.executable, "-m", "benchsuite", "report", "runs", "--watch", "--every", "1"]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as watcher:
        try:
            wait_for(Path("report.html").exists)
            browser.open("report.html", "hide=lr=0&metric=loss/critic&paused=yes", height=500)
            browser.run("all('#runs .opener')[0].click(); byId('runs').scrollIntoView()")
            place = browser.boxes("#runs")[0]["top"]
            write_run("runs", seed=2, state="queued", settings={"lr": 1})
            wait_for(lambda: "1 queued" in Path("report.html").read_text())
            assert watcher.net_connections("all") == []
        finally:
            watcher.terminate()
    assert watcher.wait() == 0 and browser.text("#tally") == "4 runs: 4 done"

    with browser.loading():
        browser.run("all('[name=paused]')[0].click()")
    assert "1 queued" in browser.text("#tally") and "% done" in browser.text("#progress")
    assert browser.boxes("#runs")[0]["top"] == pytest.approx(place, abs=2) and len(browser.texts(".opened")) == 1
    assert browser.text("#chosen-count") == "1 of 2 variants" and "loss/critic" in browser.text("#curves figcaption")
    assert browser.texts("#live") == []  # the watcher has ended


def test_the_scripts_that_measure_and_picture_the_report_run(browser, monkeypatch, capsys):
    if browser.name != "chromium":
        pytest.skip("one browser shows it")
    monkeypatch.setattr("browsers.launch", lambda name: nullcontext(browser))
    monkeypatch.syspath_prepend(ROOT / "plots")
    write_run("runs")
    scripts = {"benchmarks": "--runs 4 --seeds 2 --tries 1 --browsers chromium", "plots": "runs -o ."}
    for script, options in scripts.items():
        monkeypatch.setattr(sys, "argv", ["report.py", *options.split()])
        with suppress(SystemExit):  # whether it met its targets is not for a test to say
            runpy.run_path(str(ROOT / script / "report.py"), run_name="__main__")
    assert "chromium: loading" in capsys.readouterr().out and Image.open("report.png").height == 1240
