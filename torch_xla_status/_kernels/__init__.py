"""Pallas kernels and other JAX functions on xla tensors. JAX is imported at the first call."""
