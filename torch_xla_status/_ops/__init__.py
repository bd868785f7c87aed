"""The table of ops. Each family's file ends with the records of its ops."""

# ruff: noqa: F401
from . import (
    activations,
    arithmetic,
    clamping,
    convolution,
    extrema,
    indexing,
    linalg,
    losses,
    normalization,
    norms,
    pointwise,
    pooling,
    random,
    reductions,
    resampling,
    shapes,
    storage,
)
