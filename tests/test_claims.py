"""Claims between hosts that don't see each other's locks."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from chores import wait_until
from support import script

from benchsuite.runs import claims
from benchsuite.runs.claims import Claim, Claimed, is_claimed

# Its locks exclude nobody here, as if it had another kernel.
OTHER_HOST = """
import fcntl, socket, sys
from pathlib import Path
from benchsuite.runs import claims
fcntl.lockf = lambda *_: None
socket.gethostname = lambda: sys.argv[1]
claims.RENEWAL_SECONDS = 0.02
"""
HOLDER = """
with claims.Claim(Path(".claim")) as claim:
    print("held", flush=True)
    input()
    print(claim.holds(), flush=True)
"""


@pytest.fixture
def holder():
    command = [sys.executable, "-c", OTHER_HOST + HOLDER, "other"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "held\n"
        yield process
        process.kill()


def age_lease(seconds):
    (lease,) = Path().glob(".claim.*")
    os.utime(lease, (time.time() - seconds,) * 2)
    return lease


def is_refused(path):
    try:
        with Claim(path):
            return False
    except Claimed:
        return True


def test_another_hosts_claim_holds_while_it_lives_and_ends_with_its_release(holder):
    path = Path(".claim")
    lease = age_lease(1000)
    wait_until(lambda: time.time() - lease.stat().st_mtime < 100)  # it is renewed, though its holder is blocked
    assert is_claimed(path) and is_refused(path)
    assert holder.communicate("\n")[0] == "True\n"
    assert not is_claimed(path) and not is_refused(path)
    assert os.listdir() == [".claim"]


def test_a_silent_host_is_replaced_only_when_its_lease_is_over_and_then_knows_it(holder):
    path = Path(".claim")
    holder.send_signal(signal.SIGSTOP)
    os.waitpid(holder.pid, os.WUNTRACED)
    age_lease(claims.LEASE_SECONDS - 20)
    assert is_claimed(path) and is_refused(path)
    age_lease(claims.LEASE_SECONDS + 1)
    assert not is_claimed(path)
    with Claim(path) as claim:
        holder.send_signal(signal.SIGCONT)
        assert holder.communicate("\n")[0] == "False\n"
        assert claim.holds()


def test_a_host_whose_clock_is_ahead_of_the_file_systems_steals_nothing(holder, monkeypatch):
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert is_refused(Path(".claim"))


def test_hosts_that_race_never_hold_a_claim_together():
    counting = """
for _ in range(100):
    with claims.Claim(Path(".claim"), wait=True):
        count = int(Path("count").read_text())
        Path("count").write_text(str(count + 1))
"""
    Path("count").write_text("0")
    meeting = "print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    hosts = [subprocess.Popen([sys.executable, "-c", OTHER_HOST + meeting + counting, name], **pipes) for name in "abc"]
    for host in hosts:
        host.stdout.readline()
    for host in hosts:
        host.stdin.write(b"\n")
    for host in hosts:
        host.communicate()
    assert Path("count").read_text() == "300"


def test_a_file_system_without_locks_has_leases_alone(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "lockf", refuse)
    same_file = Path(".claim").absolute()
    with Claim(Path(".claim")):
        assert is_claimed(same_file) and is_refused(same_file)
    assert not is_claimed(same_file) and not is_refused(same_file)


@pytest.fixture
def mounts(tmp_path):
    """Two FUSE mounts of one folder. Each has locks of its own, as two nodes have on default BeeGFS."""
    if not shutil.which("bindfs") or os.geteuid():
        pytest.skip("needs root and Debian's bindfs")
    (tmp_path / "store").mkdir()
    mounted = []
    try:
        for folder in (tmp_path / "one", tmp_path / "two"):
            folder.mkdir()
            if subprocess.run(["bindfs", tmp_path / "store", folder]).returncode:
                pytest.skip("needs FUSE")
            mounted.append(folder)
        yield mounted
    finally:
        for folder in mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def test_two_sweeps_with_locks_of_their_own_make_each_run_once(mounts, tmp_path):
    with open(mounts[0] / "probe", "w") as first, open(mounts[1] / "probe", "w") as second:
        for file in (first, second):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # shared locks would refuse the second
    main = script(
        tmp_path,
        """
        import os, sys, time
        from benchsuite import Model

        def train(run):
            with open("made", "a") as file:
                file.write(f"{run.seed} ")
            while os.path.getsize("made") < 4:  # until the other sweep has begun a run too
                time.sleep(0.01)
            return run.seed

        model = Model(train, "CartPole-v1", sys.argv[1]).compile(4, in_process=True)
        assert list(model.fit(quiet=True).runs.score) == [0, 1, 2, 3]
        """,
    )
    sweeps = [subprocess.Popen([sys.executable, main, folder]) for folder in mounts]
    try:
        assert [sweep.wait(120) for sweep in sweeps] == [0, 0]
    finally:
        for sweep in sweeps:
            sweep.kill()
    assert sorted(Path("made").read_text().split()) == list("0123")
