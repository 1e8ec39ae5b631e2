base:
  steps_per_epoch: 5000
  normalize_observations: true
  actor: {hidden_sizes: [256, 256], activation: relu}
  critic: {hidden_sizes: [256, 256], activation: relu}

families:
  classic_control:
    total_steps: 20_000
    steps_per_epoch: 1000
    gamma: 0.98
    tau: 0.02
    value_weight: 20  # values here differ little between actions, for their size
    actor: {hidden_sizes: [64, 64], lr: 1e-3}
    critic: {hidden_sizes: [64, 64], lr: 2e-3}
