"""Native vector envs, such as those of `gymnasium.make_vec` and EnvPool."""
