"""The back end for steps whose tensors are on a GPU: the host's part is compiled, and the rest is a CUDA graph."""
