"""A finished run is skipped only while all that it read is the same."""

import importlib
import os
import shutil
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import TINY, status
from toys import Crash

from benchsuite import Model, RunsFailed, Scheduler, load_results


class Project:
    """A user's folder. Each fit imports its modules afresh, as a new process would."""

    def __init__(self, folder, monkeypatch):
        self.monkeypatch, self.start = monkeypatch, folder
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        monkeypatch.delitem(sys.modules, "study", raising=False)  # the benchmarks have a module of that name
        self.enter(folder / "project")

    def enter(self, folder):
        folder.mkdir(exist_ok=True)
        self.monkeypatch.chdir(folder)
        self.monkeypatch.setattr(sys, "path", [path for path in sys.path if not path.startswith(str(self.start))])
        sys.path.insert(0, str(folder))

    def write(self, files):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True, parents=True)
            Path(name).write_text(textwrap.dedent(text))

    def forget(self):
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__") or vars(module).get("__path__")).count(str(self.start)):
                del sys.modules[name]
        importlib.invalidate_caches()

    def fit(self, num_runs=1, **options):
        self.forget()
        train = importlib.import_module("study").train
        model = Model(train, "CartPole-v1").compile(num_runs, in_process=True, tensorboard=False, **options)
        results = model.fit(quiet=True)
        self.trained = sum(task.recorded["status"] != "done" for task in model.tasks)
        return [run.score for run in results.records]


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path, monkeypatch)
    yield project
    project.forget()


def returning(expression, imports="import os, sys, glob, json, importlib, runpy, numpy as np, pathlib"):
    return f"{imports}\nHERE = __import__('pathlib').Path(__file__).parent\ndef train(run): return {expression}\n"


BALL = '<mujoco><worldbody><body><geom size="VALUE"/></body></worldbody></mujoco>'
CASES = {
    "getattr": {"study.py": returning("getattr(rewards, 'a' + 'b'[:run.seed])()", "import rewards")},
    "module handed on": {"study.py": returning("(lambda module: vars(module)['a']())(rewards)", "import rewards")},
    "getattr after a late import": {"study.py": "def train(run):\n import rewards as r\n return getattr(r, 'a')()"},
    "globals": {"study.py": "def a(): return VALUE\ndef train(run): return globals()['a']()"},
    "eval": {"study.py": "A = VALUE\ndef train(run): return eval('A')"},
    "own module": {"study.py": "import sys\nA = VALUE\ndef train(run): return getattr(sys.modules[__name__], 'A')"},
    "sys.modules": {"study.py": returning("sys.modules['rew' + 'ards'[run.seed:]].a()", "import sys, rewards")},
    "import_module": {"study.py": returning("importlib.import_module('rewards').a()")},
    "import_module of a loaded one": {
        "study.py": returning("importlib.import_module('rewards').a() + rewards.ZERO", "import importlib, rewards")
    },
    "runpy": {"study.py": returning("runpy.run_path('rewards.py')['a']()")},
    "patch of a library": {
        "study.py": returning("json.bonus", "import json, patches"),
        "patches.py": "import json\ndef bonus(): return VALUE\njson.bonus = bonus()",
    },
    "np.loadtxt": {"study.py": returning("np.loadtxt(HERE / f'level_{run.seed}.txt')"), "level_0.txt": "VALUE"},
    "file of a late module": {
        "study.py": returning("importlib.import_module('table').A"),
        "table.py": "A = int(open('table' + str(0)).read())",
        "table0": "VALUE",
    },
    "program": {
        "study.py": returning("int(subprocess.check_output(['sh', 'sim.sh']))", "import subprocess"),
        "sim.sh": "echo VALUE",
    },
    "Python program's import": {
        "study.py": returning(
            "int(subprocess.check_output([sys.executable, '-BS', 'sim.py']))", "import subprocess, sys"
        ),
        "sim.py": "from rewards import a\nprint(a())",
    },
    "included MuJoCo model": {
        "study.py": returning(
            "mujoco.MjModel.from_xml_path(f'{HERE}/assets/scene{run.seed}.xml').geom_size[0, 0]", "import mujoco"
        ),
        "assets/scene0.xml": '<mujoco><include file="parts/ball.xml"/></mujoco>',
        "assets/parts/ball.xml": BALL,
    },
    "URDF": {
        "study.py": """
            import pybullet
            def train(run):
                client = pybullet.connect(pybullet.DIRECT)
                mass = pybullet.getDynamicsInfo(pybullet.loadURDF("arm.urdf", physicsClientId=client), -1, client)[0]
                pybullet.disconnect(client)
                return mass
            """,
        "arm.urdf": '<robot name="r"><link name="l"><inertial><mass value="VALUE"/><inertia ixx="1" ixy="0" ixz="0" '
        'iyy="1" iyz="0" izz="1"/></inertial></link></robot>',
    },
}


