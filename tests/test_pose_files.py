"""Poses from tags and from files, through the listing as a run reads them."""

import csv
import datetime
import io
import json
import os

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from samples import encoded, noise

from streetveil import UsageError
from streetveil.geometry.attitudes import rotations
from streetveil.geometry.cameras import Cameras
from streetveil.media import xmp
from streetveil.media.formats import open_picture
from streetveil.poses.discovery import discover
from streetveil.poses.embedded import embedded_pose
from streetveil.poses.merging import Locator
from streetveil.poses.numbers import degrees_of, number_of
from streetveil.poses.times import parse_offset_s
from streetveil.protos import records_pb2 as records
from streetveil.storage.listing import list_sources

NOON_S = datetime.datetime(2026, 3, 4, 12, tzinfo=datetime.UTC).timestamp()
TABLE = """file,time,latitude,longitude,altitude,heading,pitch,roll
a.jpg,2026-03-04T12:00:00.5Z,-33.8601,151.2101,1020.5,90,-2.5,1
b.jpg,2026-03-04T12:00:01.5Z,-33.8601,151.2102,1020.75,91,-2,0
"""
GPX = """<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>
<trkpt lat="10" lon="179.9999"><ele>4</ele><time>2026-03-04T12:00:00Z</time></trkpt>
<trkpt lat="0" lon="0"><time>2026-03-04T12:00:05Z</time></trkpt>
<trkpt lat="10.0004" lon="-179.9997"><time>2026-03-04T12:00:10Z</time></trkpt>
<trkpt lat="11" lon="170"><time>2026-03-04T13:00:00Z</time></trkpt>
</trkseg></trk></gpx>"""


