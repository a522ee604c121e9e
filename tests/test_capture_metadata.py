"""Capture time, position, attitude and sensor settings survive wherever a camera stores them."""

import datetime
import json
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from samples import NOTHING_FOUND, SECRET, encoded, manifest, noise, opened, with_region

import streetveil
from streetveil.media import ifd
from streetveil.media.exif import allowed_exif
from streetveil.media.formats import open_picture
from streetveil.poses.embedded import embedded_pose

EXIF_FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"]
SERIAL_NUMBER = b"P800BD05003063"
MAPILLARY_VALUES = {
    "MAPLatitude": -33.8612345,
    "MAPLongitude": "151.2098765",
    "MAPAltitude": -4.5,
    "MAPCaptureTime": "2026_03_04_12_00_01_250",
    "MAPCompassHeading": {"TrueHeading": 160.5, "MagneticHeading": 148},
    "MAPDeviceModel": "Phone 7",
}


def make_exif(main=None, capture=None, gps=None):
    exif = Image.Exif()
    exif.update(main or {Base.Make: "Acme"})
    for directory, tags in ((IFD.Exif, capture), (IFD.GPSInfo, gps)):
        if tags:
            exif[directory] = tags
    return exif.tobytes()


def make_xmp(namespace, attributes="", elements=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:a="{namespace}" {attributes}>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>'
    ).encode()


def read_pose(data):
    return embedded_pose(open_picture(data).metadata, 100, 75)


def make_reconyx_note(model):
    """Returns a note of 2021-04-11 20:43:09 and -7 degrees Celsius, at the offsets that ExifTool documents."""
    words, octets = struct.pack("<6H", 9, 43, 20, 4, 11, 2021), struct.pack("<5BH", 9, 43, 20, 11, 4, 2021)
    signature, time_offset, time, celsius_offset, serial_offset, label_offset = {
        "HyperFire": (b"\x01\xf1\x03\x00", 0x16, words, 0x28, 0x2A, 0x56),
        "HyperFire, big-endian time": (
            *(b"\x01\xf1\x02\x00", 0x16, struct.pack(">6H", 9, 43, 20, 4, 11, 2021)),
            *(0x28, 0x2A, 0x56),
        ),
        "UltraFire": (b"RECONYXUF\0", 0x3B, octets, 0x46, 0x4B, 0x5A),
        "HyperFire 2": (b"RECONYXH2\0", 0x3E, words, 0x50, 0x7E, 0x68),
        "MicroFire": (b"RECONYXMF\0", 0x4E, words, 0x60, 0x8C, 0x76),
        "HyperFire 4K": (b"RECONYXHF4K\0", 0x2F, octets, 0x3A, 0x84, 0x51),
    }[model]
    note = bytearray(256) + SECRET.encode()
    values = signature, time, struct.pack("<h", -7), SERIAL_NUMBER, SECRET.encode()
    for offset, value in zip((0, time_offset, celsius_offset, serial_offset, label_offset), values, strict=True):
        note[offset : offset + len(value)] = value
    return bytes(note), time


@pytest.mark.parametrize(
    ("model", "image_format"),
    [
        *(("HyperFire", image_format) for image_format in EXIF_FORMATS),
        *((model, "JPEG") for model in ("HyperFire, big-endian time", "UltraFire", "HyperFire 2", "MicroFire")),
        ("HyperFire 4K", "JPEG"),
    ],
)
def test_reconyx_capture_time_survives_without_the_serial_number(model, image_format):
    note, time_field = make_reconyx_note(model)
    source = encoded(noise(), image_format, exif=make_exif(capture={Base.MakerNote: note}))
    output = with_region(source)
    capture = opened(output).getexif().get_ifd(IFD.Exif)
    assert (capture[Base.DateTimeOriginal], capture[Base.AmbientTemperature]) == ("2021:04:11 20:43:09", -7)
    assert time_field in capture[Base.MakerNote]
    assert SERIAL_NUMBER not in output
    assert SECRET.encode() not in output
    assert read_pose(source).time_s == datetime.datetime(2021, 4, 11, 20, 43, 9, tzinfo=datetime.UTC).timestamp()
    assert "Reconyx serial number and user label" in open_picture(source).list_dropped()


