"""The scheduler, with real processes and real MPI ranks, and no RL."""

import ctypes
import gc
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from itertools import combinations
from pathlib import Path

import psutil
import pytest
from chores import gathered, span, wait_until
from support import alive, python, script, two_cores

from benchsuite import Scheduler, Task
from benchsuite.scheduling import cores, limits, mpi, report

pytestmark = pytest.mark.alone
OPEN_MPI = next(Path("/usr/lib").glob("*/libmpi.so.40"), None) if shutil.which("mpiexec.openmpi") else None
open_mpi = pytest.mark.skipif(not OPEN_MPI, reason="needs Debian's openmpi-bin")


def run(*tasks, num_cores=None):
    for task in tasks:  # else torch, which this process has, is imported for them
        task.preload = task.preload or ("os",)
    return Scheduler(num_cores).fill(tasks).run()


def test_outcomes_come_in_order_and_each_task_fails_alone():
    class Local:
        value = 5

    outcomes = run(
        Task("raises", lambda: 1 / 0),
        Task("exits", lambda: sys.exit(3)),
        Task("vanishes", lambda: os._exit(4)),
        Task("segfaults", lambda: ctypes.string_at(0)),
        Task("unsendable", lambda lock: 0, {"lock": threading.Lock()}),
        Task("unreturnable", threading.Lock),
        Task("works", lambda x: (Local(), bytes(x)), {"x": 5_000_000}),
    )
    assert [outcome.status for outcome in outcomes] == ["failed"] * 6 + ["done"]
    for outcome, words in zip(
        outcomes, ["ZeroDivisionError", "exit(3)", "code 4", "SIGSEGV", "can't be sent", "cannot pickle"]
    ):
        assert words in outcome.error
    assert "Traceback" in outcomes[0].error
    assert isinstance(outcomes[-1].value[0], Local) and len(outcomes[-1].value[1]) == 5_000_000


@two_cores
def test_cores_are_exclusive_and_refilled_at_once():
    outcomes = run(
        Task(0, span, {"seconds": 1.5}),
        Task(1, gathered, ranks=2),
        *(Task(i, span, {"seconds": 0.05}) for i in range(2, 6)),
        num_cores=2,
    )
    spans = [outcome.value for outcome in outcomes if outcome.id != 1]
    assert all(
        outcome.value[2] == set(outcome.cores) and len(outcome.cores) == 1 for outcome in outcomes if outcome.id != 1
    )
    assert all(a[2] != b[2] or a[1] <= b[0] or b[1] <= a[0] for a, b in combinations(spans, 2))
    assert max(short[1] for short in spans[1:]) < spans[0][1]  # they passed the task that needs both cores
    assert len({item[3] for item in spans}) == 5
    assert outcomes[1].value == [({core}, []) for core in outcomes[1].cores]  # a core per rank, and no network socket


@two_cores
def test_two_mpi_tasks_run_side_by_side(tmp_path, monkeypatch):
    """A machine with fewer than four cores is told that it has four.

    Its ranks then report where they would be pinned.
    """
    real = limits.usable_cores() >= 4
    if not real:
        monkeypatch.setattr(limits, "usable_cores", lambda: 4)
        monkeypatch.setattr(cores, "allowed_cpus", lambda: [100, 101, 102, 103])
        script(
            tmp_path,
            "import os\nmask = []\nos.sched_setaffinity = lambda _, cpus: "
            "mask.append(set(cpus))\nos.sched_getaffinity = lambda _: mask[-1]",
            "sitecustomize.py",
        )
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def meet(own, other):
        (tmp_path / own).touch()
        wait_until((tmp_path / other).exists)
        return gathered()

    first, second = run(
        Task(0, meet, {"own": "a", "other": "b"}, 2), Task(1, meet, {"own": "b", "other": "a"}, 2), num_cores=4
    )
    masks = [mask for mask, _ in first.value + second.value]
    assert list(map(len, masks)) == [1] * 4 and len(set.union(*masks)) == 4


