"""Runs that share a process, and tasks that share a GPU."""

import os
import random
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY, last_checkpoint, record, script, status
from toys import Match

from benchsuite import BadInput, Callback, Model, Scheduler, Slurm, Task
from benchsuite.algorithms import PPO
from benchsuite.errors import NotFinite
from benchsuite.experiment.listening import listening
from benchsuite.learning.randomness import seed_globals, set_generators_aside
from benchsuite.machine_code.store import kept
from benchsuite.runs import archive
from benchsuite.scheduling import Observer, limits, report
from benchsuite.scheduling.task import OutOfGPUMemory
from benchsuite.scheduling.turns import give_way, kept_apart, take_turns

SMALL = {"hidden_sizes": [8]}
# Its critics have dropout, which draws from torch's global generator. Eager runs give way at every step.
DROQ = TINY | {"actor": SMALL, "critic": SMALL, "warmup_steps": 32, "batch_size": 8, "gradient_steps": 1}
DROQ |= {"train_every": 16, "max_episode_steps": 9}
LIGHT = {"preload": ("os",)}  # spares the import of torch


def run(*tasks, cores=1, observer=None):
    return Scheduler(cores).fill(tasks).run(observer)


def bits(run):
    return record(run), archive.checksum(last_checkpoint(run)["ranks"])


def test_packed_runs_have_the_bits_of_lone_ones_through_a_divergence_a_stop_and_a_kill(tmp_path):
    grid = {"traced": [True, False]}
    model = Model("droq", "Pendulum-v1", "packed").compile(3, 1, param_grid=grid, pack=3, **DROQ)
    lone = Model("droq", "Pendulum-v1", "lone").compile(3, param_grid=grid, in_process=True, **DROQ)
    lone.fit(quiet=True)

    def disturbed(seed, variant, folder, **more):
        from benchsuite.training import loop, run

        def end_epoch(trainer, row, plain=loop.Trainer.end_epoch):
            mark = Path(f"disturbed {trainer.settings.traced}")
            if trainer.seed == 1 and row["epoch"] == 3 and not mark.exists():
                mark.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL if trainer.settings.traced else signal.SIGTERM)
                time.sleep(0.3)
            if trainer.seed == 2 and row["epoch"] == 2 and not trainer.settings.traced:
                raise NotFinite("The loss is not finite.")
            plain(trainer, row)

        if loop.Trainer.end_epoch.__module__.startswith("benchsuite"):
            loop.Trainer.end_epoch = end_epoch
        print(f"I am seed {seed}")
        return run.make_run(variant, seed, folder=folder, **more)

    for task in model.tasks:
        task.target_function = disturbed
    outcomes = run(*model.tasks)

    assert [outcome.status for outcome in outcomes] == ["done"] * 5 + ["failed"]
    assert [outcome.attempts for outcome in outcomes] == [2] * 5 + [1]
    assert model.tasks[5].run.has_diverged() and len(record(model.tasks[5].run.path)) == 1
    for packed, alone in list(zip(model.tasks, lone.tasks))[:5]:
        assert bits(packed.run.path) == bits(alone.run.path)
        assert set(packed.run.output_file.read_text().splitlines()) == {f"I am seed {packed.seed}"}
        assert "in a pack" in status(packed.run.path)["notes"][0]
        assert status(packed.run.path).get("exact_resume", True)
        assert packed.seed == 1 or not status(packed.run.path)["inputs"], "only that one looked for the mark"
    stopped = [status(task.run.path)["history"][0] for task in model.tasks[1:4:2]]
    assert all("ended" in attempt for attempt in stopped), "a stopped pack lets each run save"


def test_each_has_its_own_global_generators():
    def draw(seed, found):
        with kept_apart(set_generators_aside):
            seed_globals(seed, 0, 0)
            for _ in range(3):  # an odd number, since normal numbers come in pairs
                found += [random.gauss(), np.random.normal(), torch.randn(()).item()]
                give_way()

    lone, packed = ([[], []] for _ in range(2))
    for seed in range(2):
        draw(seed, lone[seed])
    take_turns([partial(draw, seed, packed[seed]) for seed in range(2)])
    assert packed == lone


def test_each_hears_only_of_the_files_that_it_reads(tmp_path):
    class Ear(list):
        __eq__ = object.__eq__

        def wants(self, frame):
            return True

        def reads(self, path, frame):
            self.append(Path(path).name)

    def read(ear, name, times):
        with listening(ear):
            for _ in range(times):
                (tmp_path / name).read_text()
                give_way()
                assert os.stat is not plain_stat

    for name in "ab":
        script(tmp_path, "", name)
    plain_stat, first, second = os.stat, Ear(), Ear()
    take_turns([partial(read, first, "a", 1), partial(read, second, "b", 3)])
    assert (list(first), list(second)) == (["a"], ["b"] * 3) and os.stat is plain_stat


def test_only_kin_share_a_process_and_each_keeps_its_output_progress_and_ending(tmp_path):
    def work(number):
        for step in range(2):
            os.write(1, f"{number}".encode())
            report(steps=10 * number + step)
        return os.getpid(), 1 / number

    heard = []

    class Hearing(Observer):
        def progressed(self, task, progress):
            heard.append((task.id, progress["steps"]))

    tasks = [Task(n, work, {"number": n}, pack=3, kin=n % 2, output=tmp_path / str(n), **LIGHT) for n in range(7)]
    failed, *outcomes = run(*tasks, observer=Hearing())
    assert failed.ended_by(ZeroDivisionError) and failed.attempts == 1
    assert [outcome.value[1] for outcome in outcomes] == [1 / n for n in range(1, 7)]
    one, two, three, four, five, six = (outcome.value[0] for outcome in outcomes)
    assert one == three == five and two == four and len({one, two, six}) == 3
    assert heard[:6] == [(0, 0), (2, 20), (4, 40), (0, 1), (2, 21), (4, 41)]
    assert [(tmp_path / str(n)).read_text() for n in range(7)] == [f"{n}{n}" for n in range(7)]


