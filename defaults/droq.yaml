base:
  total_steps: 300_000
  num_envs: 1
  warmup_steps: 5000
  actor: {hidden_sizes: [256, 256], activation: relu}
  critic: {hidden_sizes: [256, 256], activation: relu}

families:
  classic_control:
    total_steps: 6000
    warmup_steps: 1000
    gamma: 0.98
    batch_size: 128
    actor: {hidden_sizes: [64, 64], lr: 1e-3}
    critic: {hidden_sizes: [64, 64], lr: 1e-3}

envs:
  MountainCarContinuous-v0:
    total_steps: 100_000
    noise_hold: 32  # fresh noise at each step hardly ever gets the car up the hill
    warmup_steps: 10_000
    train_every: 32
    n_step: 5
    gamma: 0.999
    normalize_observations: true
    temperature: 0.1