def read(folder, files, images=("a.jpg", "b.jpg"), inputs=None, named=()):
    """The sources by name, after discovery, and what it found."""
    for name, content in (dict.fromkeys(images, "") | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    sources = list_sources(inputs or [folder])
    found = discover(sources, named)
    return {os.path.relpath(os.fsdecode(source.path), folder): source for source in sources}, found


def six_dof(source):
    pose = source.pose
    place = pose.latitude_deg, pose.longitude_deg, pose.altitude_m
    return (pose.time_s - NOON_S, *place, pose.heading_deg, pose.pitch_deg, pose.roll_deg)


def settled(source, tags=None, size=(400, 300), orientation=1, **locator):
    frame = records.Frame(source=source, pose=tags or {"lens": {"projection": 2, "focal_x_px": 340}})
    frame.pages.add(width=size[0], height=size[1], orientation=orientation)
    Locator(**locator).settle(frame)
    return frame.pose


def retyped(*replacements):
    text = TABLE
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


SPELLINGS = {
    "clean": TABLE,
    "spreadsheet": "\ufeff" + retyped(",", ";", ".", ",", ",jpg", ".jpg", "\n", "\r\n"),
    "tabs": retyped(",", "\t"),
    "spaces": retyped(",", "   "),
    "padded": retyped(",", " , "),
    "titled": "Photo run on Main Street, camera 2\n\n" + TABLE.replace("\nb", "\n,,,\n\nb") + "Total,2\n",
    "commented": "# " + TABLE,
    "other names": retyped(
        "file,time,latitude,longitude,altitude,heading", "Image Name,Timestamp,Lat,LNG,Alt (m),Yaw [deg]"
    ),
    "other machine": retyped("a.jpg", r"D:\Trips\in\A.JPG", "b.jpg", "/home/x/b.jpg"),
    "no extension": retyped(".jpg", ""),
    "exif time": retyped("2026-03-04T", "2026:03:04 ", "Z", ""),
    "zone": retyped("T12", " 14", "Z", "+02:00"),
    "written month": retyped("2026-03-04T", "4 March 2026 ", "Z", " PM UTC"),
    "dotted date": retyped("2026-03-04T", "04.03.2026 ", "Z", ""),
    "date alone": retyped("time", "Date"),
    "two columns": retyped("time", "date,time", "T12", ",12"),
    "milliseconds": retyped(
        "2026-03-04T12:00:00.5Z", f"{NOON_S:.0f}500", "2026-03-04T12:00:01.5Z", f"{NOON_S + 1:.0f}500"
    ),
    "serial days": retyped(
        "2026-03-04T12:00:00.5Z", "46085.50000578704", "2026-03-04T12:00:01.5Z", "46085.50001736111"
    ),
    "thousands": retyped("1020.5", '"1,020.5"', "1020.75", '"1,020.75"'),
    "hemispheres": retyped("-33.8601", '"33° 51\' 36.36"" S"', "151.2101", "151.2101E"),
    "repeated": TABLE + TABLE,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_as_people_save_it(inbox, spelling):
    sources, _ = read(inbox, {"Export 1.CSV": SPELLINGS[spelling]})
    assert six_dof(sources["a.jpg"]) == pytest.approx((0.5, -33.8601, 151.2101, 1020.5, 90, -2.5, 1), abs=1e-6)
    assert six_dof(sources["b.jpg"]) == pytest.approx((1.5, -33.8601, 151.2102, 1020.75, 91, -2, 0), abs=1e-6)
    assert (sources["Export 1.CSV"].status, sources["a.jpg"].pose.is_surveyed) == (records.STATUS_SKIPPED, True)


@pytest.mark.parametrize(
    ("text", "message", "posed"),
    [
        (retyped(",91,", ",east,"), "line 3: heading 'east' is not a number", 1),
        (retyped("-33.8601,151.2102", "151.2102,-33.8601"), "line 3: latitude '151.2102' is out of range", 1),
        (retyped(",151.2102", ","), "line 3: longitude is missing", 1),
        (retyped("1020.75", "1020,75"), "line 3: it has more cells than the header", 1),
        (retyped("2026-03-04T12:00:01.5Z", "noon"), "line 3: time 'noon' is not a time", 1),
        (retyped("b.jpg", "a.jpg"), "line 3: 'a.jpg' has another pose at line 2", 0),
        (retyped("2026-03-04T12:00:00", "03/04/2026 12:00:00", "2026-03-04T", "04/04/2026 "), "day or its month", 0),
        ('file,x,y\na.jpg,"1,234",5\nb.jpg,7,8', "line 2: x '1,234' could have decimals or thousands", 1),
        (retyped("latitude,longitude", "Y,X"), "x and y look like degrees", 0),
        (retyped("pitch", "heading"), "two columns are named 'heading'", 0),
        (retyped("a.jpg", '"a.jpg'), "never closed", 0),
        (TABLE.encode("utf-16"), "must be UTF-8", 0),
        ("file,x,y,qw,qx,qy,qz\na.jpg,1,2,0,0,0,0", "not a unit quaternion", 0),
    ],
)
def test_a_fault_is_named_and_the_other_rows_are_used(inbox, text, message, posed):
    sources, _ = read(inbox, {"poses.csv": text})
    assert sources["poses.csv"].status == records.STATUS_FAILED
    assert message in sources["poses.csv"].cause
    assert sum(source.HasField("pose") for source in sources.values()) == posed


def test_other_tables_are_left_alone(inbox):
    tables = {"labels.csv": "file,x,y,width\na.jpg,1,2,3", "sites.csv": "site,lat,lon\nx,1,2", "junk.jsonl": b"\xff{"}
    sources, found = read(inbox, tables)
    assert ({sources[name].cause for name in tables}, found.outcomes) == ({"not an image or video"}, {})


def test_json_lines_with_a_quaternion_a_lens_and_a_run(inbox):
    looking_east = {"qw": 0.5, "qx": -0.5, "qy": 0.5, "qz": -0.5}
    row = {"file": "a.jpg", "t": 1.234, "x": 1, "y": 2, "z": 3, "run": 7, "projection": "fisheye", "fov": 90}
    sources, _ = read(inbox, {"poses.jsonl": json.dumps(row | looking_east) + "\n\n{oops"})
    pose = settled(sources["a.jpg"])
    assert (pose.time_s, pose.east_m, pose.north_m, pose.altitude_m, pose.run) == (1.234, 1, 2, 3, "7")
    assert (pose.heading_deg, pose.pitch_deg, pose.roll_deg) == pytest.approx((90, 0, 0))
    assert (pose.lens.projection, pose.lens.focal_y_px) == (records.PROJECTION_FISHEYE, pytest.approx(800 / np.pi))
    assert "line 3: not JSON" in sources["poses.jsonl"].cause


def test_units_in_titles_and_names_that_lost_their_zeros(inbox):
    sources, _ = read(inbox, {"poses.txt": "frame x_mm y_mm yaw_rad\n7 1500 0 3.14159265"}, ["0007.png", "0008.png"])
    assert (sources["0007.png"].pose.east_m, sources["0007.png"].pose.heading_deg) == pytest.approx((1.5, 180))


def test_a_run_s_spellings_are_one_run(inbox):
    sources, _ = read(inbox, {"poses.csv": "file,run\na.jpg,Morning\nb.jpg,morning"})
    assert [sources[name].pose.run for name in ("a.jpg", "b.jpg")] == ["Morning"] * 2


def test_a_mac_s_hidden_twin_of_a_track_is_no_fault(inbox):
    assert read(inbox, {"._a.gpx": b"\0\5\x16\7"})[1].outcomes == {}


def test_a_name_is_matched_by_its_folders_and_never_guessed(inbox):
    table = "file,lat,lon\nE:/x/left/a.jpg,1,1\nright/a.jpg,2,2\na.jpg,3,3"
    sources, _ = read(inbox, {"poses.csv": table}, ["left/a.jpg", "right/a.jpg"])
    assert [sources[f"{side}/a.jpg"].pose.latitude_deg for side in ("left", "right")] == [1, 2]
    assert "line 4: 'a.jpg' could be several images" in sources["poses.csv"].cause


def test_a_row_for_a_file_that_is_no_input_is_not_given_to_its_namesake(inbox):
    images = ["day1/a.jpg", "day1/b.jpg", "day2/a.jpg"]
    sources, _ = read(inbox, {"poses.csv": "file,lat,lon\nday2/a.jpg,1,1\nday1/b.jpg,2,2"}, images, [inbox / "day1"])
    assert [sources[name].pose.latitude_deg for name in images[:2]] == [0, 2]


def test_a_named_file_is_for_every_input_and_must_exist(inbox, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "far" / "nav.dat").write_text(TABLE)
    assert read(inbox, {}, named=[tmp_path / "far" / "nav.dat"])[0]["b.jpg"].pose.heading_deg == 91
    with pytest.raises(UsageError, match="no such pose file"):
        read(inbox, {}, named=[tmp_path / "none.csv"])


def test_a_mapillary_description(inbox):
    entry = {
        "filename": "/elsewhere/a.jpg",
        "filetype": "image",
        "MAPLatitude": 1.5,
        "MAPLongitude": -2.5,
        "MAPCaptureTime": "2026_03_04_12_00_00_250",
        "MAPCompassHeading": {"TrueHeading": 12.5, "MagneticHeading": 14},
        "MAPSequenceUUID": "0",
    }
    failed = {"filename": "/elsewhere/b.jpg", "error": {"type": "MapillaryDuplicationError", "message": "x"}}
    sources, _ = read(inbox, {"mapillary_image_description.json": json.dumps([entry, failed])})
    assert (*six_dof(sources["a.jpg"]), sources["a.jpg"].pose.run) == (0.25, 1.5, -2.5, 0, 12.5, 0, 0, "0")
    assert not sources["b.jpg"].HasField("pose")


def reconstruction(**changes):
    camera = {"projection_type": "brown", "width": 800, "height": 600, "focal_x": 0.9, "focal_y": 0.8, "c_x": 0.02}
    shot = {"camera": "c", "rotation": [1.1, -0.3, 0.5], "translation": [0.5, 24, -7], "gps_position": [1, 2, 3]}
    points = {"1": {"coordinates": [0, 0, 0], "color": [1, 1, 1]}}
    return {"cameras": {"c": camera}, "shots": {"a.jpg": shot}, "points": points} | changes


@pytest.mark.parametrize(("orientation", "quarter_turns"), [(1, 0), (6, 1), (3, 2), (8, 3)])
def test_opensfm_s_stored_pixels_are_turned_upright_and_scaled(inbox, orientation, quarter_turns):
    files = {"reconstruction.json": json.dumps([reconstruction()])}
    sources, _ = read(inbox, files, ["images/a.jpg", "images/b.jpg"], [inbox / "images"])
    point = np.array([9.0, 12, 25])
    x, y, z = cv2.Rodrigues(np.array([1.1, -0.3, 0.5]))[0] @ point + [0.5, 24, -7]
    pixel, size = (200 + 400 * (0.9 * x / z + 0.02), 150 + 400 * 0.8 * y / z), (400, 300)
    for _ in range(quarter_turns):
        pixel, size = (size[1] - pixel[1], pixel[0]), size[::-1]

    pose = settled(sources["images/a.jpg"], size=size, orientation=orientation)
    lens, to_world = pose.lens, rotations(np.array([[pose.heading_deg, pose.pitch_deg, pose.roll_deg]]))[0]
    rows = (lens.focal_x_px, lens.focal_y_px), (lens.centre_x_px, lens.centre_y_px), (0, 0)
    ray = (point - (pose.east_m, pose.north_m, pose.altitude_m)) @ to_world
    assert Cameras(np.array([lens.projection]), *np.array(rows)[:, None]).pixels(ray[None])[0] == pytest.approx(pixel)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([reconstruction(cameras={})], "'c' is missing"),
        ([reconstruction(shots={"a.jpg": {}}, reference_lla={"latitude": 0, "longitude": 0})], "not in metres"),
        ([reconstruction(shots={"a.jpg": {"camera": "c", "rotation": [None] * 3}})], "not as OpenSfM writes it"),
        ({"shots": 1}, "must be a JSON list"),
    ],
)
def test_a_reconstruction_that_cannot_be_used(inbox, content, message):
    assert message in read(inbox, {"reconstruction.json": json.dumps(content)})[0]["reconstruction.json"].cause


