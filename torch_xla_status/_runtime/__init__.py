"""What stands between the package and torch_xla's runtime: bindings, syncs, custom calls."""