@pytest.mark.parametrize("case", CASES)
def test_an_edit_retrains_and_undoing_it_finds_the_first_results(project, case):
    files = {"rewards.py": "ZERO = 0\ndef a(): return VALUE"} | CASES[case]
    for value, trained in ((1, 1), (2, 1), (1, 0)):
        project.write({name: text.replace("VALUE", str(value)) for name, text in files.items()})
        assert (project.fit(), project.trained) == ([value], trained)
    results = load_results("runs")
    assert ([run.score for run in results.records], results.hidden) == ([1], 1)


@pytest.mark.parametrize(
    "reading",
    [
        "os.environ.get('BONUS', 0)",
        "os.getenv('BONUS', 0)",
        "dict(environ).get('BONUS', 0)",
        "os.environb.get(b'BONUS', b'0').decode()",
    ],
)
def test_variables_count_but_their_values_are_not_written(project, monkeypatch, reading):
    project.write({"study.py": returning(f"len(str({reading}))", "import os; from os import environ")})
    assert project.fit() == [1]
    monkeypatch.setenv("BONUS", "hunter2")
    assert project.fit() == [7]
    monkeypatch.delenv("BONUS")
    assert (project.fit(), project.trained) == ([1], 0)
    assert not any(b"hunter2" in path.read_bytes() for path in Path("runs").rglob("*") if path.is_file())


@pytest.mark.parametrize("reading", ["os.getenv('SLURM_JOB_ID')", "dict(os.environ)"])
def test_another_job_finds_the_runs_of_code_that_logs_where_it_is(project, monkeypatch, reading):
    project.write({"study.py": returning(f"float(bool({reading}))")})
    for job, trained in (("1", 1), ("2", 0)):
        monkeypatch.setenv("SLURM_JOB_ID", job)
        assert (project.fit(), project.trained) == ([1], trained)


@pytest.mark.parametrize(
    "body",
    [
        "return float(os.path.exists('local.py'))",
        "return float((HERE / 'local.py').is_file())",
        "try: return importlib.import_module('local').ONE\n except ImportError: return 0",
    ],
)
def test_a_file_that_was_looked_for_in_vain_counts_once_it_is_there(project, body):
    project.write({"study.py": returning("look()") + f"def look():\n {body}"})
    assert project.fit() == [0]
    project.write({"local.py": "ONE = 1"})
    assert project.fit() == [1]
    os.remove("local.py")
    assert (project.fit(), project.trained) == ([0], 0)


def test_outputs_that_a_run_looks_for_or_names_do_not_count(project):
    study = """
        import os, shutil, torch
        REPORT = "report.html"
        def train(run):
            os.makedirs("out", exist_ok=True)
            if not os.path.exists("out/model.pt"):
                torch.save(0, "out/model.pt")
            shutil.copystat("out", run.directory, follow_symlinks=False)
            return len(REPORT)
        """
    project.write({"study.py": study, "report.html": "old"})
    assert project.fit() == [11]
    project.write({"report.html": "new"})
    assert (project.fit(), project.trained) == ([11], 0)
    shutil.rmtree("out")
    assert (project.fit(), project.trained) == ([11], 0)


