"""The commands of `python -m torch_xla_status`, and the magic for notebooks."""
