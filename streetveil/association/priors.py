"""What is known of each kind before it is seen: its size, and the ways in which it moves."""

from typing import NamedTuple

import numpy as np

from streetveil.kinds import KINDS


class Motion(NamedTuple):
    share: float
    speed_m_s: float
    """A standard deviation on each level axis, like the acceleration."""
    acceleration_m_s2: float


class Prior(NamedTuple):
    height_m: float
    """Of its box. Widths shrink as a thing turns away, and heights don't."""
    height_spread: float
    """A standard deviation, as a share of the height."""
    shows_within_deg: float
    """How far round from a view that saw it another can be expected to."""
    motions: tuple[Motion, Motion, Motion]


_ON_FOOT = Motion(0.3, 0.05, 0.02), Motion(0.6, 1.0, 0.12), Motion(0.1, 6, 0.6)
_ON_WHEELS = Motion(0.7, 0.01, 0), Motion(0.1, 2, 0.6), Motion(0.2, 9, 0.6)
_PRIORS = {
    "face": Prior(0.21, 0.2, 80, _ON_FOOT),
    "plate": Prior(0.15, 0.25, 35, _ON_WHEELS),
    "person": Prior(1.65, 0.25, 180, _ON_FOOT),
    "vehicle": Prior(1.6, 0.35, 180, _ON_WHEELS),
    "head": Prior(0.25, 0.2, 180, _ON_FOOT),
}

HEIGHT_M, HEIGHT_SPREAD, SHOWS_WITHIN_DEG = np.array([_PRIORS[kind][:3] for kind in KINDS]).T
MOTION_SHARE, SPEED_M_S, ACCELERATION_M_S2 = np.array([_PRIORS[kind].motions for kind in KINDS]).transpose(2, 0, 1)
"""By kind and motion."""
