"""The main job through real workers: what is on disk, and what users see."""

import csv
import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from support import TINY, fit_here, python, record, script, status, two_cores
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import Counter, Faulty, Match

from benchsuite import BadInput, Callback, Model, RunsFailed, Scheduler, load_policy, load_results
from benchsuite.runs import archive


@two_cores
def test_an_unguarded_script_with_its_own_env_fits_twice_with_ranks_and_never_loads_torch_or_mpi(tmp_path):
    main = script(
        tmp_path,
        f"""
        import ctypes, sys
        import gymnasium
        from gymnasium.envs.classic_control import CartPoleEnv
        from benchsuite import Model
        print("top level")
        class Mine(CartPoleEnv):
            def __init__(self):
                super().__init__()
                ctypes.CDLL(None).printf(b"BANNER\\n")
        gymnasium.register("Mine-v0", "__main__:Mine", max_episode_steps=9)
        for env in ("Mine-v0", lambda: gymnasium.make("Mine-v0")):
            results = Model("ppo", env).compile(1, 2, **{TINY}).fit()
            print("ranks", *results.runs.ranks)
        assert not {{"torch", "mpi4py.MPI"}} & set(sys.modules)
        """,
    )
    result = python(main)
    assert result.stdout.count("top level") == 1 and result.stdout.count("ranks 2") == 2
    assert "BANNER" not in result.stdout + result.stderr and "\x1b" not in result.stdout
    for path in re.findall(r"policy saved to (.*)", result.stdout):
        assert (
            load_policy(path).act(np.zeros(4)) in (0, 1) and "BANNER" in Path(path).with_name("output.log").read_text()
        )
    first, second = load_results("runs").runs.path
    assert record(first) == record(second)


def test_a_notebook_can_define_the_env_and_the_algorithm():
    cells = [
        "from benchsuite import Model\nfrom benchsuite.algorithms import PPO\nimport gymnasium",
        "class Mine(PPO):\n  class Settings(PPO.Settings):\n    weight: float = 2\n"
        "  def actor_loss(self, policy, batch): return super().actor_loss(policy, batch) * self.settings.weight",
        f"Model(Mine, lambda: gymnasium.make('CartPole-v1')).compile(weight=3, **{TINY}).fit().plot()",
    ]
    notebook = NotebookClient(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))).execute()
    assert "image/png" in notebook.cells[-1].outputs[-1].data
    assert list(load_results("runs").runs.status) == ["done"]


@two_cores
def test_a_record_depends_on_neither_cores_nor_the_grid_and_pybullet_is_quiet(capfd):
    alone = Model("ppo", "HopperBulletEnv-v0", "a", seed=1).compile(1, 1, gamma=0.9, **TINY).fit().runs
    model = Model("ppo", "HopperBulletEnv-v0", "b").compile(2, 2, param_grid={"gamma": [0.8, 0.9]}, **TINY)
    outcomes = Scheduler(2).fill(model.tasks).run()  # the tasks also work by themselves
    among = model.results().filter(gamma=0.9, seed=1).runs
    assert record(alone.path[0]) == record(among.path[0]) and outcomes[-1].value == among.score[0]
    assert "pybullet" not in "".join(capfd.readouterr()) and "pybullet" in Path(alone.path[0], "output.log").read_text()


def test_the_run_directory():
    results = fit_here("ppo", Match, "runs", total_steps=200, eval_every=3, log_info=["left", "absent"])
    run = Path(results.runs.path[0])
    assert re.fullmatch(r"Match/ppo/[^/]+-[0-9a-f]{12}/seed_0", str(run.relative_to(Path("runs").absolute())))
    rows = record(run)
    assert [(row["steps"], bool(row["eval/return"])) for row in rows] == [
        ("64", False),
        ("128", False),
        ("192", True),
        ("256", True),
    ]
    assert 1 < float(rows[0]["info_per_step/left"]) < 6 and "info/absent" not in rows[0]
    returns = [float(row["return"]) for row in csv.DictReader((run / "evaluation.csv").open())]
    assert len(returns) == 2 and results.runs.score[0] == np.mean(returns) == float(rows[-1]["eval/return"])
    events = EventAccumulator(str(run)).Reload()
    assert [(item.step, item.value) for item in events.Scalars("train/return")] == [
        (int(row["steps"]), pytest.approx(float(row["train/return"]))) for row in rows
    ]
    assert b"actor.lr" in events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert list(results.curves.columns[:7]) == ["env", "alg", "variant", "seed", "label", "epoch", "steps"]