@pytest.mark.parametrize(
    ("time_s", "offset", "position", "note"),
    [
        (5, None, (10.0002, -179.9999), "taken as UTC"),
        (7205, "-2:00", (10.0002, -179.9999), ""),
        (-1, 0, (10, 179.9999), ""),
        (1800, 0, (0, 0), "outside the GPX track's times"),
        (7205, None, (0, 0), "--clock-offset"),
    ],
)
def test_a_gpx_track_with_a_clock_offset(inbox, time_s, offset, position, note):
    sources, found = read(inbox, {"Morning.GPX": "\n" + GPX})
    tags = records.Pose(time_s=NOON_S + time_s, time_lacks_zone=True, lens={"projection": 2})
    offset_s = None if offset is None else parse_offset_s(offset)
    pose = settled(sources["a.jpg"], tags, tracks=found.tracks, clock_offset_s=offset_s)
    assert (pose.latitude_deg, pose.longitude_deg) == pytest.approx(position, abs=1e-9)
    assert (note in pose.note, bool(note)) == (True, bool(pose.note))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GPX[:-30], "cut short"),
        (GPX.replace('lat="11"', 'lat="north"'), "track point 4: lat 'north' is not a number"),
        (GPX.replace("2026-03-04T13", "03/04/2026 13"), "track point 4: time"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><gpx>&b;</gpx>', "not GPX"),
    ],
)
def test_a_fault_in_a_gpx_is_named(inbox, text, message):
    assert message in read(inbox, {"a.gpx": text})[0]["a.gpx"].cause


