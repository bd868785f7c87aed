"""The names that programs use. Each side has a module: `cpu`, `stock` and `ours`.

A printed program runs as it is after `from conformance.programs.prelude.ours import *`.
"""
