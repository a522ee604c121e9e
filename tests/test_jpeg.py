import numpy as np
import pytest
from PIL import Image
from samples import NOTHING_FOUND, SECRET, astronaut, encoded, inside, noise, shown, with_region

import streetveil
from streetveil import MediaError
from streetveil.media.jpeg_segments import segment


def scan_of(data):
    return data[data.index(b"\xff\xda") :]


def test_an_rgb_jpeg_keeps_its_colours():
    before = encoded(astronaut(), keep_rgb=True)
    after = shown(with_region(before, style="solid"))
    assert inside(after).max() < 8
    assert np.abs(after[100:].astype(int) - shown(before)[100:]).mean() < 5


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True}])
def test_without_a_region_the_scans_are_copied(options):
    before = encoded(noise(), **options)
    assert scan_of(streetveil.redact(before, **NOTHING_FOUND)) == scan_of(before)


@pytest.mark.parametrize("where", ["comment", "thumbnail", "between segments", "between scans", "in the scan", "after"])
def test_nothing_hides_in_a_file_without_regions(where):
    hidden = SECRET.encode() * 4
    clean = encoded(noise(), progressive=where == "between scans")
    tables, last_scan = clean.index(b"\xff\xdb"), clean.rindex(b"\xff\xda")
    before = {
        "comment": clean[:2] + segment(0xFE, hidden) + clean[2:],
        "thumbnail": clean[:2] + segment(0xE0, b"JFIF\0\1\1\0\0\1\0\1\4\3" + hidden) + clean[tables:],
        "between segments": clean[:tables] + hidden + clean[tables:],
        "between scans": clean[:last_scan] + segment(0xE5, hidden) + clean[last_scan:],
        "in the scan": clean[:-2] + hidden + clean[-2:],
        "after": clean + hidden,
    }[where]
    after = streetveil.redact(before, **NOTHING_FOUND)
    assert SECRET.encode() not in after
    assert np.abs(shown(after).astype(int) - shown(clean)).mean() < 1


def test_a_second_picture_is_dropped():
    before = encoded(noise(), "MPO", save_all=True, append_images=[Image.fromarray(astronaut())])
    after = streetveil.redact(before, **NOTHING_FOUND)
    assert after.count(b"\xff\xd8\xff") == 1
    assert b"MPF" not in after


def test_zeroed_scan_parameters_are_read_as_phones_mean_them():
    clean = encoded(noise())
    place = clean.index(b"\xff\xda") + 12
    assert streetveil.redact(clean[:place] + b"\0" + clean[place + 1 :]) == streetveil.redact(clean)


def test_a_cut_scan_is_refused_even_with_an_end_marker():
    clean = encoded(noise())
    with pytest.raises(MediaError, match="truncated"):
        streetveil.redact(clean[: len(clean) // 2] + b"\xff\xd9")
