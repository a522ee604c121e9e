"""A picture wraps only if it is tagged as a panorama, or if its left edge continues its right edge."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import NOTHING_FOUND, XMP, astronaut, encoded, manifest, noise, shown
from scipy.ndimage import gaussian_filter

import streetveil
from streetveil.media.panorama import has_continuous_edges


def make_periodic_texture(width=256, height=128, seed=0):
    texture = gaussian_filter(noise(width, height, seed=seed).astype(float), (6, 6, 0), mode="wrap")
    return (128 + 12 * (texture - 128)).clip(0, 255).astype(np.uint8)


@given(st.integers(0, 99), st.integers(50, 95))
def test_a_periodic_texture_wraps_and_its_crop_does_not(seed, quality):
    texture = make_periodic_texture(seed=seed)
    assert has_continuous_edges(shown(encoded(texture, quality=quality)))
    assert not has_continuous_edges(shown(encoded(texture[:100, :200], quality=quality)))


def test_uniform_edges_and_noise_are_no_evidence():
    bordered = make_periodic_texture()
    bordered[:, :2] = bordered[:, -2:] = 0
    assert not any(map(has_continuous_edges, (bordered, noise(256, 128), np.zeros((64, 128), np.uint8))))


def test_the_manifest_calls_only_tagged_or_continuous_pictures_panoramas(inbox, out):
    photo = Image.fromarray(astronaut()[:256]).resize((256, 128))
    (inbox / "photo.jpg").write_bytes(encoded(photo))
    (inbox / "tagged.jpg").write_bytes(encoded(photo, xmp=XMP))
    (inbox / "continuous.jpg").write_bytes(encoded(make_periodic_texture()))
    streetveil.redact(inbox, out, **NOTHING_FOUND)
    panoramas = {name for name, entry in manifest(out).items() if entry["panorama"]}
    assert panoramas == {"tagged.jpg", "continuous.jpg"}


@pytest.mark.parametrize("name", ["gopro_max_GSAG2002.JPG", "ricoh_theta_R0014760.JPG"])
def test_real_panoramas_wrap_without_their_tags(data, name):
    image = Image.open(data / "real" / "panoramas" / name)
    image.draft("RGB", (1280, 640))
    pixels = np.array(image)
    assert has_continuous_edges(pixels)
    assert not has_continuous_edges(pixels[100:-100, 200:-200])
