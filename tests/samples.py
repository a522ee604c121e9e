"""Generated media, and ways to look at results that don't go through streetveil's own readers."""

import io
import json
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

import streetveil
from streetveil.cli.demo import SAMPLE

pillow_heif.register_heif_opener()

FACE = (180, 62, 270, 172)
"""The face in the sample photo."""
REGION = (21, 13, 59, 44)
"""Off every block boundary."""
NOTHING_FOUND = {"threshold": 1}
SECRET = "Secret Name"
XMP = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:pano="http://ns.google.com/photos/1.0/panorama/" xmlns:dc="http://purl.org/dc/elements/1.1/"
 pano:ProjectionType="equirectangular"><pano:PoseHeadingDegrees>123.5</pano:PoseHeadingDegrees>
<dc:description>{SECRET}</dc:description></rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def astronaut():
    return np.array(Image.open(SAMPLE))


def portrait(face_width):
    """Head and shoulders, and where the face is in them."""
    scale = face_width / (FACE[2] - FACE[0])
    crop = Image.fromarray(astronaut()[:300, 100:350])
    image = crop.resize((round(250 * scale), round(300 * scale)), Image.Resampling.LANCZOS)
    return np.array(image), (np.array(FACE) - [100, 0, 100, 0]) * scale


def scene(width, height, faces):
    """A plain wall with a portrait for each (left, top, face width), and the faces' boxes."""
    rgb, boxes = np.full((height, width, 3), 150, np.uint8), []
    for left, top, face_width in faces:
        pixels, box = portrait(face_width)
        rgb[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        boxes.append(box + [left, top] * 2)
    return rgb, boxes


def noise(width=100, height=75, channels=3, seed=0, dtype=np.uint8):
    shape = (height, width, channels) if channels > 1 else (height, width)
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def encoded(pixels, kind="JPEG", **options):
    stream = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(stream, kind, **options)
    return stream.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data if isinstance(data, bytes) else data.read_bytes()))


def shown(data, mode="RGB"):
    return np.array(ImageOps.exif_transpose(opened(data)).convert(mode))


def with_region(data, region=REGION, **options):
    return streetveil.redact(data, always_redact=[region], **NOTHING_FOUND, **options)


def inside(pixels, box=REGION):
    left, top, right, bottom = (max(round(side), 0) for side in box)
    return pixels[top:bottom, left:right]


def outside(pixels, box=REGION):
    mask = np.ones(pixels.shape[:2], bool)
    inside(mask, box)[:] = False
    return pixels[mask]


def is_black(pixels, box):
    """Whether `solid` covers the box's inscribed ellipse, as the benchmarks count it."""
    part = inside(pixels, box)
    y, x = np.ogrid[-1 : 1 : part.shape[0] * 1j, -1 : 1 : part.shape[1] * 1j]
    return (part[x**2 + y**2 <= 1].max(-1) < 12).mean() >= 0.9


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Make: "Acme", ExifTags.Base.Orientation: orientation})
    exif[ExifTags.Base.ImageDescription] = SECRET
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.DateTimeOriginal: "2026:05:04 03:02:01",
        ExifTags.Base.MakerNote: SECRET.encode(),
        ExifTags.Base.CameraOwnerName: SECRET,
    }
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33.0, 51.0, 36.0), 3: "E", 4: (151.0, 12.0, 0.0), 17: 270.5}
    return exif


def write_photos(folder, count, **options):
    """Each shows the one face, and no two have the same content."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / f"{number:02}.jpg").write_bytes(encoded(astronaut()[: 260 + number, :400], **options))


def manifest(out):
    lines = Path(f"{out}.streetveil", "manifest.jsonl").read_text().splitlines()
    return {Path(entry["source"]).name: entry for entry in map(json.loads, lines)}


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
