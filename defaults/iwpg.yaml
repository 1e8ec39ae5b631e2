base:
  normalize_observations: true
  scale_rewards: true
  normalize_advantages: true
  initialization: orthogonal
  initial_std: 0.6
  target_kl: 0.02  # nothing else holds the policy near the one that collected the data
  actor: {lr: 1e-3, passes: 10, anneal_lr: true}
  critic: {lr: 1e-3, passes: 5, mini_batches: 16}

families:
  atari:
    eval_sample: true
  classic_control:
    total_steps: 200_000
  bullet_locomotion:
    total_steps: 2_000_000
    steps_per_epoch: 4096
    gamma: 0.98
    noise: annealed
    initial_std: 0.5
  bullet_manipulation:
    scale_rewards: false
  mujoco:
    steps_per_epoch: 4096

envs:
  Pendulum-v1:
    steps_per_epoch: 1024
    gamma: 0.9
    gae_lambda: 0.8
    actor: {activation: relu}  # with tanh it does not learn to swing up in this budget
    critic: {activation: relu, mini_batches: 8}
  Acrobot-v1:
    total_steps: 100_000
  MountainCar-v0:
    noise_hold: 8  # fresh noise at each step hardly ever gets the car up the hill
  MountainCarContinuous-v0:
    total_steps: 100_000
    noise_hold: 32
    gamma: 0.999
    initial_std: 1.0
