"""Networks, distributions, optimizers, and the tracer that makes them fast."""
