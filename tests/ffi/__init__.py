"""Custom calls, and kernels of a user's own."""