@pytest.mark.parametrize(
    ("stated", "expected"),
    [("2020:01:02 03:04:05", "2020:01:02 03:04:05"), ("0000:00:00 00:00:00", "2021:04:11 20:43:09")],
)
def test_a_maker_note_replaces_only_an_unset_exif_time(stated, expected):
    exif = make_exif(capture={Base.MakerNote: make_reconyx_note("HyperFire")[0], Base.DateTimeOriginal: stated})
    assert allowed_exif(exif).text(Base.DateTimeOriginal) == expected


def test_real_reconyx_files_keep_their_time_and_lose_their_serial_number(data):
    path = data / "real/traps/speciesnet/american_black_bear.jpg"
    output = open_picture(path.read_bytes()).render({})
    assert opened(output).getexif().get_ifd(IFD.Exif)[Base.DateTimeOriginal] == "2010:11:06 04:04:00"
    assert SERIAL_NUMBER.decode().encode("utf-16-le") in path.read_bytes()
    assert SERIAL_NUMBER.decode().encode("utf-16-le") not in output


def make_stream_with_ifd_note(make, prefix, entries):
    """Returns EXIF whose maker note is `prefix` and a directory, with value offsets relative to the whole stream."""

    def serialise(note_offset):
        table, values = struct.pack("<H", len(entries)), b""
        for tag, (item_type, count, value) in entries.items():
            value_offset = note_offset + len(prefix) + 6 + 12 * len(entries) + len(values)
            table += struct.pack(
                "<HHI4s", tag, item_type, count, value if len(value) <= 4 else struct.pack("<I", value_offset)
            )
            values += value
        note = prefix + table + bytes(4) + values
        tree = {Base.Make: ifd.encode_text(make), IFD.Exif: {Base.MakerNote: ifd.Entry(ifd.UNDEFINED, note)}}
        return ifd.write([tree], ifd.Layout("<")), note

    stream, note = serialise(0)
    return b"Exif\0\0" + serialise(stream.index(note))[0]


def make_vendor_streams():
    serial = (2, len(SERIAL_NUMBER), SERIAL_NUMBER)
    nikon_tags = {
        2: ifd.Entry(ifd.SHORT, struct.pack(">2H", 0, 640)),
        0x1D: ifd.Entry(ifd.ASCII, SERIAL_NUMBER),
        0x24: ifd.Entry(ifd.UNDEFINED, struct.pack(">hBB", -210, 1, 0)),
    }
    nikon_note = b"Nikon\0\2\x10\0\0" + ifd.write([nikon_tags], ifd.Layout(">"))
    canon_tags = {0x35: (9, 4, struct.pack("<4i", 16, 60, 19, 0)), 0x95: (2, 12, b"EF50mm f/1.8"), 0x96: serial}
    dji_tags = {1: serial, 9: (11, 1, struct.pack("<f", -45)), 10: (11, 1, struct.pack("<f", 20.5))}
    return {
        "Nikon": make_exif({Base.Make: "NIKON"}, {Base.MakerNote: nikon_note}),
        "Canon": make_stream_with_ifd_note("Canon", b"", canon_tags),
        "Panasonic": make_stream_with_ifd_note(
            "Panasonic", b"Panasonic\0\0\0", {0x25: serial, 0xD1: (4, 1, b"\x20\3\0\0")}
        ),
        "DJI": make_stream_with_ifd_note("DJI", b"", dji_tags),
    }


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        ("Nikon", {Base.ISOSpeedRatings: 640, Base.OffsetTime: "-02:30"}),
        ("Canon", {Base.LensModel: "EF50mm f/1.8", Base.OffsetTime: "+01:00"}),
        ("Panasonic", {Base.ISOSpeedRatings: 800}),
    ],
)
def test_maker_note_settings_become_standard_tags(make, expected):
    source = encoded(noise(), exif=make_vendor_streams()[make])
    output = with_region(source)
    assert opened(output).getexif().get_ifd(IFD.Exif) == expected
    assert SERIAL_NUMBER not in output
    assert open_picture(source).list_dropped() == ["EXIF MakerNote"]


