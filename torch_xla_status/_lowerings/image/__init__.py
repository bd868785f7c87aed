"""Interpolation, sampling on a grid, and sliding windows."""
