base:
  num_envs: 4
  warmup_steps: 5000
  actor: {hidden_sizes: [256, 256], activation: relu, lr: 1e-3}
  critic: {hidden_sizes: [2048, 2048], activation: relu, lr: 1e-3}

families:
  classic_control:
    total_steps: 20_000
    warmup_steps: 1000
    gamma: 0.98
    batch_size: 128
    actor: {hidden_sizes: [64, 64]}
    critic: {hidden_sizes: [128, 128]}

envs:
  MountainCarContinuous-v0:
    total_steps: 100_000
    noise_hold: 32  # fresh noise at each step hardly ever gets the car up the hill
    warmup_steps: 10_000
    train_every: 8
    n_step: 5
    gamma: 0.999
    normalize_observations: true
    temperature: 0.1
