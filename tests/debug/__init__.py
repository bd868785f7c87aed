"""checked(), compare() and explain()."""
