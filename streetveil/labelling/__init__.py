"""Chooses what is worth labelling, takes the corrections back, and splits them without leaks."""
