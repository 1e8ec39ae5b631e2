"""Search with successive halving."""

import pytest
from support import TINY, fit_here, record
from toys import Crash, Match

from benchsuite import BadInput, Model, Range, RunsFailed, load_results

SETTINGS = TINY | {
    "total_steps": 9 * 64,
    "in_process": True,
    "actor": {"passes": 3, "mini_batches": 2},
    "critic": {"passes": 1, "mini_batches": 2},
}
SPACE = {"actor.lr": [0, 1e-6, 1e-2], "gamma": [0.1, 0.2, 0.3]}


def search(folder, **options):
    return (
        Model("ppo", Match, folder).compile(2, **SETTINGS | options).search(SPACE, 9, "random", confirm=2, quiet=True)
    )


def test_poor_trials_stop_early_and_a_broken_search_resumes_to_the_same_end():
    found = search("whole")
    assert found.best["actor.lr"] == 1e-2 and list(found.trials.rung) == [3, 2, 2] + [1] * 6
    assert len(found.trials.drop_duplicates(list(SPACE))) == 9 and found.steps == 2 * 64 * (9 + 2 * 3 + 6 * 1)
    assert found.results.runs.status.value_counts().to_dict() == {"stopped": 16, "done": 2}
    assert list(found.confirmed.runs.seed) == [1_000_000, 1_000_001]
    # Pausing changes nothing: the winner is the run that a grid would have made.
    ordinary = fit_here(
        "ppo", Match, "grid", **{name: value for name, value in SETTINGS.items() if name != "in_process"} | found.best
    ).runs
    assert record(ordinary.path[0]) == record(found.results.filter(status="done").runs.path[0])
    load_results("whole").report("report.html")

    with pytest.raises(RunsFailed, match="power cut"):
        search("broken", callbacks=Crash(3))
    assert search("broken").trials.equals(found.trials)
    attempts = [run.details["attempts"] for run in found.results.records]
    assert [run.details["attempts"] for run in search("whole").results.records] == attempts


def test_tpe_homes_in_on_ranges_and_choices():
    def bowl(run):
        import math

        return (
            -abs(math.log10(run.settings.rate) + 3) - abs(run.settings.depth - 5) / 5 - (run.settings.shape != [2, 2])
        )

    model = Model(bowl, Match).compile(in_process=True, tensorboard=False)
    found = model.search(
        {"rate": Range(1e-6, 1.0, log=True), "depth": Range(1, 9), "shape": [[1], [2, 2]]},
        48,
        rungs=1,
        confirm=0,
        quiet=True,
    )
    assert found.trials.value[0] > -0.4 and type(found.best["depth"]) is int
    assert found.trials.value.median() > -1.6  # random points have a median of about -2.4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_trial_that_diverges_loses():
    found = (
        Model("ppo", Match)
        .compile(**SETTINGS | {"critic.optimizer": "sgd"})
        .search({"critic.lr": [1e-3, 1e12]}, confirm=0)
    )
    assert found.best == {"critic.lr": 1e-3} and list(found.trials.value)[1] == float("-inf")


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"gamma": Range(0.5, 2.0)}, "gamma is 2.0"),
        ({"gama": [1]}, "Did you mean"),
        ({"gamma": (0, 1)}, "a Range or a list"),
    ],
)
def test_a_bad_space_is_refused_before_any_training(space, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        Model("ppo", Match).compile(**SETTINGS).search(space)
    assert not list(tmp_path.iterdir())
