"""Whatever happens, running the same again ends as an undisturbed sweep would."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from chores import wait_until
from support import ROOT, TINY, alive, fit_here, last_checkpoint, python, record, script, status, two_cores
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import Crash, Faulty, Match, SavesItself, Unrepeatable

from benchsuite import Model, RunsFailed, load_results
from benchsuite.runs.progress import read_rows


def broken(alg, env, epoch=4, **options):
    with pytest.raises(RunsFailed, match="power cut") as caught:
        fit_here(alg, env, "runs", callbacks=Crash(epoch), checkpoint_every=0, **options)
    return Path(caught.value.results.runs.path[0])


@pytest.mark.parametrize(
    ("env", "limit"),
    [("HumanoidBulletEnv-v0", None), ("PusherBulletEnv-v0", 20), ("Hopper-v5", None), (SavesItself, 20)],
)
def test_envs_resume_in_mid_episode_with_one_header_and_no_doubled_steps(env, limit):
    run = broken("ppo", env, max_episode_steps=limit)
    with (run / "progress.csv").open("a") as file:
        file.write("4,25")  # a torn row
    fit_here("ppo", env, "runs", max_episode_steps=limit)
    assert record(run) == record(fit_here("ppo", env, "whole", max_episode_steps=limit).runs.path[0])
    assert "exact_resume" not in status(run) and len(list(run.parent.parent.glob("*/*"))) == 1
    assert [item.step for item in EventAccumulator(str(run)).Reload().Scalars("loss/actor")] == [64, 128, 192, 256]
    times = [float(row["wall_time"]) for row in read_rows(run / "progress.csv")]
    assert times == sorted(times)


@pytest.mark.parametrize("alg", ["ppo", "dqn"])
def test_an_env_that_is_not_repeatable_restarts_its_episodes_and_the_run_says_so(alg):
    options = {"max_episode_steps": 20, **({"warmup_steps": 10} if alg == "dqn" else {})}
    run = broken(alg, Unrepeatable, epoch=3, **options)
    broken(alg, Unrepeatable, **options)
    results = fit_here(alg, Unrepeatable, "runs", **options)
    assert (status(run)["exact_resume"], status(run)["restarted_episodes"]) == (
        False,
        8,
    ) and "not resumed exactly" in repr(results)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-40] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda run: flip_a_byte(max(run.glob("checkpoints/epoch_*"))),
        lambda run: os.truncate(max(run.glob("checkpoints/epoch_*")), 1000),
        lambda run: flip_a_byte(max(run.glob("checkpoints/replay/*"))),
        lambda run: [os.truncate(path, 0) for path in run.glob("checkpoints/epoch_*")],
        lambda run: os.truncate(run / "progress.csv", (run / "progress.csv").stat().st_size - 5),
    ],
)
def test_damage_falls_back_to_an_earlier_checkpoint(damage, capsys):
    options = {"warmup_steps": 10, "buffer_size": 50, "total_steps": 384}
    run = broken("dqn", Match, epoch=6, **options)
    assert [path.name[6:15] for path in sorted(run.glob("checkpoints/replay/*"))] == ["000000004", "000000005"]
    damage(run)
    fit_here("dqn", Match, "runs", **options)
    assert "Going back" in capsys.readouterr().err and not (run / "checkpoints/replay").exists()
    assert record(run) == record(fit_here("dqn", Match, "whole", **options).runs.path[0])


@pytest.mark.parametrize(("fault", "options"), [("kill", {}), ("hang", {"stall_limit": 1.5})])
def test_a_dead_or_stalled_run_is_retried_from_its_checkpoint(fault, options, tmp_path):
    settings = TINY | {
        "env_kwargs": {"fault": fault, "at": 40, "marker": str(tmp_path / "once")},
        "checkpoint_every": 0,
    }
    run = Model("ppo", Faulty).compile(retries=1, **settings, **options).fit().runs.path[0]
    assert status(run)["attempts"] == 2
    assert record(run) == record(fit_here("ppo", Faulty, "whole", **settings).runs.path[0])


def test_a_killed_run_is_failed_in_its_folder():
    with pytest.raises(RunsFailed, match="SIGKILL"):
        Model("ppo", Faulty).compile(env_kwargs={"fault": "kill"}, **TINY).fit()
    assert "SIGKILL" in python("-m", "benchsuite", "status", "runs", code=1).stdout


def start(folder, *arguments):
    command = [sys.executable, "-m", "benchsuite", "train", "ppo", "CartPole-v1", "--log-dir", folder, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)


def rows_in(folder):
    return sum(len(read_rows(path)) for path in Path(folder).rglob("progress.csv"))


@two_cores
def test_stops_keep_every_finished_epoch_and_the_ranks_of_the_first_start():
    budget = [
        "--set",
        "total_steps=12800",
        "--set",
        "steps_per_epoch=128",
        "--set",
        "actor.passes=2",
        "--set",
        "critic.passes=2",
    ]
    for number, ranks in ((signal.SIGINT, 2), (signal.SIGTERM, 1), (signal.SIGKILL, 1)):
        before, process = rows_in("runs"), start("runs", *budget, "--cores-per-run", str(ranks))
        wait_until(lambda: rows_in("runs") > before + 2)  # noqa: B023
        family = psutil.Process(process.pid).children(recursive=True)
        assert list(load_results("runs").runs.status) == ["running"]
        assert not [item for member in family for item in member.net_connections("inet")]
        os.killpg(process.pid, number)  # as a terminal does
        assert process.wait(10) in (128 + number, -number)
        wait_until(lambda: not alive(family), 5)  # noqa: B023
        (run,) = load_results("runs").runs.itertuples()
        assert (run.status, run.ranks) == ("dead" if number == signal.SIGKILL else "stopped", 2)
        if number != signal.SIGKILL:  # the signal may fall between a row and its snapshot
            assert rows_in("runs") - last_checkpoint(run.path)["epoch"] <= 1
    for folder in ("runs", "whole"):
        assert start(folder, *budget, "--cores-per-run", "2").wait() == 0
    assert record(run.path) == record(load_results("whole").runs.path[0])


def test_two_sweeps_share_a_log_folder_without_making_a_run_twice(tmp_path):
    main = script(
        tmp_path,
        """
        import pathlib, sys, time
        from benchsuite import Model
        def train(run):
            with open("made", "a") as file:
                file.write(f"{run.seed}\\n")
            time.sleep(0.5)
            return run.seed
        model = Model(train, "CartPole-v1", name=sys.argv[1]).compile(8, 1)
        pathlib.Path(sys.argv[1]).touch()
        while not all(pathlib.Path(name).exists() for name in "ab"):
            time.sleep(0.01)
        assert list(model.fit().runs.score) == list(range(8))
        """,
    )
    processes = [subprocess.Popen([sys.executable, main, name]) for name in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    assert sorted((tmp_path / "made").read_text().split()) == list("01234567")


@pytest.mark.parametrize("intrude", [shutil.rmtree, lambda folder: next(Path(folder).glob(".claim.*")).unlink()])
def test_a_run_that_lost_its_claim_publishes_nothing(intrude):
    def train(run):
        intrude(run.directory)
        return 1

    with pytest.raises(RunsFailed, match=r"removed or taken over|No such file"):
        Model(train, Match).compile(in_process=True).fit()
    assert not list(Path("runs").rglob("evaluation.csv"))


@pytest.mark.skipif(subprocess.run(["unshare", "-rm", "true"]).returncode != 0, reason="needs a mount namespace")
def test_a_full_disk_is_named_and_leaves_what_was_written_readable(tmp_path):
    (tmp_path / "runs").mkdir()
    main = script(
        tmp_path,
        f"""
        import subprocess
        from benchsuite import Callback, Model, RunsFailed
        subprocess.run("mount -t tmpfs -o size=2m none runs".split(), check=True)
        class Fill(Callback):
            affects_results = False
            def on_epoch_end(self, run, row):
                if row["epoch"] == 3:
                    subprocess.run("dd if=/dev/zero of=runs/filler bs=4k", shell=True)
        settings = {TINY} | {{"checkpoint_every": 0}}
        try:
            Model("ppo", "CartPole-v1").compile(callbacks=Fill(), **settings).fit()
        except RunsFailed as error:
            print(error, "rows", len(error.results.curves))
        subprocess.run(["rm", "runs/filler"])
        models = [Model("ppo", "CartPole-v1", folder) for folder in ("runs", "whole")]
        first, second = (model.compile(in_process=True, **settings).fit().curves for model in models)
        assert first["loss/actor"].equals(second["loss/actor"])
        """,
    )
    output = python(main, prefix=["unshare", "-rm"]).stdout
    assert "No space left on device" in output and ("rows 3" in output or "rows 2" in output)


@two_cores
def test_random_kills_change_nothing():
    assert (
        "4 of 4 runs are identical"
        in python(ROOT / "benchmarks/faults.py", "--kills", "4", "--runs", "4", "--steps", "3000").stdout
    )