def test_returns_are_raw_means_of_the_episodes_that_ended_and_otherwise_empty():
    run = fit_here(
        "ppo", Counter, "runs", env_kwargs={"length": 40}, eval_env_kwargs={"length": 7}, scale_rewards=True
    ).runs
    assert [row["train/return"] for row in record(run.path[0])] == ["", "", "40.0", ""] and run.score[0] == 7


class Lopsided(Counter):
    def __init__(self):
        super().__init__(length=int(Path(f"length{1:d}").read_text()) if os.environ.get("PMI_RANK") == "1" else None)


@two_cores
def test_a_rank_on_which_no_episode_ends_does_not_dilute_the_mean_and_what_any_rank_reads_counts():
    Path("length1").write_text("5")
    model = Model("ppo", Lopsided)
    run = model.compile(1, 2, eval_step_limit=9, **TINY).fit().runs
    assert {row["train/return"] for row in record(run.path[0])} == {"5.0"} and run.score[0] == 7
    for length, state in (("5", "done"), ("6", "queued")):
        Path("length1").write_text(length)
        assert model.compile(in_process=True, eval_step_limit=9, **TINY).tasks[0].recorded["status"] == state


def test_evaluation_ends_without_a_time_limit_and_says_so():
    results = fit_here("ppo", Counter, "runs")
    assert results.runs.score[0] == 10_000 and "cut at eval_step_limit" in repr(results)
    assert fit_here("ppo", Counter, "runs", max_episode_steps=11, eval_step_limit=5).runs.score[0] == 11


def test_a_training_function_gets_a_context_and_late_metrics_get_a_column():
    def train(run):
        assert run.env.action_space.n == 2 and run.settings.network.width == run.settings["network"]["width"]
        for step in range(1, 5):
            run.log(
                {"train/return": step * run.settings.network.width},
                steps=step * 10,
                **({"late": np.float32(step)} if step == 3 else {}),
            )
        return lambda observation: 3 + int(observation[0] > 3)

    results = (
        Model(train, Match).compile(in_process=True, param_grid={"network.width": [1, 2]}, max_episode_steps=4).fit()
    )
    assert list(results.runs.score) == [4, 4]
    assert [row["late"] for row in record(results.runs.path[1])] == ["", "", "3.0", ""]
    assert list(results.curves["train/return"]) == [1, 2, 3, 4, 2, 4, 6, 8]


