"""Compares the xla device with CPU over PyTorch's own corpora of ops and modules."""
