"""Compile LLVM modules for this processor once, keep the result, and load it."""
