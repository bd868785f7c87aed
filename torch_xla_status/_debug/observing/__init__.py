"""The one record of a step, to which every tool listens."""
