"""What the import does: the look at the wheels, the switch, and what C++ calls back."""
