"""Reads image files and writes them again with painted pixels and allow-listed metadata."""
