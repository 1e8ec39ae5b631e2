"""Whole commands on one core, from a new interpreter to its exit, at two sizes. None may be slower than the peer's.

The work is PPO on Pendulum-v1, whose episodes are equally long for every policy.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from sides import command_line, medians
from workloads import ppo

WORK = ppo("Pendulum-v1")
OURS = f"""
from benchsuite import Callback, Model, RunsFailed
def model(folder, steps, **more):
    return Model("ppo", {WORK.env!r}, folder).compile(1, 1, total_steps=steps, **{WORK.settings!r}, **more)
"""
THEIRS = f"""
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
envs = make_vec_env({WORK.env!r}, {WORK.num_envs})
"""
LOAD_POLICY = "from benchsuite import load_policy\n"  # only where it is used, since it imports torch
POWER_CUT = """
class PowerCut(Callback):
    affects_results = False
    def on_epoch_end(self, run, row):
        assert row["epoch"] == 1
"""


def seconds(*command: str, before: str = "") -> dict[str, float]:
    """Of a Python command, in an empty folder. `before` is a script that is not timed."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(
            subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"}
        )
        if before:
            run([sys.executable, "-c", before])
        began = time.perf_counter()
        run([sys.executable, *command])
        return {"seconds": time.perf_counter() - began}


def jobs(size: int, run: Path, peer: Path) -> dict[str, dict]:
    def ours(code: str, **options):
        return partial(seconds, "-c", OURS + code, **options)

    def theirs(code: str):
        return partial(seconds, "-c", THEIRS + code)

    def command(*arguments: object):
        return partial(seconds, "-m", "benchsuite", *map(str, arguments))

    steps, episodes, actions = size * WORK.epoch, 8 * size, 1000 * size
    settings = [f"--set={name}={json.dumps(value)}" for name, value in (WORK.settings | {"total_steps": steps}).items()]
    resumed, load = f"model('runs', {steps + WORK.epoch}", f"model = PPO.load({str(peer)!r}, envs)\n"
    stopped = f"{OURS}{POWER_CUT}try: {resumed}, callbacks=PowerCut()).fit(quiet=True)\nexcept RunsFailed: pass"
    acting = f"\nfor _ in range({actions}): "
    return {
        f"Train {steps:,} steps": {
            "Python": ours(f"model('runs', {steps}).fit()"),
            "CLI": command("train", "ppo", WORK.env, *settings),
            "sb3": theirs(f"PPO('MlpPolicy', envs, **{WORK.theirs}).learn({steps}).save('policy')"),
        },
        f"Resume for {steps:,} steps": {
            "Python": ours(f"{resumed}).fit()", before=stopped),
            "sb3": theirs(f"{load}model.learn({steps}, reset_num_timesteps=False).save('policy')"),
        },
        f"Evaluate {episodes} episodes": {
            "Python": ours(f"model({str(run.parents[3])!r}, 1).eval({episodes})"),
            "CLI": command("eval", run, "--episodes", episodes),
            "sb3": theirs(f"{load}evaluate_policy(model, envs, {episodes})"),
        },
        f"Load and act {actions:,} times": {
            "Python": ours(f"{LOAD_POLICY}policy = load_policy({str(run)!r}){acting}policy.act([1.0, 0.0, 0.0])"),
            "sb3": theirs(f"{load}state = envs.reset()[0]{acting}model.predict(state, deterministic=True)"),
        },
    }


def main() -> None:
    arguments, missed = command_line(__doc__).parse_args(), False
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        peer = Path(folder, "peer.zip")
        seconds("-c", f"{OURS}model({folder!r}, 1).fit()")
        seconds("-c", f"{THEIRS}PPO('MlpPolicy', envs, **{WORK.theirs}).save({str(peer)!r})")
        work = jobs(1, run := next(Path(folder).glob("*/*/*/seed_0")), peer)
        for name, sides in list(work.items())[-1:] if arguments.smoke else (work | jobs(10, run, peer)).items():
            times = {side: values["seconds"] for side, values in medians(sides, arguments.repeats).items()}
            missed |= max(times.values()) > times["sb3"]
            print(f"{name}: {', '.join(f'{side} {value:.1f} s' for side, value in times.items())}", flush=True)
    sys.exit(missed and not arguments.smoke)


if __name__ == "__main__":
    main()