def test_no_turn_ends_while_a_file_of_the_cache_is_being_made(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def make():
        report(steps=0)
        return str(random.random()).encode()

    tasks = [
        Task(n, kept, {"name": "new", "make": make}, pack=2, stall_limit=5, output="log", **LIGHT) for n in range(2)
    ]
    first, second = run(*tasks)
    assert first.value == second.value and (first.attempts, second.attempts) == (1, 1)


@pytest.mark.parametrize(
    ("death", "cause"), [(os.abort, "SIGABRT"), (partial(os._exit, 3), "code 3"), (partial(time.sleep, 60), "stalled")]
)
def test_a_task_that_kills_its_pack_ends_alone(death, cause):
    def work(number):
        report(steps=0)
        return death() if number == 0 else number

    limit = {"stall_limit": 0.5} if cause == "stalled" else {}
    size = 2 if limit else 4
    tasks = [Task(n, work, {"number": n}, pack=size, output="log", **LIGHT, **limit) for n in range(size)]
    told = []

    class Hearing(Observer):
        def requeued(self, task, error):
            told.append(error)

    outcomes = run(*tasks, observer=Hearing())
    assert told and all(error.startswith("Its pack of") and cause in error for error in told)
    assert [outcome.value for outcome in outcomes] == [None, *range(1, size)]
    assert outcomes[0].status == "failed" and "pack" not in outcomes[0].error


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    script(tmp_path, "#!/bin/sh\necho GPU-aa; echo GPU-bb", "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("chosen", "visible"),
    [
        ("1,0", ["1", "0"]), ("", []), ("0,-1,1", ["0"]), ("2,0", []), ("GPU-b", ["GPU-b"]), ("NoDevFiles", []),
        ("MIG-c", ["MIG-c"]),
    ],
)  # fmt: skip
def test_visible_devices_are_read_as_cuda_reads_them(chosen, visible, two_gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert limits.visible_gpus() == visible


def test_too_little_gpu_memory_gives_smaller_packs_and_then_an_error(two_gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")

    def work(needed):
        taken = int(os.environ.get("TAKEN", 0)) + needed
        os.environ["TAKEN"] = str(taken)
        if taken > 2:
            raise OutOfGPUMemory("Too large.")
        report(steps=0)
        return os.environ["CUDA_VISIBLE_DEVICES"]

    needs = [1] * 8 + [3]
    tasks = [Task(n, work, {"needed": need}, gpu=True, pack=8, kin=need, **LIGHT) for n, need in enumerate(needs)]
    *small, large = run(*tasks)
    assert [(outcome.value, outcome.attempts) for outcome in small] == [("1", n) for n in (1, 1, 2, 2, 3, 3, 2, 2)]
    assert large.attempts == 1 and "Too large." in large.error


class Mine(PPO):
    pass


@pytest.mark.parametrize(
    ("alg", "env", "options", "reason"),
    [
        (Mine, "CartPole-v1", {}, "algorithm is not built in"),
        ("ppo", Match, {}, "env or its wrappers"),
        ("ppo", "CartPole-v1", {"wrappers": ["FlattenObservation"]}, "env or its wrappers"),
        ("ppo", "CartPole-v1", {"callbacks": Callback()}, "callbacks"),
        ("ppo", "CartPole-v1", {"max_wall_time": 5}, "max_wall_time"),
    ],
)
def test_what_could_leak_between_runs_is_not_packed(alg, env, options, reason, capsys, monkeypatch):
    monkeypatch.setattr("benchsuite.engines.Local.makes_packs", True)
    with pytest.warns(UserWarning, match=f"not packed, because .*{reason}"):
        model = Model(alg, env).compile(2, pack=2, in_process=True, **options)
    model.summary()
    assert reason in capsys.readouterr().out and [task.pack for task in model.tasks] == [1, 1]


def test_the_plan_shows_the_packs(capsys, monkeypatch):
    with pytest.warns(UserWarning, match="no effect with in_process"):
        Model("ppo", "CartPole-v1").compile(5, pack=2, in_process=True).summary()
    assert "pack" not in capsys.readouterr().out
    monkeypatch.setattr("benchsuite.engines.Local.makes_packs", True)
    Model("ppo", "CartPole-v1").compile(5, pack=2, in_process=True).summary()
    assert "5 queued; in 2 packs of 2 and 1 pack of 1" in capsys.readouterr().out


@pytest.mark.parametrize("pack", [0, 33, 1.5, "all", True])
def test_a_bad_size_is_refused(pack):
    with pytest.raises(BadInput, match="pack must be"):
        Model("ppo", "CartPole-v1").compile(pack=pack)


def test_slurm_must_be_asked_for_gpus_and_a_gpu_run_gets_one_rank():
    def compiled(**cluster):
        return Model("ppo", "CartPole-v1").compile(1, 8, device="cuda", cluster=Slurm(**cluster))

    tasks = compiled(gpus=1).tasks
    assert [task.ranks for task in tasks] == [1]
    for options in ({"gres": "gpu:h100:1"}, {"gpus-per-node": 2}):
        Slurm(options=options).check(tasks)
    with pytest.raises(BadInput, match="ask for GPUs"):
        Slurm(options={"gres": "tmp:10G"}).check(tasks)