@pytest.mark.parametrize("reading", ["sys.argv[2]", "parser().parse_known_args()[0].bonus"])
def test_the_command_line_counts_for_code_that_reads_it(project, monkeypatch, reading):
    parser = "def parser():\n made = argparse.ArgumentParser()\n made.add_argument('--bonus')\n return made"
    project.write({"study.py": returning(f"int({reading})", f"import argparse, sys\n{parser}")})
    for value, trained in ((1, 1), (2, 1), (1, 0)):
        monkeypatch.setattr(sys, "argv", ["study.py", "--bonus", str(value)])
        assert (project.fit(), project.trained) == ([value], trained)


LISTINGS = ["glob.glob('levels/*')", "os.listdir('levels')", "list(HERE.glob('levels/*'))"]
LISTINGS += ["list((HERE / 'levels').iterdir())", "list((HERE / 'levels').rglob('*'))"]
LISTINGS += ["next((HERE / 'levels').walk())[2]"] if hasattr(Path, "walk") else []


@pytest.mark.parametrize("listing", LISTINGS)
def test_a_new_file_in_a_listed_folder_counts(project, listing):
    project.write({"study.py": returning(f"len({listing})"), "levels/a": ""})
    assert (project.fit(), project.fit(), project.trained) == ([1], [1], 0)
    project.write({"levels/b": ""})
    assert project.fit() == [2]


@pytest.mark.parametrize(
    "loader",
    [
        "@functools.cache\ndef load(): return int(open('level' + str(0)).read())",
        "KEPT = []\ndef load():\n KEPT or KEPT.append(int(open('level' + str(0)).read()))\n return KEPT[0]",
    ],
)
def test_runs_that_share_a_process_all_count_what_it_loaded_once(project, loader):
    project.write({"study.py": returning("load()", f"import functools\n{loader}")})
    for value in (1, 2):
        project.write({"level0": str(value)})
        assert project.fit(param_grid={"x": [0, 1]}) == [value, value]


def test_only_the_variants_that_read_a_file_retrain_and_seeds_of_two_versions_are_never_averaged(project):
    project.write({"study.py": returning("int(open(run.settings.level).read())"), "a": "1", "b": "5"})
    project.fit(param_grid={"level": ["a", "b"]})
    project.write({"a": "2"})
    assert (project.fit(2, param_grid={"level": ["a", "b"]}), project.trained) == ([2, 2, 5, 5], 3)


def test_variants_that_read_different_versions_have_different_code(project):
    project.write({"study.py": returning("int(open('a').read())"), "a": "1"})
    project.fit(param_grid={"x": [0, 1]})
    project.write({"a": "2"})
    project.fit(x=2)
    codes = {run.settings["x"]: run.details["code"] for run in load_results("runs").records}
    assert codes[0] == codes[1] != codes[2]


