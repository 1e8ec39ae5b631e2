"""Time a workload on benchsuite or on a peer. The first epoch counts apart, as warm-up."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec

from rejax_side import time_rejax
from workloads import Workload

from benchsuite import Model

PEERS = {"sb3": "stable_baselines3", "sbx": "sbx", "rejax": "rejax"}
PARTS = ("env", "act", "update")  # of a run's time, as it is logged

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # these would slow NumPy on every side
    os.environ.pop(variable, None)


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repeats", type=int, default=3, help="turns of each side, of which the median counts")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, and no targets")
    return parser


def installed(peers) -> list[str]:
    return [peer for peer in peers if find_spec(PEERS[peer])]


def medians(sides: dict[str, Callable[[], dict[str, float]]], repeats: int) -> dict[str, dict[str, float]]:
    """The sides take turns, so that a slow minute of the machine hits all of them."""
    turns = [{side: measure() for side, measure in sides.items()} for _ in range(repeats)]
    return {
        side: {key: statistics.median(turn[side][key] for turn in turns) for key in turns[0][side]} for side in sides
    }


def time_benchsuite(work: Workload, ranks: int = 1) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        model = Model(work.alg, work.env, folder).compile(
            1, ranks, ranks, total_steps=(work.epochs + 2) * work.epoch, **work.settings
        )
        rows = model.fit(quiet=True).curves.iloc[:-1]  # the last epoch includes an evaluation, which peers don't do
    seconds = rows.wall_time.iloc[-1] - rows.wall_time.iloc[0]
    shares = {part: rows[f"time/{part}"].iloc[1:].sum() / seconds for part in PARTS}
    return {"speed": (rows.steps.iloc[-1] - rows.steps.iloc[0]) / seconds, "warm_up": rows.wall_time.iloc[0], **shares}


def make_peer(work: Workload, peer: str, seed: int = 0):
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    if "Bullet" in str(work.env):
        import_module("pybullet_envs_gymnasium")
    envs = make_vec_env(
        work.env, work.num_envs, seed, env_kwargs={"render_mode": None} if isinstance(work.env, str) else {}
    )
    package = import_module("sb3_contrib" if work.peer in ("TRPO", "RecurrentPPO", "ARS") else PEERS[peer])
    policy = {
        key: getattr(torch.nn, value) if key == "activation_fn" else value for key, value in work.policy_kwargs.items()
    }
    return getattr(package, work.peer)(
        work.policy,
        VecNormalize(envs) if work.normalize else envs,
        seed=seed,
        device=work.ours.get("device", "cpu"),
        policy_kwargs=policy,
        **work.theirs,
    )


def time_peer(work: Workload, peer: str) -> dict[str, float]:
    if peer == "rejax":
        return time_rejax(work)
    model = make_peer(work, peer)
    began = time.perf_counter()
    model.learn(work.epoch)
    warm, before = time.perf_counter(), model.num_timesteps
    model.learn(work.epochs * work.epoch, reset_num_timesteps=False)
    return {"speed": (model.num_timesteps - before) / (time.perf_counter() - warm), "warm_up": warm - began}
