"""Reads and writes video through PyAV, a frame or a packet at a time."""