@two_cores
@pytest.mark.parametrize(
    ("fault", "words"), [("raise", "On rank 1:.*KeyError"), ("segfault", "Rank 1 was killed by SIGSEGV")]
)
def test_a_failing_rank_ends_the_task_while_the_other_waits(fault, words, tmp_path):
    def work():
        from mpi4py import MPI

        if MPI.COMM_WORLD.rank == 1:
            (tmp_path / "when").write_text(str(time.time()))
            {}[fault] if fault == "raise" else ctypes.string_at(0)
        MPI.COMM_WORLD.allreduce(1)

    shared_memory = set(Path("/dev/shm").glob("mpich*"))
    (outcome,) = run(Task(0, work, ranks=2))
    assert re.search(words, outcome.error, re.DOTALL)
    assert time.time() - float((tmp_path / "when").read_text()) < 5
    assert set(Path("/dev/shm").glob("mpich*")) <= shared_memory


@two_cores
@open_mpi
def test_a_sites_own_mpi_works_and_a_mismatch_is_caught(monkeypatch):
    def version():
        from mpi4py import MPI

        return MPI.get_vendor()[0], MPI.COMM_WORLD.allreduce(1)

    monkeypatch.setenv("BENCHSUITE_MPIEXEC", "mpiexec.openmpi --allow-run-as-root")
    assert "does not match the MPI library" in run(Task(0, version, ranks=2))[0].error
    monkeypatch.setenv("MPI4PY_LIBMPI", str(OPEN_MPI))
    assert run(Task(0, version, ranks=2))[0].value == ("Open MPI", 2)
    monkeypatch.delenv("BENCHSUITE_MPIEXEC")
    assert "sees a world of 1" in run(Task(0, version, ranks=2))[0].error


@open_mpi
def test_only_the_bundled_mpi_is_told_which_network_to_use():
    code = "import os, benchsuite.scheduling.mpi as mpi; mpi.prepare_for_srun(); print(os.getenv('MPICH_CH4_NETMOD'))"
    assert python("-c", code).stdout == "ofi\n"
    assert python("-c", code, env=os.environ | {"MPI4PY_LIBMPI": str(OPEN_MPI)}).stdout == "None\n"


@two_cores
@open_mpi
def test_a_sites_launcher_neither_binds_ranks_nor_counts_their_cores(monkeypatch):
    """To try another Open MPI than Debian's, put its `mpiexec.openmpi` first on the PATH."""
    monkeypatch.setenv("BENCHSUITE_MPIEXEC", "mpiexec.openmpi --allow-run-as-root")
    command, environment = mpi.launcher()
    for ranks in (2, os.cpu_count() + 1):
        look = ["-n", str(ranks), "grep", "Cpus_allowed:", "/proc/self/status"]
        masks = subprocess.check_output([*command, *look], env=os.environ | environment, text=True)
        assert masks == subprocess.check_output(look[2:], text=True) * ranks


@two_cores
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("os.environ['UCX_TLS'] = 'missing'", "no usable transports.*MPI did not start"),
        ("print('stuck', flush=True); time.sleep(999)", "stuck.*MPI did not start within 3 s"),
    ],
)
def test_a_failed_mpi_start_ends_the_task_with_its_cause(fault, words, tmp_path, monkeypatch):
    script(tmp_path, f"import os, time\nif os.environ.get('PMI_RANK') == '1':\n    {fault}", "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    if "sleep" in fault:
        monkeypatch.setattr(mpi, "START_LIMIT", 3)
    Path("output").write_text("from an earlier attempt\n")
    (outcome,) = run(Task(0, int, ranks=2, output="output"))
    assert re.search(words, outcome.error, re.DOTALL) and "earlier" not in outcome.error


def test_each_worker_has_one_thread_and_its_own_random_numbers():
    def look():
        import numpy as np
        import torch

        np.ones((300, 300)) @ np.ones((300, 300)), torch.ones(300, 300) @ torch.ones(300, 300)
        return psutil.Process().num_threads(), np.random.random(), torch.rand(()).item()

    first, second = (
        outcome.value for outcome in run(*(Task(i, look, preload=("torch", "numpy.random")) for i in range(2)))
    )
    assert first[0] == second[0] == 1 and first[1] != second[1] and first[2] != second[2]


@two_cores
def test_only_allowed_cpus_are_used():
    everything = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(everything)})
    try:
        assert run(Task(0, span, {"seconds": 0}))[0].value[2] == {max(everything)}
    finally:
        os.sched_setaffinity(0, everything)


