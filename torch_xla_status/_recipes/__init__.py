"""What torch's own Python needs to know of the xla device: checkpoints, RNG, moves and GRU."""
