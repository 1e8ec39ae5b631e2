"""PettingZoo's parallel envs. A team steps as one env, so all that serves one agent serves many."""
