base:
  total_steps: 200_000
  steps_per_epoch: 1024
  normalize_observations: true
  scale_rewards: true
  normalize_advantages: true
  initialization: orthogonal
  initial_std: 0.6
  entropy_bonus: 0.01
  actor: {lr: 1e-3, passes: 10, mini_batches: 4, anneal_lr: true, max_grad_norm: 0.5}
  critic: {lr: 1e-3, passes: 10, mini_batches: 4}

families:
  mpe:
    total_steps: 100_000
    gamma: 0.9  # episodes have 25 steps
