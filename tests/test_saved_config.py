"""`benchsuite run` makes a run again from its config.json."""

import json
import sys
from http import HTTPStatus
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, fit_here, record, script
from toys import Match

from benchsuite import Callback, Model, load_results
from benchsuite.cli import main

SHORT = {"total_steps": 64, "actor": {"passes": 1, "lr": 0.01}, "critic": {"passes": 1}}
RELEASED = next(ROOT.glob("tests/first_format/runs/CartPole-v1/ppo/*/seed_0"))


@pytest.fixture
def run_again(monkeypatch, capsys):
    """In this process. Returns what was said on stderr."""
    compile_apart = Model.compile
    monkeypatch.setattr(Model, "compile", lambda self, **options: compile_apart(self, **options | {"in_process": True}))
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ending:
            main(["run", *map(str, arguments), "--log-dir", "again"])
        said = capsys.readouterr().err
        assert ending.value.code == code, said
        return said

    return run


def train(env, **options):
    return Path(fit_here("ppo", env, "runs", seed=3, **SHORT | options).runs.path[0])


def made_again():
    return {run.details["hash"]: run for run in load_results("again").records}


def hash_of(run):
    return json.loads((run / "config.json").read_text())["hash"]


def test_a_config_gives_the_same_run_and_can_be_changed(run_again):
    first = train("Pendulum-v1", env_kwargs={"g": 5.0}, wrappers=[{"FrameStackObservation": {"stack_size": 2}}])
    assert run_again(first / "config.json") == ""
    again = made_again()[hash_of(first)]
    assert again.seed == 3 and record(again.path) == record(first)
    assert run_again(first, "--set", "gamma=0.5") == ""
    (changed,) = (run for name, run in made_again().items() if name != hash_of(first))
    assert changed.settings == again.settings | {"gamma": 0.5}


def test_a_config_of_the_first_format_gives_its_hash(run_again):
    assert run_again(RELEASED / "config.json") == ""
    assert list(made_again()) == [hash_of(RELEASED)]


def with_key(api_key):
    return Match()


def test_what_a_config_lacks_is_named_and_can_be_given(run_again):
    first = train(with_key, env_kwargs={"api_key": "sk-Zx81hQ"})
    assert "--env module:Name" in run_again(first, code=2)
    env = ["--env", "test_saved_config:with_key"]
    assert "env_kwargs.api_key holds a secret" in run_again(first, *env, code=2)
    assert not Path("again").exists()
    assert run_again(first, *env, "--set", "env_kwargs.api_key=sk-Zx81hQ") == ""
    assert list(made_again()) == [hash_of(first)]


def with_goal(goal, more=None):
    """It pays only if it gets the very types."""
    is_same = goal == ((1, 2), [3]) and type(more["rate"]) is np.float64 and isinstance(more["place"], Path)
    return Match(bonus=float(is_same))


def test_the_env_gets_its_arguments_in_the_types_that_they_had(run_again):
    first = train(with_goal, env_kwargs={"goal": ((1, 2), [3]), "more": {"rate": np.float64(0.5), "place": Path("a")}})
    env = ["--env", "test_saved_config:with_goal"]
    assert run_again(first, *env) == ""
    assert record(made_again()[hash_of(first)].path) == record(first)
    assert "env_kwargs.goal.0 was a HTTPStatus" in run_again(
        train(with_goal, env_kwargs={"goal": [HTTPStatus.OK]}), *env, code=2
    )


def paid_by_file():
    return Match(bonus=float(Path("bonus.txt").read_text()))


def test_an_input_that_has_changed_is_named(run_again):
    Path("bonus.txt").write_text("1")
    first = train(paid_by_file)
    Path("bonus.txt").write_text("2")
    assert "bonus.txt" in run_again(first / "config.json", "--env", "test_saved_config:paid_by_file", "--dry-run")


class Stopper(Callback):
    def on_epoch_end(self, run, row):
        run.stop()


@pytest.mark.parametrize(("env", "given"), [("CartPole-v1", []), (Match, ["--env", "toys:Match"])])
def test_a_run_is_not_made_again_without_its_callback(run_again, env, given):
    assert "had callbacks" in run_again(train(env, callbacks=Stopper()), *given, code=2)


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"env": "trap:Env-v0"}, {}, "not a Gymnasium id"),
        ({"env": "Other-v0"}, {}, "pass that with --env"),
        ({"imports": ["trap"], "alg": "trap:train"}, {}, "no built-in algorithm"),
        ({}, {"wrappers": ["trap:Wrapper"]}, "no code of your wrappers"),
        ({}, {"wrappers": {"trap:Wrapper": {}}}, "no code of your wrappers"),
        ({}, {"wrappers": [{"trap:Wrapper": {"size": 1}}]}, "no code of your wrappers"),
        ({}, {"encoder": {"module": "Tiny#0123abcd"}}, "encoder.module was an object"),
        ({}, {"env_kwargs": {"walls": {"3": 1}}}, "a key that is not text"),
        ({}, {"depends_on": "trap.py"}, "no setting 'depends_on'"),
        ({"types": [[["env_kwargs", "gone"], "tuple"]]}, {}, "types do not fit"),
        ({"types": [[[], "tuple"]]}, {}, "types do not fit"),
        ({"types": ["tuple"]}, {}, "types: Input should be"),
        ({"seed": "3"}, {}, "seed: Input should be"),
        ({"format": 2}, {}, "from a newer benchsuite"),
    ],
)
def test_a_config_that_cannot_serve_is_refused_and_imports_nothing(run_again, tmp_path, changes, settings, message):
    script(tmp_path, "open('imported', 'w').close()", "trap.py")
    config = json.loads((RELEASED / "config.json").read_text()) | changes
    config["settings"] |= settings
    Path("config.json").write_text(json.dumps(config))
    assert message in run_again("config.json", code=2)
    assert not Path("imported").exists() and not Path("again").exists()
