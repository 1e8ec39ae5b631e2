"""The Ray engine on a real cluster, whose second node sees the log folders and not the project."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from copy import copy
from importlib.util import find_spec
from pathlib import Path

import cloudpickle
import pytest
from chores import wait_until
from ray_cluster import ADDRESS, CLIENT_ADDRESS, IS_POSSIBLE, RayCluster
from support import TINY, fit_here, python, record, script, status
from toys import Match, match_dataset

from benchsuite import BadInput, Model, Ray, Scheduler, load_results
from benchsuite.cli import main
from benchsuite.engines.ray import workspace
from benchsuite.runs.progress import read_rows

pytestmark = pytest.mark.xdist_group("ray")  # one cluster serves them all
POLES = """
import os
from pathlib import Path
from gymnasium.envs.classic_control import CartPoleEnv

class Pole(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.length = float(Path("length.txt").read_text())
        self.gravity = float(os.environ["GRAVITY"]) + float(os.environ.get("WIND", 0))
        self.force_mag = float(os.environ.get("RAY_COUNT", 10))
        self.unused = "PROJECT/length.txt"
"""
SWEEP = """
import os, sys, time
from benchsuite import Callback, Model, Ray
from poles import Pole

API_KEY = "sk-Zx81hQ"
folder, address = sys.argv[1:]

class Witness(Callback):
    affects_results = False
    def on_epoch_end(self, run, row):
        while row["epoch"] == 3 and os.path.exists(f"{folder}.hold_{os.uname().nodename}"):
            time.sleep(0.05)
    def on_run_end(self, run, score):
        assert API_KEY[::-1] == "Qh18xZ-ks" and len(os.sched_getaffinity(0)) == 1
        open(f"made_{run.seed}", "w").close()

Model("ppo", Pole, folder).compile(
    4, callbacks=Witness(), total_steps=320, steps_per_epoch=64, eval_episodes=2, checkpoint_every=0,
    cluster=None if address == "local" else Ray(address),
).fit()
assert "ray" not in sys.modules
"""
WAITING = """
import os, time
from benchsuite import Model

def create_tasks():
    return Model(wait, "CartPole-v1").compile(cores_per_run=2, device="cuda").tasks

def wait(run):
    run.log(gpu=int(os.environ["CUDA_VISIBLE_DEVICES"]), ranks=run.ranks)
    time.sleep(999)
"""
SEARCH = """
import sys
from benchsuite import Model, Ray

model = Model("ppo", "CartPole-v1").compile(total_steps=512, steps_per_epoch=256, cluster=Ray(sys.argv[1], cores=1))
model.search({"gamma": [0.9, 0.99]}, trials=2, rungs=2, reduction=2, confirm=0)
"""


@pytest.fixture(scope="module")
def daemons(tmp_path_factory):
    if not IS_POSSIBLE or not find_spec("ray"):
        pytest.skip("needs root, Debian's iproute2 and the ray extra")
    running = RayCluster()
    running.private = tmp_path_factory.mktemp("private")
    try:
        running.add("one", f"--ray-client-server-port={CLIENT_ADDRESS[-5:]}")
        running.add("two", hidden=running.private, WIND="5")
        yield running
    finally:
        running.close()


def add_wide_node(cluster):
    """Ray takes its word for the GPUs."""
    if "three" not in cluster.nodes:
        cluster.add("three", "--num-cpus=2", "--num-gpus=2", hidden=cluster.private, CUDA_VISIBLE_DEVICES="4,7")


def inside(cluster, *arguments, **options):
    return python(*arguments, prefix=cluster.prefix, env=cluster.environment, **options)


def records(folder):
    return [record(path) for path in load_results(folder).runs.path]


def held_runs(folder):
    """By host, the runs that wait in their third epoch."""
    runs = [path.parent for path in folder.rglob("progress.csv") if len(read_rows(path)) == 2]
    return {status(run)["history"][-1]["host"]: run for run in runs}


def test_a_node_that_cant_see_the_log_folder_is_named_before_any_run_starts(daemons):
    folder = daemons.private / "runs"
    experiment = script(".", f"{{algorithms: ppo, envs: CartPole-v1, log_dir: {folder}, ray: '{ADDRESS}'}}", "e.yaml")
    said = inside(daemons, "-m", "benchsuite", "run", experiment, code=2)
    assert re.search(rf"The Ray node (two|three) \(192.0.2.\d\) can't see the log folder {folder}", said.stderr)
    assert not list(folder.rglob("status.json"))


def test_a_sweep_that_loses_a_node_and_gains_one_equals_the_local_one(daemons, tmp_path):
    project, rough = daemons.private / "project", tmp_path / "rough"
    project.mkdir()
    script(project, POLES.replace("PROJECT", str(project)), "poles.py")
    (project / "length.txt").write_text("0.6")
    sweep = script(project, SWEEP)
    options = {"cwd": project, "env": daemons.environment | {"GRAVITY": "9", "RAY_COUNT": "12"}}
    for host in ("one", "two"):
        Path(f"rough.hold_{host}").touch()
    command = [*daemons.prefix, sys.executable, sweep, rough, ADDRESS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as user:
        try:
            wait_until(lambda: user.poll() is not None or len(held_runs(rough)) == 2, 150)
            assert user.poll() is None, user.stdout.read()
            orphan = held_runs(rough)["two"]
            daemons.kill("two")
            add_wide_node(daemons)
            wait_until(lambda: len(list(rough.rglob("evaluation.csv"))) == 2, 150)
            assert status(orphan)["attempts"] == 1  # the lost node's lease has not run out yet
            for lease in orphan.glob(".claim.*"):
                os.utime(lease, (0, 0))
            wait_until(lambda: status(orphan)["status"] == "done")
            Path("rough.hold_one").unlink()
            said = user.communicate(timeout=60)[0]
        finally:
            user.kill()
    assert user.returncode == 0 and "The Ray node two (192.0.2.2) was lost" in said and "[4/4] done" in said, said
    assert [attempt["host"] for attempt in status(orphan)["history"]] == ["two", "three"]
    assert len(list(project.glob("made_*"))) == 1 and len(list(rough.glob(".ray/*/written/**/made_*"))) == 3
    assert not [path for path in rough.rglob("*") if path.is_file() and b"sk-Zx81hQ" in path.read_bytes()]

    python(sweep, tmp_path / "local", "local", **options)
    assert records("local") == records(rough) and len(records(rough)) == 4
    for here, there in zip(*(load_results(folder).runs.path for folder in ("local", rough))):
        assert Path(here).parts[-4:] == Path(there).parts[-4:]
        assert status(here)["inputs"] == status(there)["inputs"] and not status(there).get("notes")


@pytest.mark.skipif(Scheduler().num_cores < 2, reason="needs two cores")
def test_a_detached_job_with_ranks_and_gpus_shows_in_status_and_can_be_cancelled(daemons, capsys):
    add_wide_node(daemons)
    command = ["-m", "benchsuite", "run", script(".", WAITING), "--ray", f"{ADDRESS},gpus_per_run=0.5", "--detach"]
    assert "Started the job" in inside(daemons, *command).stdout
    (run,) = wait_until(lambda: [path.parent for path in Path("runs").rglob("progress.csv") if read_rows(path)], 100)
    (row,) = read_rows(run / "progress.csv")
    assert row["gpu"] in ("4", "7") and row["ranks"] == "2" and len(set(status(run)["history"][0]["cores"])) == 2
    assert "Ray jobs: 1 running" in command_output(capsys, "status", "runs")
    assert "Cancelled 1 job" in command_output(capsys, "cancel", "runs")
    wait_until(lambda: Ray.jobs(Path("runs")) == {})
    assert status(run)["status"] == "stopped"


def command_output(capsys, *arguments):
    with suppress(SystemExit):
        main(list(arguments))
    return capsys.readouterr().out


def test_a_search_through_the_client_server_pauses_and_resumes_runs(daemons):
    inside(daemons, script(".", SEARCH), CLIENT_ADDRESS)
    attempts = {(status(path)["status"], status(path)["attempts"]) for path in load_results("runs").runs.path}
    assert attempts == {("stopped", 1), ("done", 2)}


def test_a_projects_copy_has_its_files_and_links_but_no_environment_runs_or_keys(tmp_path, monkeypatch):
    home = tmp_path / "home"
    for name in ("levels/a.txt", "levels/.hidden", "venv/pyvenv.cfg", ".ssh/key", "levels/.git/HEAD", "runs/old"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(name)
    (home / "first").symlink_to(home / "levels/a.txt")
    (home / "data").symlink_to("../elsewhere")
    (tmp_path / "elsewhere").write_text("shared")
    (home / "linked.py").symlink_to(tmp_path / "elsewhere")
    monkeypatch.setenv("HOME", str(home))
    project = workspace.Workspace(home, [], [home, home / "levels"], [], {})

    workspace.unpack(project.pack(shared=[home / "runs"]), tmp_path / "node")
    there = workspace.moved(home, tmp_path / "node", project.folders)
    assert sorted(os.listdir(there)) == ["data", "first", "levels", "linked.py", "runs"]
    assert (
        sorted(os.listdir(there / "levels")) == [".hidden", "a.txt"] and (there / "first").read_text() == "levels/a.txt"
    )
    links = [(there / name).readlink() for name in ("first", "data", "runs")]
    assert links == [there / "levels/a.txt", Path("../elsewhere"), home / "runs"]
    assert (there / "data").read_text() == (there / "../elsewhere").read_text() == "shared"
    assert not (there / "linked.py").is_symlink()

    monkeypatch.setattr(workspace, "LARGEST_COPY", 20)
    with pytest.raises(BadInput, match="too large to send"):
        project.pack(shared=[home / "runs"])


def test_no_copy_is_made_for_settings_with_an_absolute_path_inside_the_project():
    def pack(path):
        model = Model(lambda run: None, "CartPole-v1").compile(in_process=True, level=path)
        return workspace.Workspace.of(model.tasks, [], [], {}).pack(shared=[])

    Path("level.txt").write_text("4")
    assert pack("level.txt")[Path("level.txt").absolute()][1] == b"4"
    with pytest.raises(BadInput, match="level has an absolute path"):
        pack(Path("level.txt").absolute())


@pytest.mark.parametrize("start", ["", "seed_0"])
def test_a_run_in_a_copy_finds_the_projects_dataset_and_starting_weights(start, tmp_path, monkeypatch):
    project, node = tmp_path / "project", tmp_path / "node"
    project.mkdir()
    monkeypatch.chdir(project)
    dataset = match_dataset("d.npz")
    parent = Path(fit_here("bc", Match, "earlier", dataset=dataset).runs.path[0]).parent
    options = TINY | {"dataset": dataset, "init_from": parent / start, "depends_on": "d.npz", "in_process": True}
    here, there = (Model("bc", Match, tmp_path / name).compile(**options) for name in ("here", "there"))
    here.fit(quiet=True)
    (task,) = there.tasks
    payload = cloudpickle.dumps((task.target_function, task.kwargs))

    workspace.unpack(workspace.Workspace(project, [], [project], [], {}).pack(shared=[]), node)
    monkeypatch.chdir(workspace.moved(project, node, [project]))
    shutil.rmtree(project)
    workspace.run_in_copy(payload, node, [project])
    runs = here.tasks[0].run, task.run
    assert record(runs[0].path) == record(runs[1].path)
    assert runs[0].config() | {"created": 0} == runs[1].config() | {"created": 0}
    assert status(runs[0].path)["inputs"] == status(runs[1].path)["inputs"]


def test_a_run_that_read_another_file_or_variable_than_the_submitting_machine_has_is_flagged(monkeypatch):
    def train(run):
        run.log(level=int(Path("level.txt").read_text()), rate=int(os.environ["LD_RATE"]))

    Path("level.txt").write_text("1")
    monkeypatch.setenv("LD_RATE", "3")
    model = Model(train, "CartPole-v1").compile(in_process=True)
    model.fit(quiet=True)
    (task,) = model.tasks
    same = task.present.variables
    assert workspace.flag_other_inputs(task, "two", same) is None
    assert "environment variable LD_RATE" in workspace.flag_other_inputs(task, "two", {})
    Path("level.txt").write_text("2")
    task.present = copy(task.present)
    workspace.flag_other_inputs(task, "two", same)
    assert "node two, it read another version of level.txt" in status(task.run.path)["notes"][1]


@pytest.mark.parametrize(
    "values",
    [
        *(
            {"address": address}
            for address in ("", "auto", "local", "head", "head:0", "http://head:8265", "a:1\n", 6379)
        ),
        {"address": ADDRESS, "cores": 0},
        {"address": ADDRESS, "gpus_per_run": 2},
        {"address": ADDRESS, "gpus_per_run": "half"},
        {"adress": ADDRESS},
    ],
)
def test_bad_settings_are_refused(values):
    with pytest.raises(BadInput, match="Ray"):
        Ray.from_values(values)


@pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")
def test_an_address_where_nothing_answers_is_refused_before_anything_is_written():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        model = Model("ppo", "CartPole-v1").compile(in_process=True, cluster=Ray("{}:{}".format(*closed.getsockname())))
        with pytest.raises(BadInput, match="Nothing answers"):
            model.fit()
    assert not Path("runs").exists() and "ray" not in sys.modules
