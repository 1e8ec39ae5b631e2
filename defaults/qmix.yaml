base:
  total_steps: 100_000
  num_envs: 4
  batch_size: 64
  buffer_size: 100_000
  train_every: 4
  double: true
  exploration_fraction: 0.5
  critic: {activation: relu, lr: 1e-3, anneal_lr: true, max_grad_norm: 10}

families:
  mpe:
    env_state: false  # it is the observations, computed once more
    gamma: 0.9  # episodes have 25 steps
    normalize_observations: true
    scale_rewards: true
    n_step: 5
