"""Pooling's computations. `builders.py` names them for the C++ methods."""
