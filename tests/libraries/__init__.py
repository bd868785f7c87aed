"""Other libraries, used as their own manuals say."""
