"""Every example in the README and the manual, and every script, on a tiny budget."""

import re
import runpy
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import pytest
import ray_cluster
from support import ROOT, python, two_cores

from benchsuite import Model, load_results
from benchsuite.cli import main
from benchsuite.experiment.algorithms import BUILT_IN
from benchsuite.experiment.defaults import class_defaults
from benchsuite.experiment.trees import dotted, merge
from benchsuite.scheduling import Outcome

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEEDS_TUNE = pytest.mark.skipif(
    not (ray_cluster.IS_POSSIBLE and find_spec("ray") and find_spec("pyarrow")), reason="needs root and ray[tune]"
)
STUDIES = {"study_a": 256, "study_b": 792, "study_c": 576, "study_d": 136}  # runs per env


@pytest.fixture
def shrunk(monkeypatch):
    """Make every model small, and run it in this process."""
    compile_fully = Model.compile

    def compile_small(self, num_runs=1, num_cores=None, cores_per_run=None, param_grid=None, **options):
        small = {"total_steps": 64, "steps_per_epoch": 64, "num_envs": 2, "max_episode_steps": 4, "eval_episodes": 1}
        options = merge(options, small, {"in_process": True, "tensorboard": False})
        return compile_fully(self, min(num_runs, 2), None, None, param_grid, **options)

    monkeypatch.setattr(Model, "compile", compile_small)


@pytest.fixture
def run_script(monkeypatch, capsys):
    def run(name, *arguments, codes=(0,)):
        monkeypatch.setattr(sys, "path", [str((ROOT / name).parent), *sys.path])
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        try:
            runpy.run_path(str(ROOT / name), run_name="__main__")
        except SystemExit as ending:
            assert (ending.code or 0) in codes, capsys.readouterr()
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page, shrunk, monkeypatch):
    text, namespace = page.read_text(), {"__name__": "__main__"}
    monkeypatch.setattr(sys, "path", list(sys.path))
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, namespace)
        elif language == "yaml":
            Path(code.split()[1]).write_text(code)
        for command in re.findall(r"^benchsuite (.*)", code, re.MULTILINE) if language == "sh" else ():
            with pytest.raises(SystemExit) as ending:
                main(shlex.split(command))
            assert ending.value.code == 0
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        assert not anchor or re.search(
            rf"^#+ {anchor.replace('-', ' ')}$", linked.read_text(), re.MULTILINE | re.IGNORECASE
        )


def test_the_manual_has_every_setting_with_its_description():
    manual = (ROOT / "docs/settings.md").read_text()
    assert manual == runpy.run_path(str(ROOT / "docs/settings_page.py"))["page"](), "run docs/settings_page.py"
    for source in BUILT_IN.values():
        for key in dotted(class_defaults(source.settings_class)):
            assert f"`{key.removeprefix('actor.').removeprefix('critic.')}`" in manual
        assert all((field.description or "") in manual for field in source.settings_class.model_fields.values())


@pytest.mark.parametrize(
    "name", ["study_a", *(pytest.param(name, marks=pytest.mark.scripts) for name in list(STUDIES)[1:])]
)
def test_a_study_plans_its_runs_without_the_defaults_and_its_figures_are_drawn(name, run_script, monkeypatch, request):
    monkeypatch.setattr("benchsuite.experiment.defaults._document", None)
    plan = run_script(f"benchmarks/{name}.py", "--env", "all", "--dry-run")
    assert f"{8 * STUDIES[name]:,} runs" in plan and not Path("runs").exists()

    request.getfixturevalue("shrunk")
    study = sys.modules["study"]
    monkeypatch.setattr(study, "PASSES", [1])
    monkeypatch.setattr(study, "GRID", {"actor.lr": study.RATES[:1], "actor.passes": [1]})
    monkeypatch.setattr(study, "KL_GRID", {"target_kl": [0.01, 0.1]})
    monkeypatch.setitem(study.SETTINGS, "critic", {"passes": 1})
    run_script(f"benchmarks/{name}.py", "--env", "ReacherBulletEnv-v0", "--num-runs", 2 if name == "study_a" else 1)
    run_script(f"plots/{name}.py", "-o", "figures")
    assert set(load_results("runs").runs.status) == {"done"} and list(Path("figures").glob(f"{name}*.pdf"))


