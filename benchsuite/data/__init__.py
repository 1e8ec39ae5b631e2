"""Arrays on their way from envs to losses: rollouts, advantages, normalisers and reductions over ranks."""
