"""Follows faces and plates through a video, so that one sighting covers them for as long as they are in sight."""
