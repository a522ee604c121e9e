"""Whole jobs. Beam is imported only for a job that uses it."""
