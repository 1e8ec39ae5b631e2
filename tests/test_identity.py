"""What makes a run the same run."""

import json
import os
import random
import re
import runpy
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import gymnasium
import pytest
from gymnasium.spaces import Box
from support import fit_here, python, script
from toys import Match

from benchsuite import BadInput, Model, RunsFailed, load_results
from benchsuite.experiment import origin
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


@pytest.mark.parametrize(
    "source",
    [
        "Env = lambda: dict(k#=0)",
        "import re; PATTERN = re.compile('#'); Env = lambda: PATTERN",
        "import random; RANDOM = random.Random(#); Env = lambda: RANDOM",
        "import numpy; RANDOM = numpy.random.RandomState(#); Env = lambda: RANDOM",
        "import numpy; RANDOM = numpy.random.default_rng([0, #]); Env = lambda: RANDOM",
        "import types; TABLE = types.MappingProxyType({0: #}); Env = lambda: TABLE",
        "class Closed:\n def __reduce__(self): raise TypeError\nONE = Closed(); ONE.x = #; Env = lambda: ONE",
        "class Shy:\n def __getstate__(self): return {}\nONE = Shy(); ONE.x = #; Env = lambda: ONE",
        "class Env:\n def __new__(cls): return #",
        "class Meta(type):\n def __call__(cls): return #\nclass Env(metaclass=Meta): pass",
        "class Base: pass\nclass Child(Base): x = #\nEnv = lambda: Base.__subclasses__()",
        "class Scale:\n def __call__(self): pass\nEnv = Scale(); Env.__wrapped__, Env.factor = print, #",
        "import argparse; args = argparse.Namespace(x=#); Env = lambda: vars(args)",
        "import dataclasses\n@dataclasses.dataclass\nclass Args:\n x: int = #\n def get(self): return self.x\n"
        "args = Args(); Env = lambda: args.get()",
    ],
)
def test_state_that_names_and_pickling_do_not_show_counts(source):
    first, again, edited = (digest_of(source.replace("#", value)) for value in "112")
    assert first == again != edited


def test_a_docstring_counts_where_the_code_reads_it():
    source = "def goal(): 'Go {}'\ndef Env(): return goal.__doc__"
    assert digest_of(source.format("left")) != digest_of(source.format("right"))


def test_a_python_generator_counts_by_its_seed_and_not_if_it_has_none():
    assert len({Fingerprint(random.Random()).value for _ in range(20)}) == 1
    seeds = [None, 0, 1, 2**64, 2**4000 + 1, 2**4000 + 2, 0.5, "a", "b"]
    assert len({Fingerprint(random.Random(seed)).value for seed in seeds}) == len(seeds)
    used = [random.Random(seed) for seed in (0, 1)]
    for generator in used:
        generator.getrandbits(32 * 624)  # which leaves it at the position of a new one
    assert Fingerprint(used[0]).value != Fingerprint(used[1]).value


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


def test_an_empty_dict_is_an_argument():
    def make(**options):
        return short_pole()

    assert hashes(env=make) == hashes(env=make, env_kwargs={}) != hashes(env=make, env_kwargs={"walls": {}})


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


def shown(folder="runs"):
    results = load_results(folder)
    return sorted(run.score for run in results.records), results.hidden


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """As a new process would."""

    def run(source, *arguments):
        main = script(tmp_path, source)
        with monkeypatch.context() as new:
            new.setattr(sys, "argv", [str(main), *arguments])
            new.setattr(origin, "PROCESS", uuid.uuid4().hex)
            runpy.run_path(str(main), run_name="__main__")
        return shown()

    return run


def test_a_value_that_differs_in_every_process_is_named(run_script):
    source = """
        import time
        from benchsuite import Model
        STARTED = time.time_ns()
        Model(lambda run: STARTED * 0, "CartPole-v1").compile(in_process=True).fit()
        """
    run_script(source)
    with pytest.warns(UserWarning, match="No source file has changed, but STARTED differs"):
        run_script(source)


def test_an_undone_edit_is_hidden_also_where_its_settings_are_not_fitted_again(run_script):
    source = """
        from benchsuite import Model
        Model(lambda run: {} + run.settings.x, "CartPole-v1").compile(in_process=True, param_grid=dict(x={})).fit()
        """
    run_script(source.format(10, [1, 2]))
    assert run_script(source.format(20, [1, 2])) == ([21, 22], 2)
    assert run_script(source.format(10, [1])) == ([11, 12], 2)


def test_a_patch_that_workers_would_miss_is_reported(run_script):
    source = """
        from gymnasium.envs.classic_control import CartPoleEnv
        from benchsuite import Model
        CartPoleEnv.patched = True
        del CartPoleEnv.patched
        Model(lambda run: 1, "CartPole-v1").compile(in_process=True).fit()
        """
    with pytest.warns(UserWarning, match="assigns to gymnasium.envs.classic_control.CartPoleEnv.patched"):
        run_script(source)


def test_workers_get_the_globals_and_plugins_of_a_script_but_no_other_experiment(tmp_path):
    (tmp_path / "rewards.py").write_text("KNOWN = {}\nclass Reward: pass")
    (tmp_path / "entry.py").write_text("import rewards\nrewards.KNOWN['a'] = 1")
    (tmp_path / "kind.py").write_text("import rewards\nclass Dense(rewards.Reward): pass")
    (tmp_path / "other.py").write_text("from benchsuite import Model\nprint(Model, file=open('imports', 'a'))")
    source = """
        import sys
        import other, entry, kind, rewards
        from benchsuite import Model
        tasks, log = [], open('log', 'w')
        BONUS = 10
        def plugged(run): return rewards.KNOWN["a"] + len(rewards.Reward.__subclasses__())
        def searching(run): return globals().get("BONUS", 0) + getattr(sys.modules[__name__], "BONUS", 0)
        model = Model([plugged, searching], "CartPole-v1").compile()
        tasks += model.tasks
        model.fit()
        """
    subprocess.run([sys.executable, script(tmp_path, source)], cwd=tmp_path, check=True)
    assert shown() == ([2, 20], 0)
    assert len((tmp_path / "imports").read_text().splitlines()) == 1


