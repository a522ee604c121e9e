"""Thin Beam transforms over the functions in streetveil.jobs."""
