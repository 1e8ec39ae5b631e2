# A2C's loss, with one gradient step per long rollout.
base:
  normalize_observations: true
  scale_rewards: true
  normalize_advantages: true
  initialization: orthogonal
  initial_std: 0.6
  actor: {lr: 3e-3, passes: 1, anneal_lr: true}
  critic: {lr: 1e-3, passes: 5, mini_batches: 16}

families:
  atari:
    eval_sample: true
  classic_control:
    total_steps: 300_000
  bullet_locomotion:
    total_steps: 2_000_000
    gamma: 0.98
    noise: annealed
    initial_std: 0.5
  bullet_manipulation:
    scale_rewards: false
  mujoco:
    total_steps: 1_000_000

envs:
  Acrobot-v1:
    total_steps: 100_000
  Pendulum-v1:
    total_steps: 400_000
    steps_per_epoch: 512
    gamma: 0.9
    gae_lambda: 0.8
    actor: {activation: relu, lr: 5e-3}  # with tanh it does not learn to swing up in this budget
    critic: {activation: relu, mini_batches: 2}
  MountainCar-v0:
    noise_hold: 8  # fresh noise at each step hardly ever gets the car up the hill
    steps_per_epoch: 1024
    actor: {lr: 1e-2}
  MountainCarContinuous-v0:
    total_steps: 100_000
    noise_hold: 32
    gamma: 0.999
    initial_std: 1.0
    steps_per_epoch: 1024
    actor: {lr: 1e-2}
