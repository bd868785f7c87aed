"""The table of ops. Each family's file ends with the records of its ops."""

# ruff: noqa: F401
from . import (
    indexing,
    layers,
    linalg,
    losses,
    pointwise,
    pooling,
    random,
    reductions,
    shapes,
    storage,
)
