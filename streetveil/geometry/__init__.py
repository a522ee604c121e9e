"""Boxes and orientations, in pixels with the origin at the top left."""
