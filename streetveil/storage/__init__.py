"""Input listings, the output folder and the work folder."""
