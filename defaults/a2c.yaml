base:
  steps_per_epoch: 4096
  rollout_steps: 128
  normalize_observations: true
  scale_rewards: true
  initialization: orthogonal
  initial_std: 0.6
  actor: {lr: 7e-4, passes: 1, optimizer: rmsprop, epsilon: 1e-5, anneal_lr: true, max_grad_norm: 0.5}
  critic: {lr: 7e-4, passes: 1, optimizer: rmsprop, epsilon: 1e-5, max_grad_norm: 0.5}

families:
  atari:
    eval_sample: true
  classic_control:
    total_steps: 200_000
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
  Pendulum-v1:
    total_steps: 300_000
    gamma: 0.9
    gae_lambda: 0.8
    normalize_advantages: true
    initial_std: 1.0
    actor: {activation: relu, optimizer: adam, lr: 1e-3}  # with tanh it does not learn to swing up in this budget
    critic: {activation: relu, optimizer: adam, lr: 2e-3}
  Acrobot-v1:
    total_steps: 100_000
  MountainCar-v0:
    noise_hold: 8  # fresh noise at each step hardly ever gets the car up the hill
    rollout_steps: 512
    normalize_advantages: true
    actor: {optimizer: adam, lr: 3e-3}
    critic: {optimizer: adam, lr: 3e-3}
  MountainCarContinuous-v0:
    total_steps: 100_000
    noise_hold: 32
    gamma: 0.999
    initial_std: 1.0
    rollout_steps: 512
    normalize_advantages: true
    actor: {optimizer: adam, lr: 3e-3}
    critic: {optimizer: adam, lr: 3e-3}
