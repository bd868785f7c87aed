"""Detours for the valid calls that stock gets wrong, a module for each kind."""

from . import degenerate, layers, linalg, promotion, reductions, shapes  # noqa: F401
from .registry import CORRECTIONS, find_correction

__all__ = ["CORRECTIONS", "find_correction"]
