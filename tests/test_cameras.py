import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from streetveil.geometry.attitudes import angles_deg, rotations
from streetveil.geometry.cameras import EQUIRECTANGULAR, FISHEYE, PINHOLE, Cameras
from streetveil.geometry.world import walked


def camera(projection, focal, centre=(1000, 500), distortion=(0, 0), count=1):
    rows = [np.tile(np.array(row, float), (count, 1)) for row in ((focal, focal), centre, distortion)]
    return Cameras(np.full(count, projection), *rows)


SPHERE = camera(EQUIRECTANGULAR, 2000 / (2 * np.pi))
LENSES = [
    camera(PINHOLE, 1400),
    camera(PINHOLE, 500),
    camera(PINHOLE, 1700, (1010, 480), (0.09, -0.23)),
    camera(PINHOLE, 1200, distortion=(-0.25, 0.07)),
    camera(FISHEYE, 500),
    camera(FISHEYE, 700, distortion=(-0.03, 0.004)),
]
directions = st.tuples(*[st.floats(-1, 1)] * 3).filter(lambda ray: np.linalg.norm(ray) > 0.1)


@given(st.sampled_from([SPHERE, *LENSES]), st.floats(0.01, 1999.99), st.floats(0.01, 999.99))
@example(SPHERE, 0.01, 0.01)
@example(SPHERE, 1999.99, 999.99)
@example(LENSES[4], 1000, 500)
def test_a_pixel_comes_back_from_its_ray(lens, x, y):
    rays = lens.rays(np.array([[x, y]]))
    assert np.linalg.norm(rays) == pytest.approx(1)
    assert lens.pixels(rays)[0] == pytest.approx([x, y], abs=1e-3)


@given(st.sampled_from([SPHERE, *LENSES]), directions)
@example(SPHERE, (0, 1, 0))
@example(SPHERE, (0, -1, 0))
@example(SPHERE, (0, 0, -1))
def test_a_ray_in_the_picture_comes_back_from_its_pixel(lens, ray):
    ray = np.array([ray]) / np.linalg.norm(ray)
    pixel = lens.pixels(ray)
    assume(((pixel >= 0) & (pixel <= [2000, 1000])).all())
    assert lens.rays(pixel) == pytest.approx(ray, abs=1e-5)


@pytest.mark.parametrize(
    ("lens", "ray", "pixel"),
    [
        (SPHERE, (1, 0, 0), (1500, 500)),
        (SPHERE, (0, -1, 1), (1000, 250)),
        (LENSES[0], (1, 0.5, 2), (1700, 850)),
        (LENSES[3], (1, 0, 2), (1000 + 600 * (1 - 0.25 / 4 + 0.07 / 16), 500)),
        (LENSES[4], (-1, 0, 0), (1000 - 250 * np.pi, 500)),
    ],
)
def test_known_pixels(lens, ray, pixel):
    assert lens.pixels(np.array([ray], float))[0] == pytest.approx(pixel)


@pytest.mark.parametrize(("lens", "ray"), [(LENSES[0], (0, 0.1, -1)), (LENSES[2], (1.5, 0, 1))])
def test_what_is_behind_a_lens_or_folded_back_by_its_distortion_is_not_drawn(lens, ray):
    assert np.isnan(lens.pixels(np.array([ray], float))).all()


@pytest.mark.parametrize(
    ("middle", "box"),
    [((0, 0, -1), (1968, 468, 2032, 532)), ((0, 1, 0), (0, 968, 2000, 1000)), ((0, -1, 0), (0, 0, 2000, 32))],
)
def test_bounds_run_on_past_the_seam_and_span_a_pole(middle, box):
    middle = np.array([middle], float)
    axes = np.eye(3)[middle[0] == 0] * 0.1
    outline = middle[:, None] + np.vstack([axes, -axes])
    assert SPHERE.bounds(middle, outline)[0] == pytest.approx(box, abs=1)


def test_heading_is_clockwise_pitch_is_up_and_roll_lowers_the_right():
    east, up, rolled = rotations(np.array([[90.0, 0, 0], [0, 30, 0], [0, 0, 90]]))
    assert pytest.approx(np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])) == east.T
    assert up[:, 2] == pytest.approx([0, 3**0.5 / 2, 0.5])
    assert rolled[:, 0] == pytest.approx([0, 0, -1])


@given(st.floats(-360, 360), st.floats(-90, 90), st.floats(-180, 180))
@example(40, -90, 10)
def test_a_rotation_comes_back_from_its_angles(heading, pitch, roll):
    matrices = rotations(np.array([[heading, pitch, roll]]))
    assert rotations(angles_deg(Rotation.from_matrix(matrices))) == pytest.approx(matrices, abs=1e-5)


@pytest.mark.parametrize(
    ("start", "end", "metres"),
    [
        ((0, 10), (0.001, 10.001), (111.319, 110.574)),
        ((60, 5), (59.999, 5.001), (55.802, -111.412)),
        ((0, 179.9995), (0, -179.9995), (111.319, 0)),
        ((89.9995, 0), (89.9995, 180), (0, 111.694)),
    ],
)
def test_known_steps_on_the_ellipsoid(start, end, metres):
    assert walked(*np.array([start, end], float).T)[1] == pytest.approx(metres, abs=0.01)


@given(st.floats(-85, 85), st.floats(-180, 180), st.floats(-1e-4, 1e-4), st.floats(-1e-4, 1e-4))
@example(-17, 180, 1e-5, 1e-4)
def test_a_step_and_the_step_back_cancel(latitude, longitude, north, east):
    there = latitude + north, (longitude + east + 180) % 360 - 180
    path = walked(*np.array([(latitude, longitude), there, (latitude, longitude)]).T)
    assert np.linalg.norm(path[1]) < 16
    assert path[2] == pytest.approx([0, 0], abs=0.01)
