# random: the mean of 100 episodes of uniform actions. reference: the best score in the RL Baselines3 Zoo's table.
settings: {eval_episodes: 100, eval_sample: false}
envs:
  CartPole-v1: {total_steps: 100_000, random: 23.7, reference: 500}
  Acrobot-v1: {total_steps: 100_000, random: -497.1, reference: -74}
  Pendulum-v1: {total_steps: 100_000, random: -1207.6, reference: -151}
  MountainCar-v0: {total_steps: 200_000, random: -200, reference: -106}
  MountainCarContinuous-v0: {total_steps: 100_000, random: -33.3, reference: 95}
