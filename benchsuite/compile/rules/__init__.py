"""ATen's operators in terms of the graph's primitives."""

from benchsuite.compile.rules import activations, arithmetic, indexing, losses, normalisation, products, reductions
from benchsuite.compile.rules.table import find

__all__ = ["activations", "arithmetic", "find", "indexing", "losses", "normalisation", "products", "reductions"]
