"""The parts that builders are made of, and the way of their result into the graph."""
