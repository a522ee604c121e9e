"""trim plan and trim apply."""

import av
import pytest
from archives import PLAN, VIDEOS, edit, rows, see_people, write_flight
from clips import number_in
from hypothesis import given
from hypothesis import strategies as st
from samples import contents

from streetveil.screening.subtitles import shifted_srt
from streetveil.video import trimming

NAME = "DJI_0001.MP4"


def telemetry(frames, rate=5):
    def clock(frame):
        return f"00:{frame // rate // 60:02}:{frame // rate % 60:02},{frame % rate * 1000 // rate:03}"

    return "".join(
        f"{n + 1}\n{clock(n)} --> {clock(n + 1)}\nFrameCnt : {n + 1}\n[frame: {n}]\n\n" for n in range(frames)
    ).encode()


def every_coded_frame(path):
    with av.open(str(path), options={"ignore_editlist": "1"}) as container:
        return [number_in(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


@pytest.fixture
def planned(cli, monkeypatch, inbox, tmp_path):
    def plan(seconds=30, people_s=((0, 3.9), (26.2, 30)), **options):
        see_people(monkeypatch)
        write_flight(inbox / NAME, seconds, people_s, **options)
        (inbox / "DJI_0001.SRT").write_bytes(telemetry(5 * seconds))
        cli("screen", inbox, "-o", tmp_path / "results")
        assert cli("trim", "plan", tmp_path / "results")[0] == 0
        return tmp_path / "results"

    return plan


@pytest.mark.parametrize("answer", ["yes", "Yes", "YES "])
def test_an_approved_cut_leaves_no_cut_frame_and_shifts_the_telemetry(cli, planned, inbox, out, answer):
    results, before = planned(keyint=15, sound="aac"), contents(inbox)
    row = rows(results / PLAN)[NAME]
    assert (float(row["keep_from_s"]) >= 4, float(row["keep_to_s"]) <= 26, row["approved"]) == (True, True, "")
    assert "Trimmed: 0" in cli("trim", "apply", results)[1]

    edit(results / PLAN, {NAME: {"approved": answer, "keep_from_s": "6,1", "keep_to_s": "0:23"}}, ";")
    assert "held: 1" in cli("release", results, "-o", out)[1]
    assert "kept 9 to 21 s" in cli("trim", "apply", results)[1]
    assert "trimmed: 1" in cli("release", results, "-o", out)[1]
    assert (every_coded_frame(out / NAME), contents(inbox)) == (list(range(45, 105)), before)
    cues = (out / "DJI_0001.SRT").read_text().split("\n\n")[:-1]
    assert (cues[0], len(cues)) == ("1\n00:00:00,000 --> 00:00:00,200\nFrameCnt : 1\n[frame: 45]", 60)

    (results / PLAN).write_text((results / PLAN).read_text().replace(answer, "no"))
    cli("trim", "apply", results), cli("release", results, "-o", out)
    assert contents(out) == contents(results / "trimmed") == {}


def test_people_in_mid_flight_are_listed_and_hold_the_release(cli, planned, out):
    results = planned(300, [(100, 105), (150, 155)], rate=1, keyint=2)
    row = rows(results / PLAN)[NAME]
    assert (row["keep_from_s"], row["keep_to_s"], row["mid_flight"]) == ("107.0", "300.0", "150s-154s")
    edit(results / PLAN, {NAME: {"approved": "yes"}})
    assert "people are left" in cli("trim", "apply", results)[1]
    assert "held: 1" in cli("release", results, "-o", out)[1]
    edit(results / VIDEOS, {NAME: {"decision": "release"}})
    cli("release", results, "-o", out)
    assert every_coded_frame(out / NAME) == list(range(108, 300))


def test_planning_again_keeps_the_reviewers_cells_until_the_file_changes(cli, planned, inbox):
    results, typed = planned(), {"approved": "Yes", "keep_to_s": "20", "Pilot": "B"}
    edit(results / PLAN, {NAME: typed})
    cli("trim", "plan", results)
    assert typed.items() <= rows(results / PLAN)[NAME].items()

    write_flight(inbox / NAME, 30, [(0, 9)])
    assert "changed after it was screened" in cli("trim", "apply", results)[1]
    cli("screen", inbox, "-o", results)
    assert "changed after it was approved" in cli("trim", "apply", results)[1]
    cli("trim", "plan", results)
    row = rows(results / PLAN)[NAME]
    assert (row["approved"], row["Pilot"], "approved Yes" in row["notes"]) == ("", "B", True)


@pytest.mark.parametrize(
    ("cells", "status", "cause"),
    [
        ({"approved": "maybe"}, 2, "line 2: approved is 'maybe'"),
        ({"keep_from_s": "1.234"}, 2, "thousands or a decimal"),
        ({"keep_from_s": ""}, 2, "keep_from_s"),
        ({"keep_to_s": "01:30:00"}, 1, "it lasts 30 s"),
        ({"keep_from_s": "7.1", "keep_to_s": "7.9"}, 1, "no whole group of frames"),
    ],
)
def test_a_cut_that_cannot_be_meant_is_named(cli, planned, cells, status, cause):
    edit((results := planned()) / PLAN, {NAME: {"approved": "yes"} | cells})
    found, printed = cli("trim", "apply", results)
    assert (found, cause in printed, (results / "trimmed").exists()) == (status, True, False)


def test_a_file_that_still_holds_a_cut_frame_is_never_kept(cli, planned, monkeypatch):
    edit((results := planned()) / PLAN, {NAME: {"approved": "yes"}})
    monkeypatch.setattr(
        trimming, "write_video", lambda target, tracks, **_: [target.write_bytes(tracks[0].reel.path.read_bytes())]
    )
    status, printed = cli("trim", "apply", results)
    assert (status, "exactly the kept frames" in printed, (results / "trimmed").exists()) == (1, True, False)


@given(st.integers(0, 29), st.integers(1, 30), st.sampled_from([b"\n", b"\r\n"]))
def test_each_kept_frame_keeps_its_cue(first, count, line_end):
    shifted = shifted_srt(b"\xef\xbb\xbf" + telemetry(60).replace(b"\n", line_end), first / 5, (first + count) / 5)
    wanted = telemetry(count).split(b"[frame: ")
    renumbered = [b"%d]%s" % (first + number, part.partition(b"]")[2]) for number, part in enumerate(wanted[1:])]
    assert shifted == b"[frame: ".join([wanted[0], *renumbered]).replace(b"\n", line_end)


def test_real_telemetry(data):
    original = (data / "real" / "drone" / "air2s.srt").read_bytes()
    shifted = shifted_srt(original, 0.1, 9)
    assert shifted.startswith(b'1\n00:00:00,000 --> 00:00:00,033\n<font size="36">SrtCnt : 1,')
    assert shifted.count(b"latitude") == original.count(b"latitude") - 3


def test_an_absurd_counter_in_an_srt_stays_as_it_is():
    cue = b"1\n00:00:00,000 --> 00:00:01,000\nSrtCnt : " + b"9" * 5000
    assert shifted_srt(cue, 0, 1) == cue