def test_siblings_from_one_script_are_all_shown_until_it_is_edited(run_script):
    source = """
        import sys
        from benchsuite import Model
        for value in map(int, sys.argv[1:]):
            Model(lambda run: value + BONUS, "CartPole-v1").compile(in_process=True).fit()
        """

    def run(bonus, *arguments):
        return run_script(source.replace("BONUS", str(bonus)), *arguments)

    assert run(0, "1", "2") == ([1, 2], 0)
    assert run(0, "3") == ([1, 2, 3], 0)
    assert run(10, "1", "2") == ([11, 12], 3)
    assert run(0, "1", "2") == ([1, 2, 3], 2)
    load_results("runs").export("all.zip")
    assert shown("all.zip") == ([1, 2, 3], 0)


def test_in_a_notebook_a_new_definition_replaces_the_old_and_another_value_is_a_sibling():
    namespace = {"__name__": "__main__"}
    for cell, expected in [
        ("value = 1\ndef train(run): return value", ([1], 0)),
        ("value = 2", ([1, 2], 0)),
        ("def train(run): return value + 10", ([12], 2)),
    ]:
        exec(cell, namespace)
        Model(namespace["train"], "CartPole-v1").compile(in_process=True).fit()
        assert shown() == expected
    codes = {run.details["code"] for run in load_results(*Path("runs").glob("*/*/default-*")).records}
    assert len(codes) == 3


@pytest.fixture
def started(tmp_path, monkeypatch, capsys):
    """Runs the script that wrote the folders in first_format with the first version, and counts the runs it starts."""
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the folders' hashes are of Python 3.11's bytecode")
    shutil.copytree(Path(__file__).parent / "first_format", tmp_path, dirs_exist_ok=True)
    main = (tmp_path / "study.txt").rename(tmp_path / "study.py")

    def run(seeds, *edit):
        main.write_text(main.read_text().replace(*edit or ("", "")))
        os.utime(main, (0, 2**32 if edit else 0))
        monkeypatch.setattr(sys, "argv", [str(main), str(seeds)])
        runpy.run_path(str(main), run_name="__main__")
        return sum(map(int, re.findall(r"Starting (\d+)", capsys.readouterr().out)))

    return run


def test_folders_without_a_code_digest_are_still_found_and_stay_as_they_are(started):
    files = {path: path.read_bytes() for path in Path("runs").rglob("*.json")}
    assert len({group.task for group in load_results("runs").groups}) == 4  # the two tokens look alike in their files
    assert (started(1), started(2)) == (0, 7)
    results = load_results("runs")
    assert (list(results.summary().n), results.hidden) == ([2] * 7, 0)
    assert started(2, "return 1", "return 2") == 2  # which only globals() reaches
    assert started(2, "return 2", "return 1") == 0
    assert started(2, "a.png", "b.png") == 2  # an unused argument counts only for globals()
    assert files == {path: path.read_bytes() for path in files}


def test_such_folders_are_not_trusted_with_an_edit_that_their_hash_cannot_show(started):
    assert started(1, "Random(3)", "Random(4)") == 2  # with the function that calls globals()


def fit_as_first_version(alg, env, **options):
    """Leaves a folder whose hashes and config are the first version's, which knew of no fixes."""
    model = Model(alg, env).compile(**options)
    task, variant = model.tasks[0], model.tasks[0].variant
    model.fit(quiet=True)
    variant.take_fixes(())
    config = task.run.config() | {"hash": variant.literal_hash}
    config["env_code"] = Fingerprint(variant.code.env.maker, literal=True).value
    kept = {name: value for name, value in config.items() if name not in ("code", "fixes", "literal")}
    task.run.config_file.write_text(json.dumps(kept))
    folder = task.run.path.parent
    folder.rename(folder.with_name(f"old-{variant.literal_hash}"))
    folder.with_name(".fits.jsonl").unlink()


def short_pole():
    return gymnasium.make("CartPole-v1", max_episode_steps=9)


def scaled_pole():
    return gymnasium.wrappers.NormalizeReward(short_pole())


@pytest.mark.parametrize(
    ("env", "dueling", "tasks", "codes"),
    [(short_pole, False, 1, 1), (short_pole, True, 1, 2), (scaled_pole, False, 2, 2)],
)
def test_runs_from_before_a_fix_are_not_a_settings_effect_and_others_are(env, dueling, tasks, codes):
    options = {"in_process": True, "total_steps": 8, "steps_per_epoch": 8, "eval_episodes": 1, "dueling": dueling}
    fit_as_first_version("dqn", env, gamma=0.8, **options)
    Model("dqn", env).compile(gamma=0.9, **options).fit(quiet=True)
    results = load_results("runs")
    assert len({group.task for group in results.groups}) == tasks
    assert len({run.details["code"] for run in results.records}) == codes


def test_a_folder_without_a_code_digest_is_other_code_than_its_edited_function():
    fit_as_first_version(lambda run: run.settings.x + 1, "CartPole-v1", in_process=True, x=1)
    Model(lambda run: run.settings.x + 2, "CartPole-v1").compile(in_process=True, x=2).fit(quiet=True)
    assert "Different code made the runs" in repr(load_results("runs"))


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
