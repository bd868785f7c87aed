"""What torch's and torch_xla's own Python needs, so that the usual recipes work on xla."""

# ruff: noqa: F401
from . import checkpoints, compiled_outputs, gru, loops, moves, random_state
