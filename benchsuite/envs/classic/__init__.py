"""Gymnasium's classic-control tasks, stepped by compiled code with the stock envs' results."""
