base:
  normalize_observations: true
  scale_rewards: true
  normalize_advantages: true
  initialization: orthogonal
  initial_std: 0.6
  actor: {lr: 3e-4, passes: 10, mini_batches: 16, anneal_lr: true, max_grad_norm: 0.5}
  critic: {lr: 1e-3, passes: 10, mini_batches: 16}

families:
  classic_control:
    total_steps: 200_000
    actor: {lr: 1e-3}
  bullet_locomotion:
    total_steps: 2_000_000
    steps_per_epoch: 4096
    gamma: 0.98
    gae_lambda: 0.92
    noise: annealed  # a learned deviation shrinks early, and the robots then settle for standing still
    initial_std: 0.5
    actor: {activation: relu, lr: 5e-4}
    critic: {activation: relu}
  bullet_manipulation:
    scale_rewards: false
  mujoco:
    total_steps: 1_000_000
  atari:
    eval_sample: true
    total_steps: 10_000_000
    steps_per_epoch: 1024
    scale_rewards: false
    clip_rewards: true
    shared_layers: true
    value_weight: 0.5
    clip_ratio: 0.1
    entropy_bonus: 0.01
    encoder: {features: 512}
    actor: {hidden_sizes: [], lr: 2.5e-4, epsilon: 1e-5, passes: 4, mini_batches: 4}
    critic: {hidden_sizes: []}

envs:
  CartPole-v1:
    total_steps: 100_000
    normalize_observations: false  # the running mean would follow a drifting cart, and move the policy's centre with it
  Pendulum-v1:
    gamma: 0.95
  Acrobot-v1:
    total_steps: 100_000
  HopperBulletEnv-v0:
    gamma: 0.99  # with a shorter horizon, some seeds settle for one dive forward
    gae_lambda: 0.95
  MountainCar-v0:
    noise_hold: 8  # fresh noise at each step hardly ever gets the car up the hill
  MountainCarContinuous-v0:
    total_steps: 100_000
    noise_hold: 32
    gamma: 0.999
    initial_std: 1.0
  LunarLander-v3:
    total_steps: 1_000_000
    steps_per_epoch: 4096
    gamma: 0.999  # with a shorter horizon it hovers
    gae_lambda: 0.98
    actor: {mini_batches: 32}
    critic: {mini_batches: 32}
  LunarLanderContinuous-v3:
    total_steps: 1_000_000
    steps_per_epoch: 4096
    num_envs: 16
    gamma: 0.999
    gae_lambda: 0.98
    noise: annealed
    initial_std: 0.35  # more keeps the engines firing on the ground, so that a landing is never paid
    final_std: 0.1
    actor: {mini_batches: 32}
    critic: {hidden_sizes: [128, 128], activation: relu, mini_batches: 32}
  BipedalWalker-v3:
    total_steps: 2_000_000
    steps_per_epoch: 8192  # with short rollouts the policy changes too fast, and keeps falling
    num_envs: 16
    gamma: 0.995
    noise: annealed
    initial_std: 0.5
    final_std: 0.15
    actor: {passes: 6, mini_batches: 32}
    critic: {hidden_sizes: [128, 128], activation: relu, passes: 6, mini_batches: 32}
  HalfCheetah-v5:
    gamma: 0.98
    gae_lambda: 0.9
    noise: annealed  # a learned deviation shrinks before the gait is found
    initial_std: 0.5
    final_std: 0.15
    actor: {hidden_sizes: [128, 128], activation: relu, lr: 5e-4}
    critic: {hidden_sizes: [128, 128], activation: relu}
  Hopper-v5:
    gamma: 0.993  # with a longer horizon some seeds settle for standing, and with a shorter one they fall
    gae_lambda: 0.96
    noise: annealed
    initial_std: 0.5
    final_std: 0.1
    critic: {hidden_sizes: [128, 128], activation: relu}
  Walker2d-v5:
    num_envs: 16
    noise: annealed
    initial_std: 0.7
    final_std: 0.15
    actor: {hidden_sizes: [128, 128], lr: 4e-4}
    critic: {hidden_sizes: [128, 128], activation: relu}
  Ant-v5:
    num_envs: 32  # episodes are long, so few envs give few different situations
    gae_lambda: 0.85
    noise: annealed
    initial_std: 0.3  # with more, the cost of control outweighs the pay for staying alive
    final_std: 0.12
    actor: {lr: 1.5e-4, passes: 5}
    critic: {passes: 3}
  Swimmer-v5:
    steps_per_epoch: 4096
    gamma: 0.9999  # a stroke that pays in the long run first loses ground
    gae_lambda: 0.98
    actor: {lr: 6e-4}
