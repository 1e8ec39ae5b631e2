"""The command line, experiment files, and playing saved policies."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pandas as pd
import pytest
from support import TINY, fit_here, python, script, status, write_run
from toys import Counter

from benchsuite import BadInput, Model, load_results
from benchsuite.cli import main
from benchsuite.experiment.file import read_experiment

EXPERIMENT = """
# A comment.
algorithms:
  ppo:
    grid: {clip_ratio: [0.1, 0.3]}
  trpo:
    grid: {"cg_damping, target_kl": [[0.2, 1e-2]]}
envs:
  CartPole-v1:
  Acrobot-v1:
    settings: {gamma: 0.5}
seeds: [3, 4]
settings:
  critic.lr: 3e-4
  steps_per_epoch: 1_000
stop: {total_steps: 1e6}
"""


@pytest.fixture
def cli(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(*arguments, code=0):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        output = "".join(capsys.readouterr())
        assert ending.value.code == code, output
        return output

    return call


def runs_of(*paths, **assignments):
    experiment = read_experiment(list(map(Path, paths)), assignments)
    with experiment.blamed():
        return Model(**experiment.model).compile(in_process=True, **experiment.compile).tasks


def test_importing_and_help_load_nothing_heavy():
    code = (
        "import sys, benchsuite, benchsuite.cli; "
        "print({'torch', 'numpy', 'pandas', 'pydantic', 'gymnasium'} & set(sys.modules))"
    )
    assert python("-c", code).stdout == "set()\n" and "train" in python("-m", "benchsuite", "--help").stdout


def test_train_status_plot_and_report(cli):
    command = [
        "train",
        "ppo",
        "CartPole-v1",
        "--grid",
        "actor.lr=1e-4,3e-4",
        *(f"--set={name}={value}" for name, value in TINY.items()),
    ]
    assert "2 runs of 2 variants" in cli(*command, "--dry-run") and not Path("runs").exists()
    assert "actor.lr=0.0003" in cli(*command)
    assert "Skipping 2 finished runs" in cli(*command)
    assert "2 runs: 2 done" in cli("status", "runs", "-o", "table.tex")
    cli("plot", "runs", "-o", "a.svg", "--where", "actor.lr=3e-4", "--x", "wall_time")
    cli("report", "runs")
    assert all(Path(name).stat().st_size > 100 for name in ("table.tex", "a.svg", "report.html"))


def write_folder(folder, scores, **options):
    for seed, score in enumerate(scores):
        write_run(folder, seed=seed, **({"state": score} if isinstance(score, str) else {"score": score}), **options)


@pytest.mark.parametrize(
    ("scores", "options", "code", "message"),
    [
        ([100, 101, 103], {}, 0, "No clear loss"),
        ([200, 201, 202], {"code": "edited"}, 0, "better"),
        ([10, 11, 12], {}, 1, "new: ppo is worse than old: ppo"),
        ([10, 11, 12], {"code": "edited", "created": 9}, 1, "is worse"),
        ([10, 11, 12], {"settings": {"new_default": 1}}, 1, "is worse"),
        ([100, 101, 102, "failed"], {}, 1, "lost 1 of its 4 runs"),
        ([10, 11], {"env": "Other-v0"}, 2, "Nothing has a counterpart"),
        ([10], {}, 2, "needs at least 2 finished seeds"),
    ],
)
def test_compare_guards_a_folder_against_its_baseline(cli, scores, options, code, message):
    write_folder("old", [100, 101, 102])
    write_folder("new", scores, **options)
    for arguments in (["old", "new"], ["new", "--baseline", "old"], ["new", "old/", "--baseline", "./old"]):
        assert message in cli("compare", *arguments, "--fail-if-worse", code=code)
    cli("compare", "old", "new")


@pytest.mark.parametrize(
    ("before", "after", "code", "message"),
    [
        ([100, 100, 100, 100, 130], [9] * 5, 1, "0 of its 5 runs reached the threshold, against 5 of 5"),
        ([9] * 5, [9] * 5, 2, "against 0 of 5"),
        ([100, 9, 9, 9, 9], [9] * 5, 2, "against 1 of 5"),
        ([100] * 5, [100, 100, 100, 100, 9], 0, "No clear loss"),
        ([9] * 5, [100] * 5, 0, "No clear loss"),
    ],
)
def test_the_guard_counts_the_runs_that_reach_a_threshold(cli, before, after, code, message):
    write_folder("old", before)
    write_folder("new", after)
    options = ["--fail-if-worse", "--rescore", "steps_to", "--threshold", "95"]
    assert message in cli("compare", "old", "new", *options, code=code)


@pytest.mark.parametrize("dropped", [{"env": "Other-v0"}, {"alg": "sac"}])
def test_the_guard_does_not_pass_what_the_candidate_left_out(cli, dropped):
    for folder in ("old", "new", "whole"):
        write_folder(folder, [1, 2, 3])
    for folder in ("old", "whole"):
        write_folder(folder, [1, 2, 3], **dropped)
    assert "new has nothing that matches old" in cli("compare", "old", "whole", "new", "--fail-if-worse", code=2)
    cli("compare", "new", "old", "--fail-if-worse")


def test_compare_holds_each_variant_against_its_own_counterpart(cli):
    for folder in ("old", "new"):
        for rate in (1, 2):
            write_folder(folder, [100 * rate + seed for seed in range(3)], settings={"lr": rate})
    write_folder("new", [1, 2, 3], alg="added")
    output = cli("compare", "old", "new", "--fail-if-worse", "-o", "pairs.csv")
    assert "Not compared: new: added" in output and list(pd.read_csv("pairs.csv").difference) == [0, 0]
    assert "lr=1 is worse than lr=2" in cli("compare", "old", "--baseline", "lr=2", "--fail-if-worse", code=1)
    assert "needs a --baseline" in cli("compare", "old", "--fail-if-worse", code=2)
    assert "Did you mean 'lr=2'" in cli("compare", "old", "--baseline", "lr =2", code=2)


@pytest.mark.parametrize("command", ["status", "compare", "plot", "table", "report"])
def test_every_command_that_loads_takes_patterns_columns_filters_and_measures(cli, command):
    for seed in range(2):
        Path(f"logs/maze/mine/{seed}").mkdir(parents=True)
        Path(f"logs/maze/mine/{seed}/progress.csv").write_text(f"clock,prize\n100,0\n200,{8 + seed * 8}\n")
    arguments = [command, "logs", "--pattern", "{env}/{alg}/{seed}", "--step-column=clock", "--return-column=prize"]
    output = cli(*arguments, "--rescore", "area")
    if command == "status":
        assert re.search(r"maze +mine +3 ", output) and "The score is the last prize" in output
    assert "alg is one of: mine" in cli(*arguments, "--where", "alg=other", code=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train ppo CartPole-v1 --set gama=1", "Did you mean 'gamma'"),
        ("train ppo CartPole-v1 --set gamma", "key=value"),
        ("train ppo CartPole-v1 --grid gamma=", "is empty"),
        ("train ppo CartPole-v1 --slurm nodez=2", "Did you mean 'nodes'"),
        ("status nowhere", "does not exist"),
        ("plot .", "no runs"),
        ("run missing.py", "does not exist"),
        ("eval .", "no policy"),
    ],
)
def test_bad_input_exits_with_2(cli, arguments, message):
    assert message in cli(*arguments.split(), code=2)


def test_run_passes_what_create_tasks_names_and_exits_with_1_on_failure(cli, tmp_path):
    path = script(
        tmp_path,
        """
        from benchsuite import Task
        def create_tasks(number_of_runs, env_id, number_of_cores):
            numbers = range(number_of_runs)
            return [Task(f"{env_id}{x}", lambda x: 1 / x, {"x": x}, preload=("os",)) for x in numbers]
        """,
    )
    assert "needs env_id. Give it with --env" in cli("run", path, code=2)
    assert "--alg would have no effect" in cli("run", path, "--env", "E", "--alg", "ppo", code=2)
    output = cli("run", path, "--env", "E", "--num-runs", 2, code=1)
    assert "E1 done" in output and "ZeroDivisionError" in output


def test_a_script_is_the_same_experiment_run_directly_or_through_the_command(tmp_path):
    path = script(
        tmp_path,
        f"""
        import gymnasium
        from gymnasium.envs.classic_control import CartPoleEnv
        from benchsuite import Model
        class Mine(CartPoleEnv):
            pass
        gymnasium.register("Mine-v0", "__main__:Mine", max_episode_steps=3)
        def create_tasks():
            return Model("ppo", "Mine-v0").compile(**{TINY}).tasks
        if __name__ == "__main__":
            print(create_tasks()[0].recorded["status"])
        """,
    )
    python("-m", "benchsuite", "run", path)
    assert python(path).stdout == "done\n"


@pytest.mark.parametrize(
    "saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("envs:", "Env:")]
)
def test_an_experiment_file_says_what_python_says(saved):
    Path("e.yaml").write_bytes(saved(EXPERIMENT).encode())
    per_alg = [
        {"alg": ["ppo"], "clip_ratio": [0.1, 0.3]},
        {"alg": ["trpo"], ("cg_damping", "target_kl"): [(0.2, 0.01)]},
    ]
    grid = [
        part | more for part in per_alg for more in ({"env": ["CartPole-v1"]}, {"env": ["Acrobot-v1"], "gamma": [0.5]})
    ]
    model = Model("ppo", "CartPole-v1", seed=3).compile(
        2, param_grid=grid, in_process=True, critic={"lr": 0.0003}, steps_per_epoch=1000, total_steps=10**6
    )
    assert sorted((task.variant.hash, task.seed) for task in runs_of("e.yaml")) == sorted(
        (task.variant.hash, task.seed) for task in model.tasks
    )


def test_files_merge_left_to_right_and_then_set():
    Path("e.yaml").write_text(EXPERIMENT)
    Path("more.json").write_text(
        json.dumps({"algorithms": ["ppo"], "settings": {"critic": {"passes": 2}}, "seeds": [9]}, indent="\t")
    )
    settings = [task.variant.settings for task in runs_of("e.yaml", "more.json", gamma=0.7)]
    assert [(item.clip_ratio, item.gamma, item.critic.lr, item.critic.passes) for item in settings] == [
        (0.1, 0.7, 3e-4, 2),
        (0.3, 0.7, 3e-4, 2),
    ] * 2
    assert {task.variant.settings.clip_ratio for task in runs_of("e.yaml", "more.json", clip_ratio=0.5)} == {0.5}


def test_an_experiment_file_imports_modules_and_runs(cli, tmp_path):
    (tmp_path / "project").mkdir()
    script(
        tmp_path,
        "import gymnasium\ngymnasium.register('Short-v0', 'gymnasium.envs.classic_control:CartPoleEnv', "
        "max_episode_steps=3)",
        "project/my_envs.py",
    )
    script(tmp_path, f"imports: my_envs\nalgorithms: ppo\nenvs: Short-v0\nsettings: {TINY}", "project/e.yml")
    cli("run", "project/e.yml", "--log-dir", "out", "--num-runs", 2)
    assert list(load_results("out").runs.score) == [3, 3]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{level}: &a{level} [*a{level - 1}, *a{level - 1}]\n" for level in range(1, 60))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.yaml", "seed: 1\nseed: 2", 'b.yaml, line 2: found duplicate key "seed"'),
        ("b.json", '{"seed": 1, "seed": 2}', 'b.json: found duplicate key "seed"'),
        ("b.yaml", "settings: {actor.lr: 1, actor: {lr: 2}}", 'b.yaml: settings: found duplicate key "actor.lr"'),
        ("b.yaml", "setings: {}", "b.yaml: unknown key 'setings'. Did you mean 'settings'"),
        ("b.yaml", "settings: {actor: {rl: 1}}", "^b.yaml: .*Unknown setting 'actor.rl'"),
        ("b.yaml", "envs: [Cartpole-v1]", "^b.yaml: Unknown env"),
        ("b.yaml", "envs: {CartPole-v1: {gamma: 1}}", "b.yaml: envs.CartPole-v1: unknown key 'gamma'"),
        ("b.yaml", "seed: !!python/object/apply:os.getcwd []", "b.yaml, line 1: could not determine a constructor"),
        pytest.param("b.yaml", BOMB, "aliases expand", id="aliases"),
        pytest.param("b.yaml", "#" * 1_000_001, "limit of 1 MB", id="size"),
    ],
)
def test_errors_name_the_file_and_the_key(name, text, message):
    Path("a.yaml").write_text(EXPERIMENT)
    Path(name).write_text(text)
    with pytest.raises(BadInput, match=message):
        runs_of("a.yaml", name)


def test_eval_repeats_the_score_applies_overrides_in_order_and_leaves_the_run_alone(cli):
    run = Path(fit_here("ppo", Counter, "runs", env_kwargs={"length": 3}, eval_env_kwargs={"length": 5}).runs.path[0])
    before = status(run), (run / "evaluation.csv").read_text()
    assert "--env module:name" in cli("eval", run, code=2)
    assert "Mean return 5.00 over 2" in cli("eval", run, "--env", "toys:Counter")
    assert (run / "evaluation_1.csv").read_text() == before[1]
    checkpoint = run / "checkpoints/best.safetensors"
    output = cli(
        "eval",
        checkpoint,
        "--env",
        "toys:Counter",
        "--set",
        "env_kwargs.length=4",
        "--steps",
        10,
        "--sample",
        "--trajectories",
        "t.npz",
    )
    saved = np.load("t.npz")
    assert "Mean return 4.00 over 2" in output and list(saved["ending"]) == ["terminated", "terminated", "cut"]
    assert saved["observations"].ravel().tolist() == [0, 1, 2, 3] * 2 + [0, 1] and set(saved["actions"]) == {0, 1}
    assert (status(run), (run / "evaluation.csv").read_text()) == before


@pytest.mark.parametrize(("env", "video"), [("CartPole-v1", "a.gif"), ("HopperBulletEnv-v0", "a.mp4")])
def test_a_model_scores_and_films_its_policies_without_a_display(env, video, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    model = Model("ppo", env).compile(in_process=True, **TINY)
    assert model.fit().runs.score[0] == pytest.approx(model.eval()["return"].mean())
    model.play(video=video, steps=7)
    frames = imageio.mimread(video)
    assert len(frames) == 4 and frames[0].std() > 5 and not np.array_equal(frames[0], frames[-1])


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs xvfb")
def test_play_opens_a_window():
    run = fit_here("ppo", "CartPole-v1", "runs").runs.path[0]
    result = python(
        "-m", "benchsuite", "play", run, prefix=["xvfb-run", "-a"], env=os.environ | {"SDL_VIDEODRIVER": "x11"}
    )
    assert "over 1 whole episodes" in result.stdout