def test_without_an_affinity_call_tasks_run_unpinned(tmp_path):
    script(
        tmp_path,
        "import os, posix\nfor module in os, posix: del module.sched_setaffinity, module.sched_getaffinity",
        "sitecustomize.py",
    )
    code = (
        "from benchsuite import Scheduler, Task; import os; print(Scheduler(1).fill([Task(0, lambda: "
        "hasattr(os, 'sched_setaffinity'))]).run()[0].value)"
    )
    assert python("-c", code, env=os.environ | {"PYTHONPATH": str(tmp_path)}).stdout == "False\n"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 2),
        (
            "3:cpu,cpuacct:/a",
            {"cpu,cpuacct/a/cpu.cfs_quota_us": "50000", "cpu,cpuacct/a/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
    ],
)
def test_cores_are_the_least_of_affinity_and_quota(membership, files, expected, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "allowed_cpus", lambda: list(range(8)))
    assert Scheduler().num_cores == expected


def test_physical_cores_come_first_a_task_stays_on_one_node_and_pools_avoid_each_other(tmp_path, monkeypatch):
    for cpu in range(8):  # cores 0 to 3 with hyperthreads 4 to 7; even ones on node 0
        (tmp_path / f"cpu{cpu}/node{cpu % 2}").mkdir(parents=True)
        (tmp_path / f"cpu{cpu}/topology").mkdir()
        (tmp_path / f"cpu{cpu}/topology/thread_siblings_list").write_text(f"{cpu % 4},{cpu % 4 + 4}")
    monkeypatch.setattr(cores, "CPU_ROOT", tmp_path)
    monkeypatch.setattr(cores, "allowed_cpus", lambda: list(range(8)))
    first, second = cores.CorePool(8), cores.CorePool(8)
    assert {first.take(2), second.take(2)} == {(0, 2), (1, 3)}
    assert set(second.take(4)) == {4, 5, 6, 7}
    assert first.take(1)[0] not in (0, 2)  # with none idle, it shares


@two_cores
def test_two_schedulers_take_different_cores(tmp_path):
    def hold():
        inner = "from benchsuite import Scheduler, Task; print(*Scheduler(1).fill([Task(0, int)]).run()[0].cores)"
        return int(python("-c", inner, preexec_fn=lambda: os.sched_setaffinity(0, everything)).stdout)

    everything = os.sched_getaffinity(0)
    (outcome,) = run(Task(0, hold), num_cores=1)
    assert outcome.value not in outcome.cores


@two_cores
def test_fewer_tasks_start_when_memory_is_short(monkeypatch):
    def hungry():
        held = b"x" * 150_000_000
        return span(0.2), len(held)

    monkeypatch.setattr(limits, "available_memory", lambda: 100_000_000)
    declared = [
        outcome.value for outcome in run(*(Task(i, span, {"seconds": 0.2}, memory=90_000_000) for i in range(2)))
    ]
    assert declared[0][1] <= declared[1][0]
    learned = [outcome.value[0] for outcome in run(*(Task(i, hungry) for i in range(5)))]
    assert learned[3][1] <= learned[4][0]


def test_deaths_are_retried_and_exceptions_are_not(tmp_path):
    def dies_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "second try"

    outcomes = run(
        Task(0, dies_once, retries=2), Task(1, lambda: 1 / 0, retries=2), Task(2, lambda: bytearray(1 << 60), retries=2)
    )
    assert [(outcome.status, outcome.attempts) for outcome in outcomes] == [("done", 2), ("failed", 1), ("failed", 3)]


def test_time_limit_and_watchdog():
    def busy():
        for _ in range(30):
            time.sleep(0.05)
            report()

    slow, stuck, steady = run(
        Task(0, busy, time_limit=0.5), Task(1, span, {"seconds": 99}, stall_limit=0.5), Task(2, busy, stall_limit=1)
    )
    assert "time limit of 0.5 s" in slow.error and "no progress for 0.5 s" in stuck.error and steady.status == "done"


