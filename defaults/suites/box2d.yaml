# random: the mean of 100 episodes of uniform actions. reference: the RL Baselines3 Zoo's PPO, on LunarLander's v2.
settings: {eval_episodes: 50, eval_sample: false}
envs:
  LunarLander-v3: {total_steps: 1_000_000, random: -192.0, reference: 242}
  LunarLanderContinuous-v3: {total_steps: 1_000_000, random: -212.7, reference: 271}
  BipedalWalker-v3: {total_steps: 2_000_000, random: -102.8, reference: 288}