def test_a_table_beats_the_tags_which_beat_a_track(inbox):
    sources, found = read(inbox, {"a.gpx": GPX, "poses.csv": "file,lat,lon\na.jpg,5,6\nb.jpg,0,0"})
    tags = records.Pose(latitude_deg=3, longitude_deg=4, heading_deg=77, time_s=NOON_S, lens={"projection": 2})
    poses = [settled(sources[name], tags, tracks=found.tracks) for name in ("a.jpg", "b.jpg")]
    assert [(pose.latitude_deg, pose.heading_deg) for pose in poses] == [(5, 77), (3, 77)]


def tagged(capture=None, gps=None, properties=None, size=(400, 300), make="Acme", wraps=False):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = make
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in (capture or {}).items()}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS[name]: value for name, value in (gps or {}).items()}
    picture = open_picture(encoded(noise(8, 8), exif=exif, xmp=xmp.to_bytes(properties)))
    return embedded_pose(picture.metadata, *size, wraps)


def test_exif_gives_time_to_a_fraction_heading_and_lens():
    capture = {"DateTimeOriginal": "2026:03:04 14:00:01", "SubsecTimeOriginal": "05", "OffsetTimeOriginal": "+02:00"}
    pose = tagged(capture | {"FocalLengthIn35mmFilm": 26}, {"GPSImgDirection": 160.5})
    assert (pose.time_s - NOON_S, pose.time_lacks_zone, pose.heading_deg) == (pytest.approx(1.05), False, 160.5)
    assert (pose.lens.projection, pose.lens.focal_x_px) == (records.PROJECTION_PINHOLE, pytest.approx(300.5, abs=0.1))


def test_an_unset_clock_gives_way_to_the_receiver_s_time():
    gps = {"GPSDateStamp": "2026:03:04", "GPSTimeStamp": (12.0, 0.0, 7.5)}
    assert tagged({"DateTimeOriginal": "0000:00:00 00:00:00"}, gps).time_s == NOON_S + 7.5


