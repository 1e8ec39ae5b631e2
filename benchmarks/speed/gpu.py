"""All checks and timings of the GPU path, in under ten minutes. With --smoke, its code runs on a CPU at tiny sizes.

Each job has a process of its own, so one that fails or hangs costs only its own line. Peers that are not installed
are left out. It needs about 16 cores.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from rejax_side import time_rejax
from sides import command_line, installed, time_benchsuite, time_peer
from workloads import HEADLINE, Workload, continuous

from benchsuite import Model, Scheduler, load_policy

CHECKS = Path(__file__).parents[2] / "tests/gpu_checks.py"
ALL_SECONDS = 570
CHECK_SECONDS = 200
TIMING_SECONDS = 75
CAPTURED = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
TIMES = ("wall_time", "time/")

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


class Catch(gymnasium.Env):
    """A ball falls, and a paddle moves to meet it. A catch pays 1 and a miss -1, so chance scores about -0.6."""

    COLUMNS, PIXELS = 5, 8  # of the board, and of a cell's side
    observation_space = gymnasium.spaces.Box(0, 255, (40, 40, 1), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.ball, self.paddle = 0, int(self.np_random.integers(self.COLUMNS)), self.COLUMNS // 2
        return self.picture(), {}

    def step(self, action):
        self.row += 1
        self.paddle = min(max(self.paddle + int(action) - 1, 0), self.COLUMNS - 1)
        has_landed = self.row == self.COLUMNS - 1
        reward = (1.0 if self.paddle == self.ball else -1.0) if has_landed else 0.0
        return self.picture(), reward, has_landed, False, {}

    def picture(self):
        board = np.zeros((self.COLUMNS, self.COLUMNS, 1), np.uint8)
        board[self.row, self.ball] = board[-1, self.paddle] = 255
        return board.repeat(self.PIXELS, 0).repeat(self.PIXELS, 1)


def run_checks(smoke: bool) -> str:
    """Each algorithm's update against the CPU's, with no step that waits or runs eagerly."""
    only = ["-k", "TestAStep"] if smoke else []
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "--tb=short", CHECKS, *only], **CAPTURED)
    assert tests.returncode == 0, tests.stdout
    return tests.stdout.splitlines()[-1]


def small_sac(folder: str, device: str, pack: int) -> Model:
    sizes = {"hidden_sizes": [32]}
    settings = {"total_steps": 6000, "steps_per_epoch": 200, "warmup_steps": 100, "batch_size": 32, "eval_episodes": 1}
    settings |= {"actor": sizes, "critic": sizes | {"dropout": 0.01}, "checkpoint_every": 0, "device": device}
    return Model("sac", "Pendulum-v1", folder).compile(2, 1, pack=pack, retries=1, **settings)


def kill_and_resume(device: str) -> str:
    """Two seeds in a pack that is killed, against the same alone and undisturbed."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        lone = small_sac(f"{folder}/lone", device, 1).fit(quiet=True)
        model = small_sac(f"{folder}/killed", device, 2)
        fitting = threads.submit(model.fit, quiet=True)
        while not (fitting.done() or all(task.run.checkpoint_files() for task in model.tasks)):
            time.sleep(0.01)
        (server,) = psutil.Process().children()
        for worker in server.children():
            worker.kill()
        killed = fitting.result()
        assert [run.details["attempts"] for run in killed.records] == [2, 2], "the pack was not killed in mid-run"
        columns = [name for name in lone.curves if "/" in name and not name.startswith(TIMES)]
        assert killed.curves[columns].equals(lone.curves[columns]), "the curves differ"
    return "the same bits"


def learn_images(device: str, smoke: bool) -> str:
    network = {"hidden_sizes": [], "lr": 1e-3, "passes": 4, "mini_batches": 4}
    settings = {"total_steps": 512 if smoke else 20_480, "steps_per_epoch": 512, "num_envs": 16, "eval_episodes": 50}
    settings |= {"actor": network, "critic": network, "shared_layers": True, "value_weight": 0.5, "device": device}
    with tempfile.TemporaryDirectory() as folder:
        (run,) = Model("ppo", Catch, folder).compile(1, 1, **settings).fit(quiet=True).runs.itertuples()
        assert Catch.action_space.contains(load_policy(run.path).act(Catch().reset()[0]))
    assert smoke or run.score > 0.9, f"it scored {run.score}"
    return f"score {run.score:.2f} of 1, and the policy acts on the CPU"


def time_seeds(work: Workload, seeds: int, pack: int) -> dict[str, float]:
    """Summed over the time in which all seeds train or, if there is none, in which any does."""
    with tempfile.TemporaryDirectory() as folder:
        steps = (work.epochs + 2) * work.epoch
        model = Model(work.alg, work.env, folder).compile(seeds, pack=pack, total_steps=steps, **work.settings)
        curves = []
        results = model.fit(quiet=True)
        for run in results.records:
            rows = results.curves[results.curves.seed == run.seed]
            times = rows.wall_time.to_numpy()
            moments = run.details["history"][-1]["ended"] - times[-1] + times
            curves.append((moments[:-1], rows.steps.iloc[:-1]))  # the last epoch includes an evaluation
    firsts, lasts = ([moments[place] for moments, _ in curves] for place in (0, -1))
    window = (max(firsts), min(lasts)) if max(firsts) < min(lasts) else (min(firsts), max(lasts))
    return {"speed": sum(np.diff(np.interp(window, *curve)).item() for curve in curves) / np.diff(window).item()}


