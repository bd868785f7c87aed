"""The table of ops. Each family's file ends with the records of its ops."""

# ruff: noqa: F401
from . import (
    activations,
    arithmetic,
    clamping,
    comparisons,
    convolution,
    einsum,
    experts,
    extrema,
    indexing,
    linalg,
    losses,
    normalization,
    norms,
    pointwise,
    pooling,
    random,
    ranges,
    reductions,
    resampling,
    sequences,
    shapes,
    storage,
)
