"""Stock's custom calls and user computations, with their arguments checked and hashed."""
