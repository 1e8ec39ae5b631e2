"""ATen's operators in terms of the graph's primitives."""

from benchsuite.compile.rules import (
    activations,
    arithmetic,
    convolutions,
    indexing,
    losses,
    normalisation,
    products,
    reductions,
)
from benchsuite.compile.rules.table import find

__all__ = [
    "activations",
    "arithmetic",
    "convolutions",
    "find",
    "indexing",
    "losses",
    "normalisation",
    "products",
    "reductions",
]