def test_dji_maker_note_attitude_survives_as_xmp():
    pose = read_pose(with_region(encoded(noise(), exif=make_vendor_streams()["DJI"])))
    assert (pose.heading_deg, pose.pitch_deg) == (20.5, -45)


@given(st.data())
def test_damaged_vendor_data_never_raises(data):
    streams = [
        *make_vendor_streams().values(),
        make_exif(capture={Base.MakerNote: make_reconyx_note("HyperFire 2")[0]}),
        make_exif({Base.ImageDescription: json.dumps(MAPILLARY_VALUES)}),
    ]
    stream = bytearray(data.draw(st.sampled_from(streams)))
    for index, value in data.draw(
        st.lists(st.tuples(st.integers(14, len(stream) - 1), st.integers(0, 255)), max_size=8)
    ):
        stream[index] = value
    output = allowed_exif(bytes(stream)).to_bytes()
    assert allowed_exif(output).to_bytes() == output


@pytest.mark.parametrize("image_format", EXIF_FORMATS)
def test_mapillary_description_survives_as_the_pose_without_the_user(image_format):
    private_values = {"MAPSettingsUsername": SECRET, "MAPGpsTime": SECRET}
    exif = make_exif({Base.ImageDescription: json.dumps(MAPILLARY_VALUES | private_values)})
    source = encoded(noise(), image_format, exif=exif)
    output = with_region(source)
    assert SECRET.encode() not in output
    tags = opened(output).getexif()
    assert json.loads(tags[Base.ImageDescription]) == MAPILLARY_VALUES
    gps = tags.get_ifd(IFD.GPSInfo)
    assert (gps[GPS.GPSLatitudeRef], *gps[GPS.GPSLatitude][:2], gps[GPS.GPSAltitude]) == ("S", 33, 51, 4.5)
    assert {"Mapillary MAPSettingsUsername", "Mapillary MAPGpsTime"} <= set(open_picture(source).list_dropped())
    for pose in map(read_pose, (source, output)):
        assert (pose.latitude_deg, pose.longitude_deg) == pytest.approx((-33.8612345, 151.2098765), abs=1e-8)
        assert pose.time_s == datetime.datetime(2026, 3, 4, 12, 0, 1, 250_000, datetime.UTC).timestamp()
        assert (pose.heading_deg, pose.heading_is_magnetic, pose.time_lacks_zone) == (160.5, False, False)


@pytest.mark.parametrize(("error_deg", "has_heading"), [(10, True), (20, False)])
def test_an_uncalibrated_mapillary_compass_gives_no_heading(error_deg, has_heading):
    values = {"MAPCompassHeading": {"TrueHeading": 179, "AccuracyDegrees": error_deg}}
    pose = read_pose(encoded(noise(), exif=make_exif({Base.ImageDescription: json.dumps(values)})))
    assert pose.HasField("heading_deg") == has_heading


def test_a_mapillary_app_time_is_not_declared_utc():
    values = MAPILLARY_VALUES | {"MAPLocalTimeZone": "+0200"}
    output = with_region(encoded(noise(), exif=make_exif({Base.ImageDescription: json.dumps(values)})))
    assert json.loads(opened(output).getexif()[Base.ImageDescription]) == values
    assert read_pose(output).time_lacks_zone


@pytest.mark.parametrize(("status", "expected_latitude"), [("A", 10), ("V", -33.8612345)])
def test_mapillary_position_replaces_only_a_void_fix(status, expected_latitude):
    gps = {1: "N", 2: (10.0, 0.0, 0.0), 3: "E", 4: (20.0, 0.0, 0.0), GPS.GPSStatus: status}
    exif = make_exif({Base.ImageDescription: json.dumps(MAPILLARY_VALUES)}, gps=gps)
    assert read_pose(encoded(noise(), exif=exif)).latitude_deg == pytest.approx(expected_latitude)


