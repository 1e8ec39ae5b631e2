base:
  normalize_observations: true
  scale_rewards: true
  normalize_advantages: true
  initialization: orthogonal
  initial_std: 0.6
  target_kl: 0.01
  critic: {lr: 1e-3, passes: 5, mini_batches: 16}

families:
  atari:
    eval_sample: true
  classic_control:
    total_steps: 200_000
  bullet_locomotion:
    total_steps: 2_000_000
    steps_per_epoch: 4096
    fisher_stride: 4
    gamma: 0.98
    noise: annealed
    initial_std: 0.5
  bullet_manipulation:
    steps_per_epoch: 4096
    fisher_stride: 4
    scale_rewards: false
  mujoco:
    steps_per_epoch: 4096
    fisher_stride: 4

envs:
  CartPole-v1:
    total_steps: 100_000
  Pendulum-v1:
    gamma: 0.95
  Acrobot-v1:
    total_steps: 100_000
  MountainCar-v0:
    noise_hold: 8  # fresh noise at each step hardly ever gets the car up the hill
  MountainCarContinuous-v0:
    total_steps: 100_000
    noise_hold: 32
    gamma: 0.999
    initial_std: 1.0
  # On MuJoCo, the horizons and the noise are those that were tuned for PPO.
  HalfCheetah-v5: {gamma: 0.98, gae_lambda: 0.9, noise: annealed, initial_std: 0.5, final_std: 0.15}
  Hopper-v5: {gamma: 0.993, gae_lambda: 0.96, noise: annealed, initial_std: 0.5, final_std: 0.1}
  Walker2d-v5: {noise: annealed, initial_std: 0.7, final_std: 0.15}
  Ant-v5: {num_envs: 32, gae_lambda: 0.85, noise: annealed, initial_std: 0.3, final_std: 0.12}
  Swimmer-v5: {gamma: 0.9999, gae_lambda: 0.98}
