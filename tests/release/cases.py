"""The runs beside this file. Commit 67c4321 wrote them, by running it as a script."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchsuite import Callback, Model, RunsFailed, load_policy

SMALL = {"hidden_sizes": [3], "lr": 0.01}
SHARED = {"total_steps": 96, "steps_per_epoch": 24, "num_envs": 2, "max_episode_steps": 9, "eval_episodes": 1}
SHARED |= {"tensorboard": False, "keep_checkpoints": 1, "normalize_observations": True, "scale_rewards": True}
ON = {"actor": SMALL | {"passes": 2, "mini_batches": 2}, "critic": SMALL | {"passes": 2, "mini_batches": 2}}
OFF = {"critic": SMALL, "warmup_steps": 12, "batch_size": 6, "buffer_size": 40, "train_every": 2}
CELL = {"recurrent": {"cell": "lstm", "size": 2, "sequence_length": 3, "feed_last": True}}
GREEDY = {"dueling": False, "target_update_every": 5, "prioritized": True, "n_step": 2}
CASES = {
    "shared": ("ppo", "Pendulum-v1", ON | {"shared_layers": True}),
    "joint": ("ppo", "CartPole-v1", ON | {"value_weight": 0.5}),
    "recurrent": ("a2c", "CartPole-v1", ON | CELL | {"rollout_steps": 12}),
    "trpo": ("trpo", "Pendulum-v1", ON),
    "sac": ("sac", "Pendulum-v1", OFF | {"actor": SMALL, "clip_rewards": True}),
    "td3": ("td3", "Pendulum-v1", OFF | {"actor": SMALL, "n_step": 3}),
    "dqn": ("dqn", "CartPole-v1", OFF | GREEDY),
    "r2d1": ("r2d1", "CartPole-v1", OFF | GREEDY | CELL | {"burn_in": 1}),
    "recurrent on ranks": ("ppo", "CartPole-v1", ON | CELL | {"cores_per_run": 2}),
    "dqn on ranks": ("dqn", "CartPole-v1", OFF | GREEDY | {"cores_per_run": 2, "gamma": 0.9}),
}


def model(case, folder, **options):
    alg, env, settings = CASES[case]
    return Model(alg, env, folder).compile(in_process="cores_per_run" not in settings, **SHARED | settings | options)


def actions(run):
    policy = load_policy(run)
    observations = 2 * np.random.default_rng(0).normal(size=(8, policy.observations.size))
    return [np.asarray(policy.act(observation)).item() for observation in observations]


class Stop(Callback):
    affects_results = False

    def on_epoch_end(self, run, row):
        if row["epoch"] == 3:
            raise RuntimeError("stop")


if __name__ == "__main__":
    taken = {}
    for case in CASES:
        taken[case] = actions(model(case, "finished").fit().runs.path[0])
        with suppress(RunsFailed):
            model(case, "stopped", callbacks=Stop()).fit()
    Path("actions.json").write_text(json.dumps(taken))
    for checkpoints in Path("finished").glob("*/*/*/*/checkpoints"):
        shutil.rmtree(checkpoints)
    for status in Path().glob("*/*/*/*/*/status.json"):  # without this machine's paths and name
        content = json.loads(status.read_text())
        content["error"] = content["error"] and "RuntimeError: stop"
        content["history"][0]["host"] = "node"
        status.write_text(json.dumps(content))