def test_the_sweep_outlives_the_process_that_forks_workers():
    killer, after = run(
        Task(0, lambda: os.kill(os.getppid(), signal.SIGKILL) or time.sleep(9)), Task(1, lambda: 1), num_cores=1
    )
    assert "forks the workers" in killer.error and after.value == 1


def test_gpus_are_shared_out_evenly(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ValueError, match="needs a GPU"):
        Scheduler().fill([Task(0, int, gpu=True)])
    script(tmp_path, "#!/bin/sh\necho GPU-a; echo GPU-b", "nvidia-smi").chmod(0o755)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    given = [
        outcome.value
        for outcome in run(*(Task(i, lambda: os.environ["CUDA_VISIBLE_DEVICES"], gpu=True) for i in range(2)))
    ]
    assert given == ["GPU-a", "GPU-b" if Scheduler().num_cores > 1 else "GPU-a"]


def test_in_process_runs_in_this_process():
    first, second = Scheduler(in_process=True).fill([Task(0, os.getpid), Task(1, lambda: 1 / 0)]).run()
    assert first.value == os.getpid() and "ZeroDivisionError" in second.error


def test_many_tasks_leave_no_descriptors_or_processes():
    gc.collect()
    own = psutil.Process()
    before = own.num_fds(), own.children()
    assert all(outcome.status == "done" for outcome in run(*(Task(i, int) for i in range(300))))
    assert (own.num_fds(), own.children()) == before


@two_cores
@pytest.mark.parametrize("signals", [[signal.SIGKILL], [signal.SIGINT, signal.SIGINT]])
def test_nothing_survives_a_kill_or_a_second_ctrl_c_while_ranks_wait(signals, tmp_path):
    main = script(
        tmp_path,
        """
        import pathlib, subprocess, time
        from benchsuite import Scheduler, Task
        def work():
            from mpi4py import MPI
            if MPI.COMM_WORLD.rank:
                child = subprocess.Popen(["sleep", "999"])
                pathlib.Path("waiting").touch()
                time.sleep(999)
            MPI.COMM_WORLD.Barrier()
        Scheduler(2).fill([Task(0, work, ranks=2)]).run()
        """,
    )
    process = subprocess.Popen([sys.executable, main], stderr=subprocess.DEVNULL)
    wait_until((tmp_path / "waiting").exists)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    assert len(family) >= 7
    assert not [item for member in family for item in member.net_connections("inet")]
    for number in signals:
        process.send_signal(number)
        time.sleep(0.3)
    wait_until(lambda: not alive(family), 4)
    process.wait()


@two_cores
def test_a_task_ends_with_its_ranks_though_the_bundled_launcher_lingers(tmp_path, monkeypatch):
    (command,), environment = mpi.launcher()
    lingering = [shutil.which("sh"), "-c", f'"$@"; sleep 30; touch {tmp_path}/waited', "sh", command]
    monkeypatch.setattr(mpi, "launcher", lambda: (lingering, environment))
    monkeypatch.setattr("benchsuite.scheduling.processes.EXIT_GRACE", 60)
    assert run(Task(0, int, ranks=2))[0].status == "done" and not (tmp_path / "waited").exists()


@two_cores
def test_an_error_of_mpi_is_retried_since_it_may_be_the_first_sign_of_a_killed_rank(tmp_path):
    def work():
        from mpi4py import MPI

        if MPI.COMM_WORLD.rank == 0 and not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            raise MPI.Exception(MPI.ERR_OTHER)
        return MPI.COMM_WORLD.allreduce(1)

    (outcome,) = run(Task(0, work, ranks=2, retries=1))
    assert (outcome.value, outcome.attempts) == (2, 2)


@two_cores
def test_ranks_do_not_wait_for_imports_that_only_forked_workers_use(tmp_path, monkeypatch):
    script(tmp_path, f"open({str(tmp_path / 'imports')!r}, 'a').write('x')", "heavy.py")
    monkeypatch.syspath_prepend(tmp_path)
    for ranks in (2, 1):
        assert run(Task(0, int, ranks=ranks, preload=("heavy",)))[0].status == "done"
        assert (tmp_path / "imports").exists() == (ranks == 1)
