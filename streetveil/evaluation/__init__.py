"""Measures what a model, or another tool, leaves visible; and chooses thresholds from that."""
