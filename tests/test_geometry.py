import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import camera_exif, encoded, inside, noise, shown

from streetveil.geometry.boxes import areas, grown, overlapping_pairs, pieces_in_picture, shared_areas
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.orientation import stored_boxes, upright
from streetveil.models.merging import merge
from streetveil.models.network import PAD_VALUE
from streetveil.models.tiling import CELL_PX, MAX_CORE_CELLS, all_cells, cut_out, plan_tiles

box = st.tuples(st.integers(-50, 400), st.integers(-50, 400), st.integers(1, 300), st.integers(1, 300)).map(
    lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3])
)
boxes = st.lists(box, max_size=25).map(lambda rows: np.array(rows, float).reshape(-1, 4))


def faces(rows, scores):
    return Candidates(np.array(rows, float), np.array(scores, np.float32), np.zeros(len(scores), int))


@given(boxes)
def test_overlapping_pairs_are_those_that_brute_force_finds(rows):
    groups = np.arange(len(rows)) % 2
    pairs = itertools.combinations(range(len(rows)), 2)
    expected = [(a, b) for a, b in pairs if groups[a] == groups[b] and shared_areas(rows[a], rows[b]) > 0]
    assert sorted(zip(*overlapping_pairs(rows, groups), strict=True)) == expected


@given(boxes)
def test_growing_gives_at_least_the_share_and_the_pixels(rows):
    larger = grown(rows, 0.3, 2)
    assert (areas(larger) >= 1.3**2 * areas(rows) - 1e-6).all()
    assert ((larger - rows) * [-1, -1, 1, 1] >= 2 - 1e-9).all()


@given(boxes)
def test_the_seam_loses_no_area(rows):
    rows = rows + np.array([0, 50, 0, 50])
    pieces, owners = pieces_in_picture(rows, 450, 1000, wraps=True)
    assert np.bincount(owners, areas(pieces), len(rows)) == pytest.approx(areas(rows))
    assert ((pieces[:, 0] >= 0) & (pieces[:, 2] <= 450)).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_agrees_with_pillow(orientation):
    stored, region = noise(40, 30), (3, 5, 12, 21)
    turned = upright(stored, orientation)
    assert np.array_equal(turned, shown(encoded(stored, "PNG", exif=camera_exif(orientation))))
    (back,) = stored_boxes(np.array([region], float), turned.shape[1], turned.shape[0], orientation)
    assert np.array_equal(upright(inside(stored, back).copy(), orientation), inside(turned, region))


@given(st.integers(1, 60), st.integers(1, 90), st.floats(0, 1), st.booleans())
def test_every_wanted_cell_is_in_exactly_one_core(rows, columns, share, wraps):
    wanted = np.random.default_rng(0).random((rows, columns)) < share**3
    cores = np.zeros(wanted.shape, int)
    for tile in plan_tiles(wanted, wraps):
        core = inside(cores, np.array(tile.core) // CELL_PX)
        core += 1
        assert core.size <= MAX_CORE_CELLS
    assert (cores[wanted] == 1).all()


@given(st.integers(1, 200), st.integers(1, 100), st.booleans())
def test_a_tile_wraps_or_pads(width, height, wraps):
    rgb = noise(width, height)
    (tile,) = plan_tiles(all_cells(width, height), wraps)
    left, _, right, bottom = tile.window
    padding = ((0, 0), (-left, right - width), (0, 0))
    across = np.pad(rgb, padding, "wrap") if wraps else np.pad(rgb, padding, constant_values=PAD_VALUE)
    expected = np.pad(across, ((0, bottom - height), (0, 0), (0, 0)), constant_values=PAD_VALUE)
    assert np.array_equal(cut_out(rgb, tile, wraps)[..., :3], expected)


@given(boxes)
def test_merging_equal_scores_uncovers_nothing(rows):
    merged = merge(faces(rows, [0.5] * len(rows)), np.arange(len(rows)) % 2 == 0)
    assert all((shared_areas(row, merged.boxes) == areas(row)).any() for row in rows)


def test_pieces_cut_by_a_tile_border_merge_into_their_union():
    pieces = faces([(0, 0, 300, 400), (172, 0, 500, 400)], [0.9, 0.2])
    assert merge(pieces, np.array([True, True])).boxes.tolist() == [[0, 0, 500, 400]]
    assert len(merge(pieces, np.array([False, False]))) == 2


def test_sightings_on_both_sides_of_the_seam_become_one():
    merged = merge(faces([(-20, 0, 20, 40), (978, 0, 1018, 40)], [0.9, 0.8]), np.zeros(2, bool), seam_px=1000)
    assert merged.boxes.tolist() == [[978, 0, 1020, 40]]
    assert merged.scores.tolist() == [np.float32(0.9)]
