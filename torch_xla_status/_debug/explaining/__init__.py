"""explain()."""
