"""Run folders that the release wrote."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from release.cases import CASES, actions, model
from support import run_on_ranks, two_cores

from benchsuite import load_results

FOLDER = Path(__file__).parent / "release"
ALONE = [case for case in CASES if "ranks" not in case]


def progress(run):
    table = pd.read_csv(run / "progress.csv")
    return table.drop(columns=[name for name in table if "time" in name])


def check_ends_as_in_the_release(task):
    expected = progress(FOLDER / "finished" / task.id)
    pd.testing.assert_frame_equal(progress(task.run.path), expected, rtol=2e-3, atol=2e-5, check_like=True)


@pytest.mark.parametrize("case", ALONE)
def test_a_finished_run_is_skipped_and_its_policy_acts_the_same(case):
    shutil.copytree(FOLDER / "finished", "runs")
    compiled = model(case, "runs")
    run = compiled.tasks[0].run
    compiled.fit(quiet=True)
    assert run.progress_file.read_bytes() == (FOLDER / "finished" / compiled.tasks[0].id / "progress.csv").read_bytes()
    assert actions(run.path) == pytest.approx(json.loads((FOLDER / "actions.json").read_text())[case], abs=1e-6)


def test_all_of_them_load():
    results = load_results(FOLDER / "finished")
    assert results.runs.status.tolist() == ["done"] * len(CASES) and len(results.curves) == 4 * len(CASES)


@pytest.mark.parametrize("case", ALONE)
def test_a_stopped_run_resumes_and_a_new_one_learns_as_in_the_release(case):
    shutil.copytree(FOLDER / "stopped", "runs")
    for folder, attempts in (("runs", 2), ("new", 1)):
        compiled = model(case, folder)
        compiled.fit(quiet=True)
        assert compiled.tasks[0].run.status()["attempts"] == attempts
        check_ends_as_in_the_release(compiled.tasks[0])
    resumed, stopped = (
        pd.read_csv(Path(top, compiled.tasks[0].id, "progress.csv")) for top in ("runs", FOLDER / "stopped")
    )
    assert resumed.wall_time[1] == stopped.wall_time[1]  # so it did not start again


@two_cores
def test_so_do_runs_on_two_ranks():
    shutil.copytree(FOLDER / "stopped", "runs")
    tasks = [model(case, folder).tasks[0] for case in CASES if case not in ALONE for folder in ("runs", "new")]
    run_on_ranks(tasks)
    for task in tasks:
        check_ends_as_in_the_release(task)
