# random: the mean of 100 episodes of uniform actions. reference: the best score in the RL Baselines3 Zoo's table, on v3.
settings: {eval_episodes: 20, eval_sample: false}
envs:
  HalfCheetah-v5: {total_steps: 1_000_000, random: -279.7, reference: 12090}
  Hopper-v5: {total_steps: 1_000_000, random: 16.7, reference: 3754}
  Walker2d-v5: {total_steps: 1_000_000, random: 1.8, reference: 4933}
  Ant-v5: {total_steps: 1_000_000, random: -45.7, reference: 5813}
  Swimmer-v5: {total_steps: 1_000_000, random: 0.8, reference: 366}
