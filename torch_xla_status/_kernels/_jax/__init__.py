"""Modules that import JAX, and so are not loaded with the extension."""