def test_harmless_changes_do_not_retrain(project, tmp_path):
    study = """
        import argparse, pathlib, tempfile, numpy as np, helpers
        parser = argparse.ArgumentParser()
        parser.add_argument("--bonus", default=1)
        parser.add_argument("--plot", default="a.png")
        args = parser.parse_args([])
        DATA = pathlib.Path(__file__).parent / "level.npy"
        def train(run):
            with open("calls.txt", "a") as file, tempfile.TemporaryDirectory() as folder:
                file.write("x")
                np.save(f"{folder}/own.npy", 0)
                own = np.load(f"{folder}/own.npy") + len(open(run.directory / "config.json").read(0))
            return args.bonus + np.load(DATA) + np.load(run.settings.extra) + helpers.used() + own
        """
    project.write({"study.py": study, "helpers.py": "def used(): return 0\ndef unused(): return 0"})
    np.save("level.npy", 10)
    assert project.fit(extra=os.path.abspath("level.npy")) == [21]
    project.write({"study.py": study.replace("a.png", "b.png"), "helpers.py": "def used(): return 0  # none"})
    project.enter(Path(shutil.move(tmp_path / "project", tmp_path / "moved")))
    assert (project.fit(extra=os.path.abspath("level.npy"), param_grid=[{}, {"x": 1}]), project.trained) == (
        [21, 21],
        1,
    )
    assert load_results("runs").varying == ["x"]
    np.save("level.npy", 20)
    assert project.fit(extra=os.path.abspath("level.npy")) == [41]
    project.write({"study.py": study.replace("default=1", "default=2")})
    assert project.fit(extra=os.path.abspath("level.npy")) == [42]


def test_a_copy_of_the_project_is_checked_against_its_own_data(project, tmp_path):
    project.enter(tmp_path / "project/scripts")
    project.write({"study.py": returning("int(open(HERE.parent / 'level').read())"), "../level": "1"})
    project.fit()
    project.enter(Path(shutil.copytree(tmp_path / "project", tmp_path / "copy"), "scripts"))
    assert (project.fit(), project.trained) == ([1], 0)
    project.write({"../level": "2"})
    assert project.fit() == [2]


def test_state_that_cannot_be_read_never_passes_as_unchanged(project):
    project.write({"study.py": "LEVELS = (level for level in [1])\ndef train(run): return next(LEVELS)"})
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"state of LEVELS \(a generator\) can't be read"):
            assert (project.fit(), project.trained) == ([1], 1)


def test_a_file_that_the_run_reads_and_rewrites_is_flagged(project):
    project.write(
        {"study.py": returning("HERE.joinpath('n').write_text(HERE.joinpath('n').read_text() + 'x')"), "n": "x"}
    )
    assert (project.fit(), project.fit(), project.trained) == ([2], [2], 0)
    assert "n changed as the run used it" in repr(load_results("runs"))


MAZE = """
    import toys
    class Maze(toys.Counter):
        def reset(self, **options):
            self.length = int(open("length" + str(0)).read())
            return super().reset(**options)
    """


def test_a_stopped_run_is_resumed_only_on_the_data_that_it_began_with(project):
    project.write({"mazes.py": MAZE, "length0": "3"})
    model = Model("ppo", "mazes:Maze")
    with pytest.raises(RunsFailed):
        model.compile(in_process=True, callbacks=Crash(3), **TINY).fit(quiet=True)
    model.compile(in_process=True, **TINY)
    project.write({"length0": "4"})
    (outcome,) = Scheduler(in_process=True).fill(model.tasks).run()
    assert "another version of length0" in outcome.error
    assert set(model.fit(quiet=True).curves["train/return"]) == {4}
    project.write({"length0": "3"})
    run = model.fit(quiet=True).records[0]
    assert (run.score, status(run.path)["attempts"]) == (3, 2)


def test_a_new_version_of_the_envs_package_is_reported(project, monkeypatch):
    def install(version):
        project.write(
            {
                "site-packages/mazeland.py": "from gymnasium.envs.classic_control import CartPoleEnv\n"
                "class Maze(CartPoleEnv): pass",
                "site-packages/mazeland.dist-info/METADATA": f"Name: mazeland\nVersion: {version}",
            }
        )

    install("1.0")
    monkeypatch.syspath_prepend(os.path.abspath("site-packages"))
    Model(lambda run: 1, "mazeland:Maze").compile(in_process=True).fit(quiet=True)
    install("2.0")
    with pytest.warns(UserWarning, match="1 finished run made with mazeland 1.0, but 2.0 is installed now"):
        Model(lambda run: 1, "mazeland:Maze").compile(in_process=True).fit(quiet=True)
