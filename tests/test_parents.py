"""`init_from` with a variant's folder pairs each seed with its own parent."""

import shutil
from pathlib import Path

import pytest
from support import fit_here, record, status
from toys import Crash, Match

from benchsuite import BadInput, RunsFailed, load_results

QUICK = {"passes": 1, "mini_batches": 2}
SHORT = {"total_steps": 64, "actor": QUICK, "critic": QUICK, "traced": False, "tensorboard": False}


def train(folder, seeds, **options):
    return [Path(path) for path in fit_here("ppo", Match, folder, num_runs=seeds, **SHORT | options).runs.path]


def test_each_seed_starts_from_its_own_parent_and_seeds_can_be_added():
    parents = train("parents", 2)
    children = train("runs", 2, init_from=parents[0].parent)
    assert len(load_results("runs").summary()) == 1
    for seed, child in enumerate(children):
        assert record(child) == record(train("single", 1, seed=seed, init_from=parents[seed])[0])
    assert record(children[1]) != record(train("single", 1, seed=1, init_from=parents[0])[0])

    with pytest.raises(BadInput, match="has no seed_2"):
        train("runs", 3, init_from=parents[0].parent)
    with pytest.raises(RunsFailed):
        train("parents", 3, callbacks=Crash(1))
    with pytest.raises(BadInput, match="seed_2 as a parent, but that run is failed"):
        train("runs", 3, init_from=parents[0].parent)
    train("parents", 3)
    moved = shutil.move(parents[0].parent, "moved")
    more = train("runs", 3, init_from=moved)
    assert more[:2] == children and [status(run)["attempts"] for run in more] == [1, 1, 1]
    assert len(load_results("runs").summary()) == 1


def test_other_weights_under_a_parents_name_give_a_new_folder():
    parents = train("parents", 2)
    folder = parents[0].parent
    before = train("runs", 2, init_from=folder)
    shutil.copytree(folder, "copy")
    shutil.copy(parents[0] / "policy.safetensors", parents[1])
    assert train("runs", 1, init_from=folder)[0].parent.name == f"{before[0].parent.name}.2"
    assert train("runs", 2, init_from="copy") == before
    with pytest.raises(BadInput, match="hold the same variant"):
        train("runs", 2, param_grid={"init_from": [folder, "copy"]})
