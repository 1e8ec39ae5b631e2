# These envs have published random and reference scores in any sweep, so the suite states none.
settings: {eval_episodes: 20, eval_sample: false}
envs:
  HalfCheetahBulletEnv-v0: {total_steps: 2_000_000}
  AntBulletEnv-v0: {total_steps: 2_000_000}
  HopperBulletEnv-v0: {total_steps: 2_000_000}
  Walker2DBulletEnv-v0: {total_steps: 2_000_000}
  ReacherBulletEnv-v0:
    total_steps: 1_000_000
    settings: {eval_episodes: 100}  # a return depends mostly on where the target appears
