"""What a second core gives, and how soon a run starts. It exits with 1 if a target is missed.

The work is PPO on Hopper with the ingredient study's settings: 32,000 steps per epoch and 80 full-batch passes.
"""

import runpy
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import gymnasium
from sides import PARTS, command_line, medians
from workloads import HOPPER

from benchsuite import Model, Scheduler
from benchsuite.scheduling import Observer

STUDY = runpy.run_path(str(Path(__file__).parent.parent / "study.py"))["SETTINGS"]
TARGETS = {"two ranks": 1.7, "two runs": 1.9}
FIRST_STEP = 0.3  # seconds


def speed(epoch: int, num_runs: int = 1, cores_per_run: int = 1) -> dict[str, float]:
    """Steps per second of all runs together, over the epoch after the warm-up, and the seconds of its parts."""
    settings = STUDY | {"actor.passes": 80, "scale_rewards": True, "eval_episodes": 1, "defaults": False}
    with tempfile.TemporaryDirectory() as folder:
        model = Model("ppo", HOPPER, folder).compile(
            num_runs, 2, cores_per_run, steps_per_epoch=epoch, total_steps=2 * epoch, **settings
        )
        rows = model.fit(quiet=True).curves.query("epoch == 2")
    return {"speed": rows["time/steps_per_second"].sum(), **{part: rows[f"time/{part}"].mean() for part in PARTS}}


class FirstStep(gymnasium.Wrapper):
    """Notes the time of a process's first step."""

    def __init__(self, env_id: str, notes: str) -> None:
        super().__init__(gymnasium.make(env_id))
        self.notes = Path(notes)

    def step(self, action):
        if not self.notes.exists():
            self.notes.write_text(repr(time.time()))
        return super().step(action)


def first_step(alg: str, env_id: str, repeats: int) -> float:
    """Seconds from a run's being scheduled to its first env step.

    The first run also starts the server, and is left out.
    """
    delays = []

    class Watch(Observer):
        def started(self, task, cores):
            self.began = time.time()

        def ended(self, task, outcome):
            delays.append(float(notes.read_text()) - self.began)
            notes.unlink()

    with tempfile.TemporaryDirectory() as folder:
        notes = Path(folder, "first step")
        options = {
            "env_kwargs": {"env_id": env_id, "notes": str(notes)},
            "total_steps": 64,
            "steps_per_epoch": 64,
            "max_episode_steps": 5,
        }
        Scheduler(1).fill(Model(alg, FirstStep, folder).compile(repeats + 1, 1, **options).tasks).run(Watch())
    return statistics.median(delays[1:])


def main() -> None:
    arguments = command_line(__doc__).parse_args()
    missed, timed = False, partial(speed, 64 if arguments.smoke else 32_000)
    for alg, env_id in [("ppo", "CartPole-v1"), ("sac", "Pendulum-v1"), ("ppo", f"pybullet_envs_gymnasium:{HOPPER}")][
        : 1 if arguments.smoke else None
    ]:
        delay = first_step(alg, env_id, arguments.repeats)
        missed |= delay > FIRST_STEP
        print(f"First step of {alg} on {env_id}: {delay:.2f} s (target: under {FIRST_STEP} s)", flush=True)
    sides = {"one rank": timed, "two ranks": partial(timed, cores_per_run=2), "two runs": partial(timed, num_runs=2)}
    measured = medians(sides, arguments.repeats)
    for side, values in measured.items():
        ratio, target = values["speed"] / measured["one rank"]["speed"], TARGETS.get(side, 1)
        missed |= ratio < target
        seconds = ", ".join(f"{part} {values[part]:.2f} s" for part in PARTS)
        print(f"{side}: {values['speed']:,.0f} steps/s, {ratio:.2f}x (target {target}x); {seconds}")
    sys.exit(bool(missed) and not arguments.smoke)


if __name__ == "__main__":
    main()
