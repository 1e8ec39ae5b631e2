"""A real two-node Slurm cluster, in a network namespace of its own so that nothing listens outside."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from chores import wait_until
from support import python, record, script, status

from benchsuite import BadInput, Slurm, load_results
from benchsuite.runs.progress import read_rows

pytestmark = pytest.mark.xdist_group("slurm")  # one cluster serves them all
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MpiDefault=none
StateSaveLocation={0}
SlurmdSpoolDir={0}/%n
SlurmctldPidFile={0}/controller.pid
SlurmdPidFile={0}/%n.pid
SlurmctldLogFile={0}/controller.log
SlurmdLogFile={0}/%n.log
NodeName=one NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=1
NodeName=two NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=1
PartitionName=main Nodes=one,two Default=YES State=UP
"""
# Without a second address, Slurm can't resolve 127.0.0.1. Many interfaces make MPI's addresses as long as on a node
# with several adapters, and MPI finds them in /sys.
START = """
ip link set lo up
ip addr add 127.0.0.2/8 dev lo
for n in $(seq 16); do
    ip link add near$n up type veth peer name far$n && ip link set far$n up && ip addr add 192.0.2.$n/24 dev near$n
done
mkdir sys && mount -t sysfs none sys
for part in class/net devices/virtual/net; do mount --bind sys/$part /sys/$part; done
umount sys
touch ready
slurmctld -D & slurmd -D -N one & slurmd -D -N two & wait
"""
SWEEP = """
import os, sys, time
from benchsuite import Callback, Model, Slurm

API_KEY = "sk-Zx81hQ"

class Witness(Callback):
    affects_results = False
    def on_epoch_end(self, run, row):
        while row["epoch"] == 3 and os.path.exists(f"hold_{run.seed}"):
            time.sleep(0.05)
    def on_run_end(self, run, score):
        assert API_KEY[::-1] == "Qh18xZ-ks"
        with open(f"{run.directory.parents[3]}.made", "a") as file:
            file.write(f"{run.directory}\\n")

folder, action, runs, ranks = sys.argv[1:]
model = Model("ppo", "CartPole-v1", folder).compile(
    int(runs), cores_per_run=int(ranks), callbacks=Witness(), total_steps=320, steps_per_epoch=64, eval_episodes=2,
    cluster=None if action == "local" else Slurm(nodes=2, time="0:30:00", options={"comment": "a b; touch hacked"}),
)
getattr(model, "fit" if action == "local" else action)()
"""
# One run of two ranks, whose MPI fails to start.
FAULTS = """
import sys
from benchsuite import Model, Slurm
from benchsuite.scheduling import mpi

fault = sys.argv[1]
setup = {
    "abort": ["export MPIR_CVAR_CH4_NETMOD=ucx UCX_TLS=missing"],  # the user's choice of UCX stands
    "hang": ["export PYTHONPATH=$PWD/late:$PYTHONPATH"],
}
if fault == "hang":
    mpi.START_LIMIT = 4
cluster = Slurm(nodes=2, mpi="missing" if fault == "plugin" else "pmi2", setup=setup.get(fault, []))
Model("ppo", "CartPole-v1", "runs").compile(cores_per_run=2, total_steps=64, steps_per_epoch=64, cluster=cluster).fit()
"""


class Cluster:
    def __init__(self, namespace, environment):
        self.prefix, self.environment = ["nsenter", "-t", str(namespace), "-n"], environment

    def shell(self, command):
        return subprocess.run(
            [*self.prefix, *command.split()], env=self.environment, capture_output=True, text=True
        ).stdout

    def python(self, *arguments, **options):
        return python(*arguments, prefix=self.prefix, env=self.environment, **options).stdout

    def jobs(self):
        return dict(line.split(",") for line in self.shell("squeue -h -r -o %i,%T").splitlines())

    def drain(self):
        wait_until(lambda: time.sleep(0.3) or not self.jobs(), 120)

    def restart(self, job):
        """Slurm holds a requeued job back for two minutes."""
        wait_until(lambda: time.sleep(0.3) or self.jobs().get(job) == "PENDING")
        self.shell(f"scontrol update JobId={job} StartTime=now")


