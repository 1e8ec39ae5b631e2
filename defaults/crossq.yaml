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
