"""Recorded steps to learn from: finding and reading them, checking that they fit an env, and sharing one copy."""
