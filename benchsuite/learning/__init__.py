"""What algorithms are made of: learners, targets, and the sources of their batches."""
