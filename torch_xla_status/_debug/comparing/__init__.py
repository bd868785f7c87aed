"""compare()."""
