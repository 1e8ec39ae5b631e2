base:
  num_envs: 8
  batch_size: 16
  buffer_size: 100_000
  train_every: 32
  n_step: 3
  double: true
  dueling: true
  prioritized: true
  priority_exponent: 0.9
  importance_exponent: 0.6
  rescale_values: true
  exploration_fraction: 0.2
  target_update_every: 50
  recurrent: {feed_last: true}
  critic: {hidden_sizes: [64], activation: relu, lr: 2e-3, anneal_lr: true, max_grad_norm: 10}

families:
  classic_control:
    total_steps: 200_000
  atari:
    eval_sample: true
    eval_epsilon: 0.001
    total_steps: 10_000_000
    steps_per_epoch: 10_000
    warmup_steps: 20_000
    buffer_size: 1_000_000
    gamma: 0.997
    n_step: 5
    burn_in: 40
    train_every: 640
    batch_size: 32
    target_update_every: 500
    final_epsilon: 0.01
    encoder: {features: 512}
    recurrent: {size: 512, sequence_length: 80}
    critic: {hidden_sizes: [], lr: 1e-4, epsilon: 1e-3, anneal_lr: false}

envs:
  Acrobot-v1:
    total_steps: 100_000
  MountainCar-v0:
    noise_hold: 12  # fresh noise at each step hardly ever gets the car up the hill
    normalize_observations: true
    n_step: 5
