"""XLA computations. Each builder takes XLA operands, and knows nothing of records."""
