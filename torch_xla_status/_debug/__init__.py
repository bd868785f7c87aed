"""The tools for a training run, on one record of a step: its ops, their lines and their modules."""
