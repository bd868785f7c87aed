"""The record of an op, and what the families share."""