@pytest.mark.parametrize("fault", ["observation", "reward"])
def test_a_nan_fails_its_run_by_name_and_the_others_go_on(fault):
    with pytest.raises(RunsFailed, match=f"The {fault} is not finite .* at step 80") as caught:
        fit_here("ppo", Faulty, "runs", param_grid={"env_kwargs.fault": [fault, None]})
    assert (
        sorted(caught.value.results.runs.status) == ["done", "failed"]
        and caught.value.results.summary().failed.sum() == 1
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_diverging_loss_is_named():
    with pytest.raises(RunsFailed, match=r"critic loss is not finite .* at step 64"):
        fit_here("ppo", Match, "runs", critic={"optimizer": "sgd", "lr": 1e9})


def test_a_sweep_gives_up_on_an_env_whose_first_runs_all_fail_alike(capsys):
    with pytest.raises(RunsFailed, match=r"4 of 12 runs failed. 2 more were not started") as caught:
        Model(lambda run: 1 / isinstance(run.env.unwrapped, Match), [Counter, Match]).compile(6, in_process=True).fit()
    assert str(caught.value).count("ZeroDivisionError") == capsys.readouterr().out.count("ZeroDivisionError") == 1
    assert caught.value.results.runs.status.value_counts().to_dict() == {"done": 6, "failed": 4, "queued": 2}


@pytest.mark.parametrize(
    ("settings", "reason", "steps"),
    [
        ({}, "total_steps", 256),
        ({"max_wall_time": 1e-6}, "max_wall_time", 64),
        ({"target_return": 20}, "target_return", 128),
        ({"target_return": 20, "eval_every": 3}, "target_return", 192),
    ],
)
def test_stop_conditions(settings, reason, steps):
    run = fit_here("ppo", Counter, "runs", max_episode_steps=20, **settings).runs.iloc[0]
    assert (run.status, run.stop_reason, run.steps, run.score) == ("done", reason, steps, 20)


class Tally(Callback):
    def __init__(self, enough):
        self.enough, self.episodes = enough, 0

    def on_episode_end(self, run, episode):
        self.episodes += 1
        run.log("mine/left", episode.info["left"] + 7)

    def on_epoch_end(self, run, row):
        run.log("mine/episodes", self.episodes)
        if self.episodes >= self.enough:
            run.stop("enough episodes")

    def on_run_end(self, run, score):
        (run.directory / "mine.json").write_text(json.dumps([run.seed, score]))


def test_callbacks_log_stop_and_resume():
    from toys import Crash

    with pytest.raises(RunsFailed):
        fit_here("ppo", Match, "runs", callbacks=[Tally(20), Crash(2)], total_steps=9999)
    run = fit_here("ppo", Match, "runs", callbacks=[Tally(20)], total_steps=9999).runs.iloc[0]
    rows = record(run.path)
    counts = np.cumsum([int(row["train/episodes"]) for row in rows])
    assert [float(row["mine/episodes"]) for row in rows] == list(counts) and counts[-2] < 20 <= counts[-1]
    assert (run.stop_reason, rows[0]["mine/left"], status(run.path)["attempts"]) == ("enough episodes", "7.0", 2)
    assert json.loads(Path(run.path, "mine.json").read_text()) == [0, run.score]


def test_init_from_takes_weights_and_the_best_checkpoint_is_kept():
    source = fit_here("ppo", Match, "runs", eval_every=1, checkpoint_every=0, keep_checkpoints=3).runs.path[0]
    assert [path.stem for path in sorted(Path(source, "checkpoints").iterdir())] == [
        "best",
        *(f"epoch_00000000{epoch}" for epoch in (2, 3, 4)),
    ]
    scores = [float(row["eval/return"]) for row in record(source)]
    best = archive.load(Path(source, "checkpoints/best.safetensors"))
    assert (best["epoch"], best["score"]) == (np.argmax(scores) + 1, max(scores))
    frozen = {"actor": {"lr": 0}, "critic": {"lr": 0}}
    copy = fit_here("ppo", Match, "runs", seed=5, init_from=source, **frozen).runs.path[0]
    first, second = (archive.load(Path(path, "policy.safetensors")) for path in (source, copy))
    assert np.array_equal(
        first["policy"]["state"]["actor"]["network.head.weight"],
        second["policy"]["state"]["actor"]["network.head.weight"],
    )
    assert np.array_equal(first["networks"]["critic"]["head.weight"], second["networks"]["critic"]["head.weight"])
    with pytest.raises(RunsFailed, match="init_from has a policy of"):
        fit_here("ppo", Match, "runs", init_from=source, actor={"hidden_sizes": [3]})


def test_reading_runs_no_code_and_imports_no_named_module(tmp_path):
    import pickle

    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    script(tmp_path, "open('sprung', 'w')", "trap.py")
    run = Path(fit_here("ppo", "CartPole-v1", "runs").runs.path[0])
    (run / "config.json").write_text((run / "config.json").read_text().replace('"CartPole-v1"', '"trap:CartPole-v1"'))
    assert len(load_results("runs").curves) == 4
    assert "--env" in python("-m", "benchsuite", "eval", run, code=2).stderr
    (run / "policy.safetensors").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(BadInput, match="damaged"):
        load_policy(run)
    assert not (tmp_path / "sprung").exists()


def test_a_terminal_gets_a_live_table(tmp_path):
    main = script(
        tmp_path,
        """
        import time
        from benchsuite import Model
        def slow(run):
            for step in (250, 500):
                run.log({"train/return": 12.5}, steps=step)
                time.sleep(0.7)
        Model(slow, "CartPole-v1", name="[bold]").compile(total_steps=1000).fit()
        """,
    )
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, main], stdout=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "140"}
    )
    os.close(theirs)
    screen = b""
    with pytest.raises(OSError):
        while True:
            screen += os.read(ours, 4096)
    assert process.wait() == 0
    assert re.search(rb"seed_0.*50% +500 +12\.5 +\d+", screen) and re.search(
        rb"0 of 1 done, about 0:00:\d\d left", screen
    )
