"""profile()."""
