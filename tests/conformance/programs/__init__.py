"""Compares the xla device with CPU over generated programs, in which features meet."""
