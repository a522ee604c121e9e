"""Detection near a panorama's poles."""

import cv2
import numpy as np
import pytest
from samples import astronaut, portrait

import streetveil
from streetveil.jobs.settings import Settings
from streetveil.kinds import FACE
from streetveil.models import poles

SHAPE = (768, 1536)


def make_panorama(face_width_px, latitude, longitude):
    """Returns a grey panorama with an upright face at the given radians, and the mask of that face."""
    pixels, box = portrait(face_width_px)
    latitudes = np.linspace(np.pi / 2, -np.pi / 2, SHAPE[0])[:, None]
    longitudes = np.linspace(0, 2 * np.pi, SHAPE[1]) - longitude
    forward, up = np.cos(latitudes) * np.cos(longitudes), np.sin(latitudes)
    scale = SHAPE[0] / np.pi / np.maximum(forward * np.cos(latitude) + up * np.sin(latitude), 1e-3)
    offsets = np.dstack([np.cos(latitudes) * np.sin(longitudes), forward * np.sin(latitude) - up * np.cos(latitude)])
    offsets *= scale[..., None]
    offsets[forward * np.cos(latitude) + up * np.sin(latitude) < 0] = 1e4
    sources = (offsets + (box[:2] + box[2:]) / 2).astype(np.float32)
    panorama = cv2.remap(pixels, sources, None, cv2.INTER_LINEAR, borderValue=(150,) * 3)
    return panorama, np.linalg.norm(offsets, axis=-1) < face_width_px / 2


@pytest.mark.parametrize(
    ("latitude_deg", "longitude_deg"), [(48, 100), (-48, 0), (60, 200), (-70, 300), (78, 0), (-80, 50), (90, 130)]
)
def test_face_is_covered_at_any_latitude(latitude_deg, longitude_deg):
    width_px = 90 if abs(latitude_deg) == 90 else 36
    panorama, is_face = make_panorama(width_px, *np.radians([latitude_deg, longitude_deg]))
    is_destroyed = streetveil.redact(panorama, style="solid").max(-1) == 0
    assert is_destroyed[is_face].mean() > 0.95
    assert not is_destroyed[300:468].any()


def test_stretched_rows_keep_only_confident_faces():
    panorama = np.full((*SHAPE, 3), 150, np.uint8)
    panorama[:128, :128] = astronaut()[40:168, 160:288]
    panorama[-128:] = cv2.resize(astronaut()[256:], (SHAPE[1], 128))
    detector = Settings().model_choice().load().finder.detector
    all_rows, equatorial = (
        candidates.detector_scores[candidates.kinds == FACE]
        for candidates in (detector(panorama, True, rows).candidates for rows in (None, poles.get_equatorial_rows(768)))
    )
    assert all_rows.min() < 0.3
    assert len(equatorial) == 1
    assert equatorial[0] > 0.8


@pytest.mark.parametrize("height", [256, 333, 1001])
def test_bands_and_equator_cover_every_row_once(height):
    panorama = np.broadcast_to(np.arange(height, dtype=np.uint8)[:, None, None], (height, 2 * height, 3)).copy()
    bands = [view.rgb[view.rows, 0, 0] for view in poles.build_polar_views(panorama) if view.rows]
    covered = np.concatenate([panorama[poles.get_equatorial_rows(height), 0, 0], *bands])
    np.testing.assert_array_equal(np.sort(covered), np.sort(panorama[:, 0, 0]))