def timings(device: str, smoke: bool) -> dict[tuple[str, str], partial]:
    """By workload and side, the most wanted first."""
    env = "HalfCheetah-v5" if find_spec("mujoco") else "Pendulum-v1"
    epoch, seeds = (50, 2) if smoke else (500, 16)
    images = {"epoch": 256, "epochs": 1} if smoke else {"epochs": 8}
    jobs = {}
    for name, work in {
        f"sac on {env}": continuous("sac", env, epoch, 4),
        f"td3 on {env}": continuous("td3", env, epoch, 4),
        "ppo on images": HEADLINE["ppo-images"].but(**images),
        "dqn on images": HEADLINE["dqn-images"].but(**images | {"epoch": 80 if smoke else 512}),
    }.items():
        work = work.but({"device": device})
        jobs[name, "benchsuite"] = partial(time_benchsuite, work)
        for peer in installed(["sb3"] if "images" in name else ["sb3", "sbx"]):
            jobs[name, peer] = partial(time_peer, work if "images" in name else work.but(epochs=2), peer)
    for alg in ("sac", "td3"):
        name, work = f"{seeds} seeds of {alg} on Pendulum-v1", continuous(alg, epoch=epoch, epochs=4)
        for pack in (seeds, 1) if smoke else (16, 4):
            jobs[name, f"packs of {pack}"] = partial(time_seeds, work.but({"device": device}), seeds, pack)
        if installed(["rejax"]):
            jobs[name, "rejax"] = partial(time_rejax, work, seeds)
    sac = continuous("sac", env, epoch, 4).but({"device": device})
    jobs[f"sac on {env}", "buffer on the host"] = partial(time_benchsuite, sac.but({"buffer_on_host": True}))
    if not smoke:
        many = continuous("sac", epoch=epoch, epochs=2).but({"device": device})
        jobs[f"{seeds} seeds of sac on Pendulum-v1", "no packs"] = partial(time_seeds, many, seeds, 1)
    return jobs


def in_a_process(name: str, seconds: float) -> object:
    """What the job returned, or why it did not."""
    if seconds < 10:
        return "FAILED: no time was left"
    command = [sys.executable, __file__, *sys.argv[1:], "--job", name]
    with subprocess.Popen(command, start_new_session=True, **CAPTURED) as job:
        try:
            output = job.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            return f"FAILED: it took over {seconds:.0f} s"
    return f"FAILED:\n{output[-2500:]}" if job.returncode else json.loads(output.splitlines()[-1])


def verdict(workload: str, speeds: dict[str, object]) -> str:
    known = {side: speed for side, speed in speeds.items() if isinstance(speed, float)}
    ours = max((known[side] for side in known if side == "benchsuite" or side.startswith("packs")), default=0)
    if "seeds" in workload:
        factors, least = {"rejax": 1}, 10_000
    else:
        factors, least = ({"sb3": 2}, 0) if "images" in workload else ({"sb3": 2, "sbx": 2}, 1500)
    target = max(least, *(factor * known.get(peer, 0) for peer, factor in factors.items()))
    if ours < target or not ours:
        return f"MISSED {target:,.0f}"
    lacking = [peer for peer in factors if peer not in known]
    return f"OPEN without {' and '.join(lacking)}" if lacking else f"reached {target:,.0f}"


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--job", help="make only the job whose line has this name")
    parser.add_argument("--only", default="", help="the jobs whose names hold this text")
    arguments = parser.parse_args()
    smoke, device = arguments.smoke, "cpu" if arguments.smoke else "cuda"
    checks = {
        "updates, waiting and graphs": partial(run_checks, smoke),
        "a killed pack resumes": partial(kill_and_resume, device),
        "ppo learns Catch": partial(learn_images, device, smoke),
    }
    timed = timings(device, smoke)
    if arguments.job:
        result = (checks | {", ".join(key): job for key, job in timed.items()})[arguments.job]()
        print(json.dumps(result if isinstance(result, str) else float(result["speed"])), flush=True)
        os._exit(0)  # so that no library prints after it

    Model("sac", "Pendulum-v1").compile(device=device)  # which refuses without a GPU
    deadline = time.monotonic() + ALL_SECONDS
    chosen = [name for name in checks if arguments.only in name]
    with ThreadPoolExecutor(1 if Scheduler().num_cores < 4 else None) as threads:
        results = dict(zip(chosen, threads.map(partial(in_a_process, seconds=CHECK_SECONDS), chosen)))
    for name, result in results.items():
        print(f"{name}: {result}", flush=True)

    speeds: dict[str, dict[str, object]] = {}
    for workload, side in timed:
        if arguments.only in (name := f"{workload}, {side}"):
            speed = in_a_process(name, min(TIMING_SECONDS, deadline - time.monotonic()))
            results[name] = speeds.setdefault(workload, {})[side] = speed
            print(f"{name}: {speed:,.0f} steps/s" if isinstance(speed, float) else f"{name}: {speed}", flush=True)
    verdicts = {} if smoke else {workload: verdict(workload, sides) for workload, sides in speeds.items()}
    for workload, text in verdicts.items():
        print(f"{workload}: {text}")
    sys.exit(
        any(str(text).startswith(("FAILED", "MISSED", "OPEN")) for text in (*results.values(), *verdicts.values()))
    )