@pytest.fixture(scope="module")
def daemons(tmp_path_factory):
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "ip"))) or os.geteuid():
        pytest.skip("needs root, and Debian's slurmctld, slurmd, slurm-client and iproute2")
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder))
    environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
    holder = psutil.Popen(
        ["unshare", "-nm", "sh", "-c", START],
        cwd=folder,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    running = Cluster(holder.pid, environment)
    try:
        wait_until((folder / "ready").exists)
        wait_until(lambda: running.shell("sinfo -h -o %D,%T").strip() == "2,idle")
        yield running
    finally:
        for process in [*holder.children(recursive=True), holder]:
            process.kill()


@pytest.fixture
def cluster(daemons):
    yield daemons
    daemons.shell("scancel --user=root")
    daemons.drain()  # or step daemons would linger


def records(folder):
    return [record(path) for path in load_results(folder).runs.path]


def epochs(folder, seed):
    return sum(len(read_rows(path)) for path in Path(folder).glob(f"*/*/*/seed_{seed}/progress.csv"))


def test_a_sweep_on_two_nodes_equals_the_local_one_also_when_jobs_are_cancelled_and_requeued(cluster, tmp_path):
    main = script(tmp_path, SWEEP)
    python(main, "local", "local", 12, 1)
    assert "12 runs in 2 jobs" in cluster.python(main, "calm", "fit", 12, 1)
    assert {status(path)["history"][0]["host"] for path in load_results("calm").runs.path} == {"one", "two"}

    for seed in (2, 3):
        Path(f"hold_{seed}").touch()
    cluster.python(main, "rough", "submit", 12, 1)
    wait_until(lambda: epochs("rough", 2) == epochs("rough", 3) == 2)
    assert "Slurm jobs: 2 running" in cluster.python("-m", "benchsuite", "status", "rough")
    cancelled, requeued = sorted(cluster.jobs())
    cluster.shell(f"scancel {cancelled}")
    cluster.shell(f"scontrol requeue {requeued}")
    wait_until(lambda: len(load_results("rough").filter(status="stopped")) == 2)
    for seed in (2, 3):
        Path(f"hold_{seed}").unlink()
    cluster.restart(requeued)
    cluster.drain()
    assert records("local") == records("calm") == records("rough") and len(records("local")) == 12
    assert [len(Path(f"{folder}.made").read_text().split()) for folder in ("calm", "rough")] == [12, 12]
    assert not Path("hacked").exists()
    assert not [path for path in Path("rough").rglob("*") if path.is_file() and b"sk-Zx81hQ" in path.read_bytes()]


def test_a_job_requeues_itself_before_its_time_limit_and_can_be_cancelled(cluster, tmp_path):
    Path("hold_0").touch()
    cluster.python(script(tmp_path, SWEEP), "runs", "submit", 1, 1)
    wait_until(lambda: epochs("runs", 0) == 2)
    (job,) = cluster.jobs()
    cluster.shell(f"scancel --signal=USR2 {job}")  # the warning that Slurm sends
    wait_until(lambda: time.sleep(0.3) or cluster.jobs().get(job) == "PENDING")
    assert list(load_results("runs").runs.status) == ["stopped"] and list(Path("runs").rglob("epoch_000000002*"))
    assert "Cancelled 1 job" in cluster.python("-m", "benchsuite", "cancel", "runs")
    cluster.drain()


def test_an_idle_job_takes_over_the_run_of_a_dead_node(cluster, tmp_path):
    Path("hold_0").touch()
    cluster.python(script(tmp_path, SWEEP), "runs", "submit", 2, 1)
    wait_until(lambda: epochs("runs", 0) == 2 and epochs("runs", 1) == 5)
    (run,) = load_results("runs").filter(seed=0).runs.path
    cluster.shell(f"scancel --signal=KILL {min(cluster.jobs())}")
    wait_until(lambda: status(run)["attempts"] == 2)
    Path("hold_0").unlink()
    cluster.drain()
    assert status(run)["status"] == "done" and {attempt["host"] for attempt in status(run)["history"]} == {"one", "two"}


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_one_run_spans_two_nodes(cluster, tmp_path):
    main = script(tmp_path, SWEEP)
    python(main, "local", "local", 1, 2)
    cluster.python(main, "wide", "fit", 1, 2)
    assert records("wide") == records("local")


@pytest.mark.parametrize(
    ("fault", "cause", "ending"),
    [
        ("abort", "UCX .*no usable transports", "MPI did not start (exit code"),
        ("plugin", "srun: error: .*missing", "Slurm(mpi='missing')"),
        ("hang", "rank 1 is stuck", "MPI did not start within 4 s"),
    ],
)
@pytest.mark.alone
def test_a_failed_mpi_start_ends_its_job_with_the_cause(cluster, tmp_path, fault, cause, ending):
    Path("late").mkdir()
    stuck = """
        import os, time
        if os.environ.get("PMI_RANK") == "1":
            print("rank 1 is stuck", flush=True)
            time.sleep(999)
        """
    script("late", stuck, "sitecustomize.py")
    said = python(script(tmp_path, FAULTS), fault, prefix=cluster.prefix, env=cluster.environment, code=1).stderr
    assert re.search(cause, said) and ending in said
    assert list(load_results("runs").runs.status) == ["failed"] and not cluster.jobs()


def test_a_job_submitted_from_inside_another_inherits_only_the_users_settings(cluster, tmp_path):
    main = script(
        tmp_path,
        """
        import os
        from benchsuite import Model, Slurm

        before = dict(os.environ)
        model = Model("ppo", "CartPole-v1").compile(cluster=Slurm(setup=["env > inherited", "exit"]))
        model.submit()
        assert os.environ["SLURM_STEP_ID"] == before["SLURM_STEP_ID"] and "PMI_FD" in os.environ
        """,
    )
    settings = {"SBATCH_ACCOUNT": "lab", "PMIX_MCA_gds": "hash"}
    outer = [*cluster.prefix, "srun", "--mpi=pmi2", "--cpu-bind=none", "--distribution=cyclic", "--label"]
    python(main, prefix=outer, env=cluster.environment | settings)
    cluster.drain()
    inherited = dict(re.findall(r"^(\w+)=(.*)", Path("inherited").read_text(), re.MULTILINE))
    leaks = ("PMI_", "SRUN_", "SLURM_STEP", "SLURM_SRUN", "SLURM_CPU_BIND", "SLURM_DISTRIBUTION", "SLURM_LABELIO")
    assert [name for name in inherited if name.startswith(leaks)] == []
    assert inherited["SLURM_JOB_ACCOUNT"] == "lab" and inherited["PMIX_MCA_gds"] == "hash"


def test_a_dry_run_estimates_the_cost_without_a_cluster():
    output = python(
        "-m",
        "benchsuite",
        "train",
        "ppo",
        "CartPole-v1",
        "--num-runs",
        500,
        "--slurm",
        "nodes=4,time=1:00:00",
        "--dry-run",
    ).stdout
    hours, megabytes = (
        float(output.split(f" {unit}")[0].split()[-1].replace(",", "")) for unit in ("core-hours", "MB")
    )
    assert "4 Slurm nodes" in output and 0.05 < hours < 50 and 100 < megabytes < 1000 and not Path("runs").exists()


def test_times_and_what_goes_into_a_job_script():
    assert [Slurm(time=time).minutes for time in (90, "90", "10:30", "12:00:00", "2-0", "1-1:30")] == [
        90,
        90,
        11,
        720,
        2880,
        1530,
    ]
    for options in (
        {"partition": "a\ntouch hacked"},
        {"options": {"mem\n": 1}},
        {"time": "soon"},
        {"time": 1},
        {"nodes": 0},
    ):
        with pytest.raises(BadInput):
            Slurm(**options)