def test_study_as_switches_are_seeded_and_fair(run_script, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    create_tasks = runpy.run_path(str(ROOT / "benchmarks/study_a.py"))["create_tasks"]
    few, many = create_tasks(2), create_tasks(16)
    assert [task.id for task in few] == [task.id for task in many[:32]]
    assert sum(task.variant.settings.scale_rewards for task in many) / 256 == pytest.approx(0.5, abs=0.1)


def test_study_b_is_in_the_studys_units(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    tasks = runpy.run_path(str(ROOT / "benchmarks/study_b.py"))["create_tasks"](1)
    trpo = [task.variant.settings for task in tasks if task.variant.code.algorithm.name == "trpo"]
    assert min(settings.target_kl for settings in trpo) == 0.003  # Hopper has three motors
    assert {(settings.cg_damping, settings.kl_tolerance) for settings in trpo} == {(0.3, 1.5)}
    assert all((item.advantage == "one_step") == (item.critic_targets == "rewards_to_go") for item in trpo)
    for env, dimensions in sys.modules["study"].ACTION_DIMENSIONS.items():
        assert gymnasium.make(env).action_space.shape == (dimensions,)


def test_the_first_comparison_and_its_figure(shrunk, run_script):
    run_script("benchmarks/first_comparison.py", "--num-runs", 1)
    assert run_script("plots/first_comparison.py", "-o", ".") and Path("first_comparison.png").exists()


@pytest.mark.scripts
def test_the_small_study_is_kept_in_parts_and_its_figure_is_drawn(shrunk, run_script):
    arguments = "benchmarks/small_study.py", "b", "-o", "."
    run_script(*arguments, "--at-most", 3, "--log-dir", "first")
    assert "7 runs are missing" in run_script(*arguments, "--log-dir", "second", "--dry-run")
    run_script(*arguments, "--log-dir", "second")
    kept, made = load_results("study_b.zip").runs, load_results("first", "second").runs
    assert len(kept) == 10 and sorted(kept.score) == sorted(made.score)
    assert "trpo" in run_script("plots/study_b.py", "study_b.zip", "-o", ".")


@pytest.mark.scripts
def test_the_offline_benchmark(shrunk, run_script):
    assert "td3_bc" in run_script("benchmarks/offline.py", "--num-runs", 1)


@pytest.mark.scripts
def test_the_teams_benchmark(shrunk, run_script):
    assert "A random policy" in run_script("benchmarks/teams.py", "--num-runs", 1, "--episodes", 2)


@pytest.mark.scripts
def test_baselines_are_kept_as_they_end_and_not_made_again(shrunk, run_script):
    arguments = "benchmarks/baselines.py", "classic", "--alg", "sac", "--env", "Pendulum-v1", "-o", "."
    run_script(*arguments, "--log-dir", "first")
    assert load_results("classic.zip").runs.score.tolist() == load_results("first").runs.score.tolist()
    assert "0 runs are missing" in run_script(*arguments, "--log-dir", "second", "--dry-run")


def test_a_run_that_was_stopped_is_not_kept(shrunk):
    keeper = runpy.run_path(str(ROOT / "benchmarks/keeping.py"))["Keeper"](Path("kept.zip"), lambda kept, new: False)
    model = Model("ppo", "CartPole-v1").compile()
    model.fit(quiet=True)
    keeper.ended(model.tasks[0], Outcome("run", "stopped"))
    assert not keeper.path.exists()
    keeper.ended(model.tasks[0], Outcome("run", "done"))
    assert load_results("kept.zip").runs.status.tolist() == ["done"]


def test_the_published_figures_are_drawn_from_the_kept_files(run_script):
    assert "HopperBulletEnv-v0" in run_script("plots/scores.py", "-o", ".", codes=(0, 1))
    run_script("plots/speed.py", "-o", ".")
    drawn = {path.name for path in Path().glob("*.png")} | {"report.png"}  # which test_report_page.py draws
    assert drawn == {path.name for path in ROOT.glob("plots/*.png")}


@pytest.mark.scripts
def test_the_atari_benchmark(shrunk, run_script):
    assert "[2/2] done" in run_script("benchmarks/atari.py")


@pytest.mark.scripts
def test_the_search_benchmark(shrunk, run_script):
    assert "of the grid's steps" in run_script("benchmarks/halving.py", "--num-runs", 1, "--confirm", 1, codes=(0, 1))


def test_the_simulation_of_verdicts(run_script):
    assert "On eight envs" in run_script("benchmarks/verdicts.py", "--repeats", 2, codes=(0, 1))


@two_cores
def test_the_demo(run_script):
    assert "2 ranks" in run_script("benchmarks/demo.py", "--total-steps", 1) and Path("demo.png").exists()


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("stepping", [], "Humanoid"),
        ("training", ["a2c-cartpole", "--repeats", 1], "sb3"),
        ("commands", ["--repeats", 1], "sb3"),
        ("sweep", ["--repeats", 1], "sb3"),
        pytest.param("scaling", ["--repeats", 1], "two runs", marks=pytest.mark.alone),
        ("overheads", [], "One look"),
        pytest.param("ray_overhead", [], "reuse_actors", marks=NEEDS_TUNE),
        ("gpu", ["--only", "seeds of sac on Pendulum-v1, packs of 2"], "steps/s"),
        ("offline", [], "td3_bc"),
        ("teams", [], "qmix"),
        pytest.param("apex_and_es", [], "on two", marks=pytest.mark.alone),
    ],
)
@pytest.mark.scripts
def test_a_speed_benchmark(name, arguments, words):
    assert words in python(ROOT / f"benchmarks/speed/{name}.py", "--smoke", *arguments).stdout


def test_no_script_is_left_out():
    helpers = {"study", "keeping", "figures", "workloads", "sides", "rejax_side", "torchrl_side", "floors"}
    speed = {"stepping", "training", "commands", "sweep", "scaling", "overheads", "offline", "teams", "gpu", "speed"}
    run_here = {*STUDIES, *speed, "first_comparison", "scores", "small_study", "atari", "halving", "demo", "verdicts"}
    run_here |= {"ray_overhead", "apex_and_es", "baselines"}
    found = {path.stem for folder in ("benchmarks", "plots") for path in (ROOT / folder).rglob("*.py")}
    assert found == helpers | run_here | {"faults", "report"}  # which test_resume.py and test_report_page.py run
