"""Chooses the regions to destroy, and destroys them."""
