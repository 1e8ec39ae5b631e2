base:
  num_envs: 4
  warmup_steps: 5000
  actor: {hidden_sizes: [256, 256], activation: relu, lr: 7e-4}
  critic: {hidden_sizes: [256, 256], activation: relu, lr: 7e-4}

families:
  classic_control:
    total_steps: 20_000
    warmup_steps: 1000
    gamma: 0.98
    batch_size: 128
    tau: 0.02
    actor: {hidden_sizes: [64, 64], lr: 1e-3}
    critic: {hidden_sizes: [64, 64], lr: 2e-3}
  bullet_locomotion:
    gamma: 0.98
    buffer_size: 300_000
  bullet_manipulation:
    total_steps: 300_000
    gamma: 0.98
    actor: {hidden_sizes: [128, 128]}
    critic: {hidden_sizes: [128, 128]}
  mujoco:
    actor: {lr: 3e-4}
    critic: {lr: 3e-4}

envs:
  ReacherBulletEnv-v0:
    num_envs: 8
    steps_per_epoch: 4000
    train_every: 4
    n_step: 3
    gamma: 0.95
    tau: 0.02
    normalize_observations: true
    eval_episodes: 100  # a return depends mostly on where the target appears
    actor: {hidden_sizes: [64, 64], lr: 1e-3, anneal_lr: true}
    critic: {hidden_sizes: [64, 64], lr: 2e-3, anneal_lr: true}
  MountainCarContinuous-v0:
    total_steps: 100_000
    noise_hold: 32  # fresh noise at each step hardly ever gets the car up the hill
    warmup_steps: 10_000
    train_every: 8
    n_step: 5
    gamma: 0.999
    normalize_observations: true
    temperature: 0.1
