"""The import, the patches, the command line, and whole programs in each mode."""
