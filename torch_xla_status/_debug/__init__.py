"""checked(): finds mistakes in the values of tensors, and the line behind a failed sync."""
