"""OpenSfM's reconstruction.json."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from streetveil.errors import MediaError
from streetveil.geometry.attitudes import angles_deg
from streetveil.poses.matching import Matcher, Reading
from streetveil.protos.records_pb2 import PROJECTION_EQUIRECTANGULAR, PROJECTION_FISHEYE, PROJECTION_PINHOLE, Lens, Pose

_POSITION_ERROR_M, _ANGLE_ERROR_DEG = 0.1, 0.2
_LARGEST = 1e11


def read_reconstructions(reconstructions: list[Any], folder: Path, matcher: Matcher) -> Reading:
    """Each reconstruction is a run in a frame of its own."""
    reading = Reading()
    # The largest comes first, and wins a shot that is in two.
    for number, reconstruction in reversed(list(enumerate(reconstructions, 1))):
        try:
            shots = [pair for pair in matcher.best(reconstruction["shots"].items(), folder) if pair[0] is not None]
            if shots and not _has_scale(reconstruction):
                reading.faults.append(f"reconstruction {number} was made without GPS, so it is not in metres")
            elif shots:
                poses = _poses([shot for _, shot in shots], reconstruction["cameras"], f"reconstruction {number}")
                reading.poses |= {image: pose for (image, _), pose in zip(shots, poses, strict=True)}  # type: ignore[misc]
        except KeyError as error:
            raise MediaError(f"reconstruction {number}: {error} is missing") from error
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise MediaError(f"reconstruction {number} is not as OpenSfM writes it: {error}") from error
    return reading


def _has_scale(reconstruction: Any) -> bool:
    """With neither GPS nor control points, OpenSfM puts the reference at 0, 0."""
    reference = reconstruction.get("reference_lla")
    has_fixes = any(any(shot.get("gps_position", ())) for shot in reconstruction["shots"].values())
    return has_fixes or not reference or bool(reference["latitude"] or reference["longitude"])


def _poses(shots: list[Any], cameras: Any, run: str) -> list[Pose]:
    to_world = Rotation.from_rotvec(_finite([shot["rotation"] for shot in shots])).inv()
    places = -to_world.apply(_finite([shot["translation"] for shot in shots]))
    return [
        Pose(
            east_m=east,
            north_m=north,
            altitude_m=up,
            heading_deg=heading,
            pitch_deg=pitch,
            roll_deg=roll,
            time_s=_finite(shot.get("capture_time") or 0).item() or None,
            position_error_m=_POSITION_ERROR_M,
            angle_error_deg=_ANGLE_ERROR_DEG,
            lens=_lens(cameras[shot["camera"]]),
            camera=shot["camera"],
            run=run,
            is_surveyed=True,
        )
        for shot, (east, north, up), (heading, pitch, roll) in zip(shots, places, angles_deg(to_world), strict=True)
    ]


def _lens(camera: Any) -> Lens:
    """Its lengths are shares of the longer side. Terms past k2 are left out."""
    model = camera.get("projection_type", "perspective")
    if model in ("spherical", "equirectangular"):
        return Lens(projection=PROJECTION_EQUIRECTANGULAR)
    width, height = _finite([camera["width"], camera["height"]])
    focal = _finite([camera.get("focal_x") or camera["focal"], camera.get("focal_y") or camera["focal"]])
    focal_px = focal * max(width, height)
    if min(width, height, *focal_px) < 1:
        raise ValueError("a camera has no size or focal length")
    shift_x, shift_y, k1, k2 = _finite([camera.get(name, 0) for name in ("c_x", "c_y", "k1", "k2")])
    is_fisheye = model.startswith("fisheye") or (model == "dual" and camera.get("transition", 0.5) < 0.5)
    return Lens(
        projection=PROJECTION_FISHEYE if is_fisheye else PROJECTION_PINHOLE,
        focal_x_px=focal_px[0],
        focal_y_px=focal_px[1],
        centre_x_px=width / 2 + shift_x * max(width, height),
        centre_y_px=height / 2 + shift_y * max(width, height),
        k1=k1,
        k2=k2,
        stored_width_px=width,
        error_deg=0 if model in ("perspective", "fisheye", "radial", "simple_radial") else 1,
    )


def _finite(values: Any) -> np.typing.NDArray[np.float64]:
    array = np.array(values, np.float64)
    if not (np.abs(array) < _LARGEST).all():
        raise ValueError("a number is out of range")
    return array
