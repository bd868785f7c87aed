"""The commands of `python -m torch_xla_status`."""
