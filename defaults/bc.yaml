base:
  total_steps: 100_000
  steps_per_epoch: 5000
  normalize_observations: true
  actor: {hidden_sizes: [256, 256], activation: relu, lr: 1e-3, anneal_lr: true}

families:
  classic_control:
    total_steps: 20_000
    steps_per_epoch: 1000
    actor: {hidden_sizes: [64, 64]}
  atari:
    total_steps: 500_000
    steps_per_epoch: 10_000
    batch_size: 32
    eval_sample: true
    encoder: {features: 512}
    actor: {hidden_sizes: [], lr: 1e-4}
