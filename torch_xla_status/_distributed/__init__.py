"""Several devices: collectives, shardings, checkpoints, and questions about a device."""
