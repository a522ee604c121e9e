"""Positions and directions in a local frame of east, north and up, in metres."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

_EQUATOR_M, _ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3


def walked(latitude_deg: Floats, longitude_deg: Floats) -> Floats:
    """East and north of the first of a series of WGS 84 fixes, as (n, 2).

    Each step is measured where it is taken, so neighbours keep their true distance and bearing however long the run.
    """
    latitude, longitude = np.radians(latitude_deg), np.radians(longitude_deg)
    normal_m = _EQUATOR_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    from_axis, along_axis = normal_m * np.cos(latitude), normal_m * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
    turn = np.diff(longitude)
    east = from_axis[1:] * np.sin(turn)
    outward = from_axis[1:] * np.cos(turn) - from_axis[:-1]
    north = np.diff(along_axis) * np.cos(latitude[:-1]) - outward * np.sin(latitude[:-1])
    return np.vstack([np.zeros(2), np.column_stack([east, north]).cumsum(0)])


def lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors)))


def unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(lengths(vectors), 1e-12)[..., None]


def across_and_above(rays: Floats) -> tuple[Floats, Floats]:
    """For each direction, the two unit vectors square to it: one level, and one as near to up as can be."""
    bearing = np.arctan2(rays[:, 0], rays[:, 1])
    across = np.column_stack([np.cos(bearing), -np.sin(bearing), np.zeros(len(rays))])
    return across, np.cross(across, rays)
