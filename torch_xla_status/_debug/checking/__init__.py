"""checked(), and its search for the origin of a NaN."""
