"""torch_xla as the rest of the package sees it: its bindings, its targets, and how we patch it."""
