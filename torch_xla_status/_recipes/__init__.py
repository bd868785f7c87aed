"""What torch's and torch_xla's own Python needs, so that the usual recipes work on xla."""
