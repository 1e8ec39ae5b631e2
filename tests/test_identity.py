"""What makes a run the same run."""

import sys

import pytest
from gymnasium.spaces import Box
from support import fit_here, python, script
from toys import Match

from benchsuite import BadInput, Model, RunsFailed, load_results
from benchsuite.experiment.fingerprint import Fingerprint

SOURCE = '''
import functools, dataclasses, numpy as np
SCALE, UNUSED = 2.0, 1
TABLE = {"weights": np.array([1, 2]), "tags": {"a", "b"}}

@dataclasses.dataclass
class Options:
    size: int = 3
OPTIONS = Options(4)

@functools.cache
def helper(x, shift=5):
    return [x * SCALE + shift for _ in range(6)]

def make(offset):
    return lambda: offset

class Base:
    limit = 7
    @property
    def reward(self):
        return 8

class Env(Base):
    """Doc."""
    extra = staticmethod(make(9))
    def step(self):
        "Doc too."
        return helper(TABLE["weights"]), OPTIONS  # a comment
'''


def digest_of(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return Fingerprint(namespace["Env"]).value


def hashes(folder="runs", alg="ppo", env="CartPole-v1", name=None, **options):
    return [task.variant.hash for task in Model(alg, env, folder, name=name).compile(in_process=True, **options).tasks]


@pytest.mark.parametrize(
    "edit",
    ["2.0>2.5", "[1, 2]>[1, 3]", '"b">"c"', "(4)>(5)", "=5>=6", "(6)>(7)", "= 7>= 8", "n 8>n 9", "(9)>(10)", "x *>x +"],
)
def test_whatever_the_code_reaches_counts(edit):
    assert digest_of(SOURCE.replace(*edit.split(">"))) != digest_of(SOURCE)


@pytest.mark.parametrize("edit", ["2.0, 1>2.0, 2", "Doc>Words", "a comment>another", "class Base>\n\n\nclass Base"])
def test_comments_lines_and_unreached_values_do_not(edit):
    assert digest_of(SOURCE.replace(*edit.split(">"))) == digest_of(SOURCE)


def test_sampling_a_space_does_not_change_it():
    before = Fingerprint(Match).value
    Match("MultiBinary").action_space.sample()
    assert Fingerprint(Match).value == before


def test_printing_a_space_does_not_change_it_but_its_bounds_do():
    space = Box(0, 1)
    before = Fingerprint(space).value
    str(space)
    assert Fingerprint(space).value == before != Fingerprint(Box(0, 2)).value


def test_only_settings_that_change_results_count():
    same = hashes(defaults=False)
    assert same == hashes(
        "elsewhere",
        name="n",
        defaults=False,
        tensorboard=False,
        checkpoint_every=1,
        gamma=0.99,
        total_steps=1e6,
        retries=3,
    )
    assert same != hashes(defaults=False, gamma=0.98)
    assert same != hashes(defaults=False, env_kwargs={"sutton_barto_reward": True})
    assert len(hashes(param_grid={"gamma": [0.9, 0.9, 0.90]})) == 1


def test_files_in_depends_on_count(tmp_path):
    (tmp_path / "maze.txt").write_text("a")
    before = hashes(depends_on=["maze.txt"])
    (tmp_path / "maze.txt").write_text("b")
    assert hashes(depends_on=["maze.txt"]) != before


def test_a_larger_grid_finds_earlier_runs_by_hash_and_says_that_it_skips_them(tmp_path, capsys):
    def train(run):
        (tmp_path / "calls").open("a").write("x")
        return run.settings.x * 10 + run.seed

    Model(train, Match).compile(2, in_process=True, x=1, y=0).fit()
    results = Model(train, Match).compile(3, in_process=True, param_grid={"y": [0], "x": [1, 2]}).fit()
    assert "Skipping 2 finished runs" in capsys.readouterr().out
    assert sorted(results.runs.score) == [10, 11, 12, 20, 21, 22]
    assert (tmp_path / "calls").read_text() == "x" * 6


def test_edited_code_is_rerun_and_the_older_results_are_hidden(tmp_path):
    main = script(
        tmp_path,
        """
        from benchsuite import Model
        def train(run):
            import helper
            return helper.value()
        print("score", Model(train, "CartPole-v1").compile(in_process=True).fit().runs.score[0])
        """,
    )
    for value in (1, 22):
        script(tmp_path, f"VALUE = {value}\ndef value(): return VALUE", "helper.py")
        assert f"score {value}.0" in python(main).stdout
    results = load_results("runs")
    assert (list(results.runs.score), results.hidden) == ([22], 1)
    assert "older code" in repr(results)


def test_a_worker_refuses_code_that_is_not_what_was_compiled(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    module = script(tmp_path, "GRAVITY = 1\ndef train(run): return GRAVITY", "edited.py")
    import edited

    model = Model(edited.train, "CartPole-v1").compile()
    module.write_text(module.read_text().replace("1", "22"))
    with pytest.raises(RunsFailed, match="GRAVITY differs"):
        model.fit()
    with pytest.raises(BadInput, match="GRAVITY differs"):
        model.compile()
    del sys.modules["edited"]


def test_provenance_is_recorded_without_secrets(tmp_path, monkeypatch):
    import json
    import subprocess

    monkeypatch.setenv("MY_TOKEN", "hunter2")
    (tmp_path / "tracked").write_text("1")
    for command in (
        "init -q",
        "remote add origin https://me:hunter2@example.invalid/r",
        "add tracked",
        "-c user.name=t -c user.email=t@t commit -qm m",
    ):
        subprocess.run(["git", *command.split()], check=True)
    (tmp_path / "tracked").write_text("2")
    monkeypatch.setattr(sys, "argv", [""])
    run = fit_here(
        lambda run: len(run.settings.api_key),
        Match,
        "runs",
        param_grid={"api_key": ["hunter2"], "url": ["db://me:hunter2@host"]},
    ).runs
    assert run.score[0] == 7
    for path in (tmp_path / "runs").rglob("*"):
        assert "hunter2" not in str(path) and (path.is_dir() or b"hunter2" not in path.read_bytes())
    config = json.loads((tmp_path / run.path[0] / "config.json").read_text())
    assert config["git"] == {"commit": subprocess.getoutput("git rev-parse HEAD"), "dirty": True}
    assert {"torch", "numpy", "gymnasium", "python"} <= config["versions"].keys() and config["cpu"]
