"""PyBullet tasks: batched stepping for the stock envs, and Kuka."""
