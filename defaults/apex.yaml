base:
  num_envs: 16
  batch_size: 64
  buffer_size: 200_000
  train_every: 16
  warmup_steps: 20_000  # most envs hardly explore, so these steps show what the other actions do
  target_update_every: 50
  critic: {activation: relu, lr: 1e-3, anneal_lr: true, max_grad_norm: 10}

families:
  classic_control:
    total_steps: 200_000
    steps_per_epoch: 2000
    n_step: 8
    value_range: [-100, 100]
    critic: {lr: 3e-3}
  atari:
    eval_sample: true
    eval_epsilon: 0.01
    total_steps: 10_000_000
    steps_per_epoch: 10_000
    warmup_steps: 50_000
    buffer_size: 1_000_000
    batch_size: 128
    clip_rewards: true
    target_update_every: 500
    encoder: {features: 512}
    critic: {hidden_sizes: [], lr: 1e-4, epsilon: 1.5e-4, anneal_lr: false}

envs:
  CartPole-v1:
    value_range: [0, 100]
  MountainCar-v0:
    train_every: 3200  # a policy that stays the same for a whole episode swings far enough to find the goal
    gradient_steps: 200
    target_update_every: 200
    warmup_steps: 1000
    n_step: 5
    normalize_observations: true
    critic: {lr: 4e-3}
