"""Heading, pitch and roll as rotations. Apart from `world`, since scipy takes longer to load than a photo to redact."""

import warnings

import numpy as np
from scipy.spatial.transform import Rotation

from streetveil.geometry.world import Floats

# A camera's axes are right, down and forward. This one is level and looks north.
_LEVEL_CAMERA = Rotation.from_euler("x", -90, degrees=True)


def rotations(angles_deg: Floats) -> Floats:
    """From rows of heading, pitch and roll to the matrices that turn a camera's axes into the world's."""
    return np.asarray((Rotation.from_euler("ZXY", angles_deg * [-1, 1, 1], degrees=True) * _LEVEL_CAMERA).as_matrix())


def angles_deg(camera_to_world: Rotation) -> Floats:
    """Rows of heading, pitch and roll."""
    # Straight up or down, heading and roll are one angle, and any split of it is right.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return np.asarray((camera_to_world * _LEVEL_CAMERA.inv()).as_euler("ZXY", degrees=True) * [-1, 1, 1])