@pytest.mark.parametrize(
    ("namespace", "attributes", "expected_angles"),
    [
        ("http://www.uav.com/drone-dji/1.0/", 'a:GimbalYawDegree="-2.40" a:GimbalPitchDegree="-11.9"', (-2.4, -11.9)),
        ("https://www.dji.com/drone-dji/1.0", 'a:GimbalYawDegree="+8" a:GimbalPitchDegree="-90"', (8, -90)),
        ("http://pix4d.com/camera/1.0", 'a:Yaw="10" a:Pitch="30"', (10, -60)),
        ("http://pix4d.com/Camera/1.0/", 'a:Yaw="10" a:Pitch="30"', (10, -60)),
    ],
)
def test_attitude_survives_in_each_spelling_of_a_namespace(namespace, attributes, expected_angles):
    source = encoded(noise(), xmp=make_xmp(namespace, f'{attributes} a:DroneSerialNumber="{SECRET}"'))
    output = with_region(source)
    assert (read_pose(output).heading_deg, read_pose(output).pitch_deg) == expected_angles
    assert SECRET.encode() not in output
    assert open_picture(source).list_dropped() == ["XMP a:DroneSerialNumber"]


def test_multispectral_calibration_arrays_survive():
    items = "".join(f"<rdf:li>{value}</rdf:li>" for value in np.linspace(-1e-3, 1e-9, 6))
    packet = make_xmp(
        "http://pix4d.com/camera/1.0",
        elements=f"<a:VignettingPolynomial><rdf:Seq>{items}</rdf:Seq></a:VignettingPolynomial>",
    )
    output = with_region(encoded(noise(), xmp=packet))
    assert f"<Camera:VignettingPolynomial><rdf:Seq>{items}</rdf:Seq>".encode() in output


@pytest.mark.parametrize(
    ("gps", "packet", "has_fix"),
    [
        ({GPS.GPSStatus: "A"}, b"", True),
        ({GPS.GPSStatus: "V"}, b"", False),
        ({GPS.GPSLatitudeRef: "", GPS.GPSLongitudeRef: ""}, b"", False),
        ({}, make_xmp("http://ns.adobe.com/exif/1.0/", 'a:GPSStatus="V"'), False),
        ({}, make_xmp("http://www.dji.com/drone-dji/1.0/", 'a:GpsStatus="Invalid"'), False),
    ],
)
def test_a_void_fix_gives_no_position(gps, packet, has_fix):
    exif = make_exif(gps={1: "N", 2: (10.0, 0.0, 0.0), 3: "E", 4: (20.0, 0.0, 0.0)} | gps)
    pose = read_pose(encoded(noise(), exif=exif, xmp=packet))
    assert (pose.latitude_deg, pose.longitude_deg) == ((10, 20) if has_fix else (0, 0))


@pytest.mark.parametrize("source_of_heading", ["EXIF", "GPano and EXIF", "Mapillary", "table"])
def test_a_magnetic_heading_has_a_wider_error(tmp_path, source_of_heading):
    errors_deg = {}
    for reference, name in (("T", "TrueHeading"), ("M", "MagneticHeading")):
        input_directory, output_directory = tmp_path / reference, tmp_path / f"{reference}-out"
        input_directory.mkdir()
        for index in range(3):
            main, packet = None, b""
            gps = {1: "N", 2: (10.0, 0.0, index / 10), 3: "E", 4: (20.0, 0.0, 0.0)}
            if source_of_heading == "Mapillary":
                main = {Base.ImageDescription: json.dumps({"MAPCompassHeading": {name: 15}})}
            elif source_of_heading != "table":
                gps |= {GPS.GPSImgDirectionRef: reference, GPS.GPSImgDirection: 15.0}
            if source_of_heading == "GPano and EXIF":
                packet = make_xmp("http://ns.google.com/photos/1.0/panorama/", 'a:PoseHeadingDegrees="15.0"')
            exif = make_exif(main, {Base.DateTimeOriginal: f"2026:03:04 12:00:0{index}"}, gps)
            (input_directory / f"{index}.jpg").write_bytes(encoded(noise(seed=index), exif=exif, xmp=packet))
        if source_of_heading == "table":
            (input_directory / "poses.csv").write_text(f"file,{name}\n0.jpg,15\n1.jpg,15\n2.jpg,15\n")
        streetveil.redact(input_directory, output_directory, **NOTHING_FOUND)
        view = manifest(output_directory)["1.jpg"]["view"]
        assert view["heading_deg"] == 15
        errors_deg[reference] = view["heading_error_deg"]
    assert errors_deg["M"] == pytest.approx(np.hypot(errors_deg["T"], 10), abs=0.01)
