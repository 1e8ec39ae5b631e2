base:
  num_envs: 4
  warmup_steps: 5000
  actor: {hidden_sizes: [256, 256], activation: relu}
  critic: {hidden_sizes: [512, 512, 512], activation: relu}

families:
  classic_control:
    total_steps: 20_000
    warmup_steps: 1000
    gamma: 0.98
    batch_size: 128
    tau: 0.02
    critics: 2
    actor: {hidden_sizes: [64, 64], lr: 1e-3}
    critic: {hidden_sizes: [64, 64], lr: 2e-3}
  bullet_locomotion:
    gamma: 0.98
    buffer_size: 300_000
    critics: 2
    actor: {lr: 7e-4}
    critic: {hidden_sizes: [256, 256], lr: 7e-4}

envs:
  HalfCheetah-v5:  # these two as in the paper
    dropped_quantiles: 0
  Hopper-v5:
    dropped_quantiles: 5
  MountainCarContinuous-v0:
    total_steps: 100_000
    noise_hold: 32  # fresh noise at each step hardly ever gets the car up the hill
    warmup_steps: 10_000
    train_every: 8
    n_step: 5
    gamma: 0.999
    normalize_observations: true
    temperature: 0.1
