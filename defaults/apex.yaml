base:
  num_envs: 16
  batch_size: 128
  buffer_size: 200_000
  train_every: 16
  target_update_every: 50
  critic: {activation: relu, lr: 1e-3, anneal_lr: true, max_grad_norm: 10}

families:
  classic_control:
    total_steps: 200_000
    value_range: [-100, 100]
  atari:
    eval_sample: true
    eval_epsilon: 0.01
    total_steps: 10_000_000
    steps_per_epoch: 10_000
    warmup_steps: 50_000
    buffer_size: 1_000_000
    clip_rewards: true
    target_update_every: 500
    encoder: {features: 512}
    critic: {hidden_sizes: [], lr: 1e-4, epsilon: 1.5e-4, anneal_lr: false}
