"""Tools that make a model folder. They need the extra `train`."""
