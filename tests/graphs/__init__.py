"""Reads the graphs that an accelerator gets, for forms that a TPU rejects or runs slowly."""
