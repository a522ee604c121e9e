"""What streetveil finds. A kind's index is its number in the records, and its channel in the detector if it has one."""

DETECTED_KINDS = ("face", "plate", "person", "vehicle")
KINDS = (*DETECTED_KINDS, "head")
"""Heads are found by the mask network, on faces and people."""
DEFAULT_KINDS = ("face", "plate")
FACE, PLATE, PERSON, VEHICLE, HEAD = range(len(KINDS))
