"""What a worker does for one run: the loop, evaluation and checkpoints."""
