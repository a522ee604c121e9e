"""Decodes and encodes one picture of a HEIF file: HEVC for HEIC, AV1 for AVIF."""

import io
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray

QUALITY = {"avif": 85, "heic": 70}
# Full-range BT.601, which every decoder knows. The colours stay those of the primaries and transfer.
_MATRIX = 6


class Coding(NamedTuple):
    codec: str
    bits: int
    has_full_chroma: bool
    primaries: int
    transfer: int


def coding_of(av1_configuration: bytes, hevc_configuration: bytes, nclx: bytes) -> Coding:
    """Reads the bodies of an `av1C` or `hvcC` property, and of a `colr` one of type nclx."""
    colours = (int.from_bytes(nclx[4:6]), int.from_bytes(nclx[6:8])) if nclx else (2, 2)
    if av1_configuration:
        flags = av1_configuration[2]
        return Coding("avif", 12 if flags & 0x20 else 10 if flags & 0x40 else 8, not flags & 0x08, *colours)
    return Coding("heic", 8 + (hevc_configuration[17] & 7), hevc_configuration[16] & 3 == 3, *colours)


def decode(file: bytes, coding: Coding) -> NDArray[Any]:
    """Samples from 0 to the largest value of `coding.bits`."""
    if coding.codec == "avif":
        return imagecodecs.avif_decode(file)
    import pillow_heif

    samples = np.array(pillow_heif.open_heif(io.BytesIO(file), convert_hdr_to_8bit=False))
    return samples >> (16 - coding.bits) if samples.itemsize > 1 else samples


def encode(samples: NDArray[Any], coding: Coding) -> bytes:
    """A file that holds (height, width, channels) samples and nothing else."""
    height, width, channels = samples.shape
    chroma = "444" if coding.has_full_chroma else "420"
    if coding.codec == "avif":
        return bytes(
            imagecodecs.avif_encode(
                samples,
                QUALITY["avif"],
                speed=9,
                bitspersample=coding.bits,
                pixelformat=f"yuv{chroma}" if channels > 2 else None,
                primaries=coding.primaries,
                transfer=coding.transfer,
                matrix=_MATRIX,
            )
        )
    import pillow_heif

    out, is_deep = io.BytesIO(), coding.bits > 8
    pillow_heif.encode(
        ("L", "LA", "RGB", "RGBA")[channels - 1] + ";16" * is_deep,
        (width, height),
        (samples << (16 - coding.bits) if is_deep else samples).tobytes(),
        out,
        quality=QUALITY["heic"],
        chroma=chroma,
        bit_depth=coding.bits,
        color_primaries=coding.primaries,
        transfer_characteristics=coding.transfer,
        matrix_coefficients=_MATRIX,
        full_range_flag=1,
        enc_params={"preset": "ultrafast"},
    )
    return out.getvalue()
