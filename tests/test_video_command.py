"""Videos through the commands and the Python calls: failures, running again, and exports."""

import errno
import json
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from clips import SIZE, SOLID, SURE, UNSEEN, frame_times, is_dark, marked, pictures, scenery, see_marks, write_clip
from hypothesis import given
from hypothesis import strategies as st
from samples import contents, encoded, manifest, opened, write_photos

import streetveil
from streetveil.jobs.videos import joining, steps
from streetveil.video import index
from streetveil.video.encoding import Encoding
from streetveil.video.options import parse_time_s

PLATES = [(10 + 4 * n, 40, 40 + 4 * n, 52) for n in range(30)]


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    monkeypatch.setattr(index, "LEAST_PIECE_FRAMES", 10)
    return see_marks(monkeypatch)


@pytest.fixture
def clip(inbox):
    """A plate in the first 10 of 30 frames, unseen in one of them."""
    frames = [marked(scenery(), PLATES[n], UNSEEN if n == 4 else SURE) if n < 10 else scenery() for n in range(30)]
    return write_clip(inbox / "a.mp4", frames, gop_size=10)


def frame_data(path, number):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0)][number]


def cut_short(path):
    return path.read_bytes()[: path.stat().st_size * 6 // 10]


def with_a_frame_zeroed(path):
    data = frame_data(path, 10)
    return path.read_bytes().replace(data, data[: len(data) // 2].ljust(len(data), b"\0"))


def with_a_hole(path):
    data, middle = path.read_bytes(), path.stat().st_size // 2
    return data[: middle - 1000] + bytes(2000) + data[middle + 1000 :]


def without_a_decodable_frame(path):
    data = path.read_bytes()
    for number in range(30):
        data = data.replace(frame_data(path, number), bytes(len(frame_data(path, number))))
    return data


@pytest.mark.parametrize("damage", [cut_short, with_a_frame_zeroed, with_a_hole, without_a_decodable_frame])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("x.mp4", {}),
        ("x.mp4", {"muxer": {"movflags": "faststart"}, "codec": "libx265"}),
        ("x.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("x.mkv", {}),
        ("x.webm", {"codec": "libvpx-vp9", "muxer": {"live": "1"}}),
        ("x.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
    ],
    ids=["mp4", "faststart hevc", "fragmented", "mkv", "live webm", "avi"],
)
def test_a_damaged_video_is_named_and_the_rest_goes_on(cli, clip, inbox, out, tmp_path, name, options, damage):
    if name == "x.webm" and damage is with_a_frame_zeroed:
        pytest.skip("zeros are valid VP9")
    whole = write_clip(tmp_path / name, (scenery(seed=n // 2) for n in range(30)), gop_size=10, **options)
    (inbox / name).write_bytes(damage(whole))
    write_photos(inbox, 1)
    status, printed = cli("redact", inbox, "-o", out)
    assert (status, sorted(contents(out))) == (1, ["00.jpg", "a.mp4"])
    assert f"{inbox / name}: truncated or damaged video" in printed
    assert [path.name for path in (tmp_path / "out.streetveil" / "running").iterdir() if path.name != "lock"] == []


@pytest.mark.parametrize("name", ["x.mp4", "x.mkv"])
def test_frames_that_the_demuxer_would_pass_over_are_damage(tmp_path, name):
    whole = write_clip(tmp_path / name, [scenery(seed=n) for n in range(30)], gop_size=10)
    data = bytearray(whole.read_bytes())
    # The count of sample sizes, or a block's track.
    data[data.rindex(b"stsz") + 15 if name == "x.mp4" else data.index(frame_data(whole, 13)) - 4] = (
        20 if name == "x.mp4" else 0x87
    )
    with pytest.raises(streetveil.MediaError, match="of its frames can be read"):
        streetveil.redact(data)


def test_a_damaged_video_is_never_one_with_nothing_in_it(cli, clip, inbox, tmp_path):
    (inbox / "x.mp4").write_bytes(without_a_decodable_frame(clip))
    assert (
        cli("detect", inbox, "-o", tmp_path / "found.jsonl", "--format", "jsonl", "--", "--runner=FnApiRunner")[0] == 1
    )
    lines = list(map(json.loads, (tmp_path / "found.jsonl").read_text().splitlines()))
    assert (len(lines), lines[-1]["status"], lines[-1]["detections"]) == (31, "failed", None)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.mp4", b"ffconcat version 1.0\nfile a.mp4\n", "not a video"),
        ("x.mp4", b"\xff\xd8\xff\xe0", "JPEG image named as video"),
        ("x.jpg", b"\0\0\0\x18ftypisom", "video named as JPEG"),
        ("x.wmv", b"0&\xb2u", "video format is not supported"),
    ],
)
def test_what_is_no_supported_video_is_refused(inbox, out, name, content, cause):
    (inbox / name).write_bytes(content)
    assert cause in streetveil.redact(inbox, out).failures[0].cause


def test_too_many_frames_are_refused_before_any_is_examined(clip, monkeypatch, calls):
    monkeypatch.setattr(index, "MAX_VIDEO_FRAMES", 29)
    with pytest.raises(streetveil.MediaError, match=r"a\.mp4: too large"):
        streetveil.redact(clip)
    assert not calls


@pytest.mark.parametrize(
    "options",
    [
        ["--every", "0"],
        ["--every", "31"],
        ["--from", "soon"],
        ["--from", "2", "--to", "1"],
        ["--quality", "52"],
        ["--encoder", "gif"],
        ["--encoder", "mjpeg", "--quality", "lossless"],
    ],
    ids=" ".join,
)
def test_wrong_usage(cli, clip, out, options):
    assert (cli("redact", clip, "-o", out, *options)[0], out.exists()) == (2, False)


def test_an_encoder_that_does_not_start_is_wrong_usage(cli, clip, out, monkeypatch):
    def refuse(*_):
        raise av.error.PermissionError(1, "Operation not permitted")

    monkeypatch.setattr("streetveil.video.encoders.open_encoder", refuse)
    status, printed = cli("redact", clip, "-o", out, "--encoder", "nvenc")
    assert (status, "h264_nvenc does not start here" in printed) == (2, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"start": 60}, "runs from 0.000 to 1.200 s"), ({"always_redact": ["500,500,600,600"]}, "misses")],
)
def test_options_that_do_not_fit_fail_the_file_before_any_work(clip, calls, options, cause):
    with pytest.raises(streetveil.MediaError, match=cause):
        streetveil.redact(clip, **options)
    assert not calls


@given(st.integers(0, 99), st.integers(0, 59), st.integers(0, 59), st.integers(0, 99))
def test_times_as_people_type_them(hours, minutes, seconds, hundredths):
    total = hours * 3600 + minutes * 60 + seconds + hundredths / 100
    spellings = [
        total,
        f"{total:.2f} s".replace(".", ","),
        f"{hours}:{minutes:02}:{seconds:02}.{hundredths:02}",
        f" {hours * 60 + minutes}:{seconds:02},{hundredths:02}",
        f"{hours}H {minutes}m{seconds}.{hundredths:02}s",
    ]
    assert [parse_time_s(one) for one in spellings] == pytest.approx([total] * 5)


@pytest.mark.parametrize("text", ["", "-1", "1:75", "1:2:3:4", "nan", "inf", "1.2.3", "s", "."])
def test_what_is_no_time(text):
    with pytest.raises(streetveil.UsageError):
        parse_time_s(text)


def test_one_output_file_takes_the_same_extension(cli, clip, tmp_path):
    assert cli("redact", clip, "-o", tmp_path / "safe.mkv")[0] == 2
    assert cli("redact", clip, "-o", tmp_path / "safe.MP4")[0] == 0
    assert len(pictures(tmp_path / "safe.MP4")) == 30


def test_running_again_redoes_only_what_changed(clip, out, calls):
    streetveil.redact(clip, out)
    first, entry = contents(out), manifest(out)["a.mp4"]
    assert (streetveil.redact(clip, out).rewritten, contents(out)) == (0, first)
    assert manifest(out)["a.mp4"] == entry | {"inferred": False, "rewritten": False}
    summary = streetveil.redact(clip, out, **SOLID)
    assert (summary.rewritten, summary.inferred, len(calls)) == (1, 0, 30)
    assert is_dark(pictures(out / "a.mp4")[4], PLATES[4])
    clip.write_bytes(cut_short(clip))
    assert (streetveil.redact(clip, out).ok, contents(out)) == (False, {})


def test_sampled_detections_do_not_stand_in_for_a_full_look(clip, out, calls):
    streetveil.redact(clip, out, every=5)
    calls.clear()
    streetveil.redact(clip, out)
    assert len(calls) == 30


def test_a_stopped_run_keeps_its_finished_pieces(clip, out, monkeypatch, tmp_path):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(steps, "join", stop)
        streetveil.redact(clip, out)
    assert contents(out) == {}
    expected = streetveil.redact(clip)
    monkeypatch.setattr(Encoding, "write", None)
    assert (streetveil.redact(clip, out).ok, contents(out)) == (True, {"a.mp4": expected})
    assert manifest(out)["a.mp4"]["area"] > 0.01


def test_a_video_that_changes_between_the_passes_is_not_published(clip, out, monkeypatch):
    plan_video = steps.plan_video

    def swap(*arguments):
        plan_video(*arguments)
        write_clip(clip, [marked(scenery(), (100, 10, 130, 22))] * 30, gop_size=10)

    monkeypatch.setattr(steps, "plan_video", swap)
    assert ("changed while" in streetveil.redact(clip, out).failures[0].cause, contents(out)) == (True, {})


def test_a_full_disk_publishes_nothing(clip, out, monkeypatch):
    def fill(target, *_):
        target.write_bytes(b"half")
        raise av.error.OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(joining, "write_video", fill)
    assert ("No space left" in streetveil.redact(clip, out).failures[0].cause, contents(out)) == (True, {})


def test_a_file_in_the_way_stays_and_costs_no_work(clip, out, calls):
    out.mkdir()
    (out / "a.mp4").write_bytes(b"mine")
    assert "no receipt" in streetveil.redact(clip, out).failures[0].cause
    assert (contents(out), calls) == ({"a.mp4": b"mine"}, [])


@pytest.mark.parametrize("name", ["concat:a.mp4", "a%d ü.mp4", "-", "\udcff.mp4"])
def test_a_name_is_only_a_name(clip, inbox, out, name):
    clip.rename(inbox / name)
    assert (streetveil.redact(inbox, out).failures, list(contents(out))) == ([], [name])


def test_beam_gives_the_same_bytes_and_spreads_the_pieces(clip, inbox, out, tmp_path):
    from streetveil.jobs.settings import Settings
    from streetveil.pipelines.engines import Engine
    from streetveil.pipelines.redact import redact_files

    write_photos(inbox, 2)
    streetveil.redact(inbox, out)
    summary = redact_files([inbox], tmp_path / "beam", Settings(), engine=Engine(["--runner=FnApiRunner"]))
    assert contents(tmp_path / "beam") == contents(out)
    assert (summary.counters["video_pieces"], summary.counters["files_published"]) == (3, 3)


def test_python_takes_a_path_or_bytes(clip, tmp_path):
    (tmp_path / "safe.mp4").write_bytes(streetveil.redact(clip.read_bytes(), **SOLID))
    assert is_dark(pictures(tmp_path / "safe.mp4")[4], PLATES[4])
    assert streetveil.redact(clip, **SOLID) == (tmp_path / "safe.mp4").read_bytes()
    found = streetveil.detect(clip, end="0.2")
    assert [(one.page, one.kind, one.score > 0.5) for one in found] == [(n, "plate", n != 4) for n in range(5)]


def test_jsonl_has_a_line_for_each_frame(clip, tmp_path):
    streetveil.detect(clip, tmp_path / "found.jsonl", format="jsonl", start=0.12)
    lines = list(map(json.loads, (tmp_path / "found.jsonl").read_text().splitlines()))
    assert [(line["frame"], line["time_s"]) for line in lines] == [(n, n / 25) for n in range(3, 30)]
    ((seen,), (unseen,)), last = (line["detections"] for line in lines[:2]), lines[-1]["detections"]
    assert (seen["reason"], unseen["reason"], seen["track"], last) == ("threshold", "tracked", unseen["track"], [])
    assert np.allclose(unseen["box"], PLATES[4], atol=5)


def test_cvat_tracks(clip, inbox, tmp_path):
    streetveil.detect(inbox, tmp_path / "one.xml", format="cvat")
    root = ElementTree.parse(tmp_path / "one.xml")
    (track,) = root.iter("track")
    assert [root.findtext(f"meta/task/{name}") for name in ("mode", "size", "original_size/width")] == [
        "interpolation",
        "30",
        "160",
    ]
    assert [(int(box.get("frame")), box.get("outside")) for box in track] == [(n, str(int(n == 20))) for n in range(21)]
    assert (track.get("label"), float(track[0].get("xtl"))) == ("plate", pytest.approx(10, abs=3))

    write_photos(inbox, 1)
    streetveil.detect(inbox, tmp_path / "all.xml", format="cvat")
    assert [image.get("name") for image in ElementTree.parse(tmp_path / "all.xml").iter("image")] == ["00.jpg"]
    assert contents(tmp_path / "all.videos")["a.mp4.xml"] == (tmp_path / "one.xml").read_bytes()


def test_coco_and_yolo_take_frames_as_images(clip, tmp_path):
    streetveil.detect(clip, tmp_path / "found.json")
    coco = json.loads((tmp_path / "found.json").read_text())
    assert (len(coco["images"]), coco["images"][7]["file_name"]) == (30, "a.mp4/frame_000007.png")
    assert {one["track_id"] for one in coco["annotations"]} == {0}
    streetveil.detect(clip, tmp_path / "yolo", format="yolo")
    assert (tmp_path / "yolo/a.mp4/frame_000004.txt").read_text().startswith("1 0.2")


@pytest.mark.parametrize("size", [SIZE, (161, 97)])
def test_a_mask_is_what_redact_destroys(cli, inbox, out, tmp_path, size):
    frames = (marked(scenery(size), box) for box in PLATES)
    source = write_clip(inbox / "a.mp4", frames, times=list(range(900, 90900, 3000)), pix_fmt="yuv444p")
    (inbox / "b.png").write_bytes(encoded(marked(scenery(), PLATES[0]), "PNG"))
    shape = ["--shape", "ellipse", "--grow", "0.5"]
    assert cli("detect", inbox, "-o", tmp_path / "masks", "--format", "mask", *shape)[0] == 0
    cli("redact", inbox, "-o", out, "--style", "solid", "--quality", "lossless", *shape)
    masks = pictures(tmp_path / "masks/a.mp4.mask.mp4")
    assert all(
        np.array_equal(mask[..., 1] > 128, rgb.max(2) < 5)
        for mask, rgb in zip(masks, pictures(out / "a.mp4"), strict=True)
    )
    assert (masks[5].max(), frame_times(tmp_path / "masks/a.mp4.mask.mp4")) == (255, frame_times(source))
    assert np.array_equal(
        np.array(opened(tmp_path / "masks/b.png.mask.png")) > 0, np.array(opened(out / "b.png")).max(2) == 0
    )
