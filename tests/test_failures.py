"""The kind of a failure is data, whatever its text says."""

import pytest
from support import TINY, fit_here, status, two_cores
from toys import Faulty, Match

from benchsuite import Model, RunsFailed, Scheduler
from benchsuite.errors import NotFinite


def failures_of(caught):
    return [run.details.get("failure") for run in caught.value.results.records]


def test_words_in_an_error_do_not_make_it_a_divergence():
    def train(run):
        raise ValueError("NotFinite: the critic loss is not finite")

    model = Model(train, Match).compile(6, in_process=True, rate=1)
    with pytest.raises(RunsFailed, match="2 more were not started") as caught:
        model.fit(quiet=True)
    assert failures_of(caught) == ["error"] * 4 + [None] * 2
    with pytest.raises(RunsFailed, match="The search stopped"):
        model.search({"rate": [2]}, rungs=1, quiet=True)


def test_runs_that_diverge_hold_up_no_others_and_a_later_success_clears_the_failure(tmp_path):
    settings = {"env_kwargs": {"fault": "reward", "at": 1}, "num_runs": 6}
    with pytest.raises(RunsFailed, match="6 of 6 runs failed") as caught:
        fit_here("ppo", Faulty, "runs", **settings)
    assert failures_of(caught) == ["diverged"] * 6

    once = {"fault": "reward", "marker": str(tmp_path / "once")}
    with pytest.raises(RunsFailed):
        fit_here("ppo", Faulty, "runs", env_kwargs=once)
    assert "failure" not in status(fit_here("ppo", Faulty, "runs", env_kwargs=once).runs.path[0])


@pytest.mark.parametrize(("kind", "attempts", "failure"), [(NotFinite, 1, "diverged"), (MemoryError, 2, "error")])
def test_an_error_that_holds_a_secret_keeps_its_kind(kind, attempts, failure):
    def train(run):
        raise kind(f"with {run.settings.api_key}")

    (task,) = Model(train, Match).compile(in_process=True, retries=1, api_key="sk-Zx81hQ").tasks
    (outcome,) = Scheduler(in_process=True).fill([task]).run()
    assert outcome.ended_by(kind) and not outcome.ended_by(RuntimeError)
    assert "(hidden" in outcome.error and "sk-Zx81hQ" not in outcome.error
    assert (outcome.attempts, status(task.run.path)["failure"]) == (attempts, failure)


@two_cores
def test_a_divergence_on_a_rank_that_writes_nothing_is_recorded():
    model = Model("ppo", Faulty).compile(cores_per_run=2, env_kwargs={"fault": "reward", "rank": "1"}, **TINY)
    with pytest.raises(RunsFailed, match="On rank 1") as caught:
        model.fit(quiet=True)
    assert failures_of(caught) == ["diverged"]
