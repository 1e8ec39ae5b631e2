"""The machine code that programs run: a fixed set of kernels, compiled once for each kind of processor."""
