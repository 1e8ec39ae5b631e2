base:
  normalize_observations: true
  initialization: orthogonal
  actor: {hidden_sizes: [32], lr: 0.03}

families:
  classic_control:
    total_steps: 200_000
    steps_per_epoch: 4000
    population: 16
    noise_std: 0.2
    actor: {lr: 0.1, anneal_lr: true}
  bullet_locomotion: &locomotion
    total_steps: 2_000_000
    steps_per_epoch: 20_000
    num_envs: 16
    exchange_every: 125  # ranks wait for each other at each exchange
  mujoco: *locomotion

envs:
  Pendulum-v1:
    gamma: 0.99  # with these, fewer seeds settle for spinning
    actor: {hidden_sizes: [64], activation: relu, lr: 0.3, betas: [0.5, 0.99]}
