base:
  num_envs: 4
  batch_size: 64
  buffer_size: 100_000
  train_every: 4
  n_step: 3
  double: true
  exploration_fraction: 0.2
  critic: {activation: relu, lr: 1e-3, anneal_lr: true, max_grad_norm: 10}

families:
  classic_control:
    total_steps: 100_000
    value_range: [-100, 100]
  atari:
    eval_sample: true
    total_steps: 10_000_000
    steps_per_epoch: 10_000
    warmup_steps: 20_000
    buffer_size: 1_000_000
    batch_size: 32
    clip_rewards: true
    final_epsilon: 0.01
    exploration_fraction: 0.1
    target_update_every: 2000
    encoder: {features: 512}
    critic: {hidden_sizes: [], lr: 1e-4, epsilon: 1.5e-4, anneal_lr: false}

envs:
  CartPole-v1:
    value_range: [0, 100]
    n_step: 8  # the cart drifts off the track slowly, which short returns are late to see
    dueling: true
  MountainCar-v0:
    total_steps: 200_000
    noise_hold: 12  # fresh noise at each step hardly ever gets the car up the hill
    normalize_observations: true
    n_step: 5
    dueling: true