@pytest.mark.parametrize(
    ("properties", "angles"),
    [
        (
            {"GPano:PoseHeadingDegrees": "0.0", "GPano:PosePitchDegrees": "3", "GPano:PoseRollDegrees": "-4"},
            (None, 3, -4),
        ),
        ({"drone-dji:GimbalYawDegree": "-20.5", "drone-dji:GimbalPitchDegree": "-45"}, (-20.5, -45, None)),
        ({"Camera:Yaw": "10", "Camera:Pitch": "30"}, (10, -60, None)),
        ({"exif:GPSImgDirection": "1805/10", "GPano:PosePitchDegrees": "nan"}, (180.5, None, None)),
    ],
)
def test_xmp_angles(properties, angles):
    pose = tagged(properties=properties | {"exif:GPSLatitude": "33,51.6S", "exif:GPSLongitude": "151,12,36E"})
    names = ("heading_deg", "pitch_deg", "roll_deg")
    assert tuple(getattr(pose, name) if pose.HasField(name) else None for name in names) == angles
    assert (pose.latitude_deg, pose.longitude_deg) == pytest.approx((-33.86, 151.21))


def test_lenses_of_panoramas_action_cameras_and_wide_phones():
    crop = {"FullPanoWidth": 4000, "FullPanoHeight": 2000, "CroppedAreaImageWidth": 2000, "CroppedAreaLeft": 500}
    properties = {f"GPano:{name}Pixels": str(value) for name, value in (crop | {"CroppedAreaTop": 800}).items()}
    lens = tagged(properties=properties | {"GPano:ProjectionType": "equirectangular"}, size=(1000, 250)).lens
    assert (lens.focal_x_px, lens.centre_x_px, lens.centre_y_px) == pytest.approx((1000 / np.pi, 750, 100))
    cases = [((400, 200), "GoPro", 15), ((400, 200), "Acme", 26), ((400, 300), "GoPro", 15), ((400, 300), "Acme", 13)]
    lenses = [
        tagged({"FocalLengthIn35mmFilm": focal}, size=size, make=make, wraps=size == (400, 200)).lens
        for size, make, focal in cases
    ]
    assert [lens.projection for lens in lenses] == [1, 2, 3, 2]


@given(st.floats(-1e6, 1e6), st.integers(4, 9))
def test_a_number_reads_the_same_in_each_locale(number, decimals):
    english = f"{number:,.{decimals}f}"
    german = english.translate(str.maketrans(".,", ",."))
    for text in (english, german, german.replace(".", "\u202f"), english.replace(",", "'")):
        assert number_of(text, None) == pytest.approx(number, abs=1e-4)


@given(st.integers(0, 89), st.integers(0, 59), st.integers(0, 5999), st.sampled_from("NS"))
def test_minutes_and_seconds(degrees, minutes, hundredths, side):
    expected = (degrees + minutes / 60 + hundredths / 360_000) * (-1 if side == "S" else 1)
    text = f"{degrees} deg {minutes}' {hundredths / 100:.2f}\" {side}"
    assert degrees_of(text, "NS", 90) == pytest.approx(expected)


COLUMNS = [
    "time",
    "date",
    "lat",
    "lon",
    "x",
    "y",
    "z",
    "heading",
    "qw",
    "qx",
    "qy",
    "qz",
    "fx",
    "fov",
    "k1",
    "projection",
    "depth",
    "depth_scale",
    "run",
]
cells = st.text("0123456789.,-+e:/ TZ°'\0\n", max_size=22) | st.sampled_from(["inf", "1e999", "٣", "²", "0", "1"])


@given(st.dictionaries(st.sampled_from(COLUMNS), cells, min_size=1, max_size=4))
def test_any_cells_give_finite_numbers_or_a_message(tmp_path_factory, row):
    stream = io.StringIO()
    csv.writer(stream).writerows([["file", *row], ["a.jpg", *row.values()]])
    sources, _ = read(tmp_path_factory.mktemp("in"), {"poses.csv": stream.getvalue()})
    pose = settled(sources["a.jpg"])
    numbers = [value for part in (pose, pose.lens) for _, value in part.ListFields() if isinstance(value, float)]
    assert np.isfinite(numbers).all()
    assert "unexpected" not in sources["poses.csv"].cause


XMP_NAMES = [
    *("GPano:FullPanoWidthPixels", "GPano:FullPanoHeightPixels", "GPano:CroppedAreaImageWidthPixels"),
    *("exif:GPSLatitude", "exif:DateTimeOriginal", "exif:FocalLengthIn35mmFilm", "Camera:Pitch"),
]


@pytest.mark.filterwarnings("error")
@given(st.dictionaries(st.sampled_from(XMP_NAMES), cells.filter(str.isprintable) | st.datetimes().map(str)))
def test_no_tag_stops_a_picture(properties):
    pose = settled(records.Source(), tagged(properties=properties | {"GPano:ProjectionType": "equirectangular"}))
    assert 0 < pose.lens.focal_x_px < np.inf
