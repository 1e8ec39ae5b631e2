"""Stable-Baselines3's PPO and TRPO as training functions, with that library's own defaults.

They need the `bench` extra.
"""

import numpy as np


def train(algorithm, run):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    settings = run.settings
    envs = VecNormalize(make_vec_env(run.make_env, seed=run.seed), norm_reward=settings.scale_rewards)
    model = algorithm("MlpPolicy", envs, n_steps=min(2048, settings.steps_per_epoch), seed=run.seed, device="cpu")
    episodes, next_row = [], settings.steps_per_epoch

    def after_step(variables, _):
        nonlocal next_row
        episodes.extend(
            (info["episode"]["r"], info["episode"]["l"]) for info in variables["infos"] if "episode" in info
        )
        if model.num_timesteps >= next_row:
            means = np.mean(episodes, 0) if episodes else (None, None)
            run.log({"train/return": means[0], "train/length": means[1]}, steps=model.num_timesteps)
            episodes.clear()
            next_row += settings.steps_per_epoch
        return True

    model.learn(int(settings.total_steps), after_step)
    # benchsuite scores a returned policy on the same episodes as its own algorithms.
    return lambda observation: model.predict(envs.normalize_obs(observation), deterministic=True)[0]


def sb3_ppo(run):
    from stable_baselines3 import PPO

    return train(PPO, run)


def sb3_trpo(run):
    from sb3_contrib import TRPO

    return train(TRPO, run)
