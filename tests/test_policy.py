import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import encoded, inside, is_black, manifest, scene, shown

from streetveil import UsageError
from streetveil.geometry.candidates import Candidates
from streetveil.protos.columns import set_candidates
from streetveil.protos.records_pb2 import STATUS_FAILED, Frame
from streetveil.redaction.planning import plan_frame
from streetveil.redaction.policy import Policy, parse_region, parse_thresholds
from streetveil.reports.report import write_report
from streetveil.reports.summary import Summary

DEFAULTS = {"face": 0.2, "plate": 0.4, "person": 0.3, "vehicle": 0.5}


def frame_with(*faces, wraps=False):
    frame = Frame()
    rows = np.array(faces, float).reshape(-1, 5)
    page = frame.pages.add(width=1000, height=500, orientation=1, wraps=wraps)
    set_candidates(page, Candidates(rows[:, :4], rows[:, 4], np.zeros(len(rows), int)))
    return frame


def planned(frame, **settings):
    return [
        (r.left, r.top, r.right, r.bottom)
        for r in plan_frame(frame, Policy({"face": 0.2}, shape="box", **settings)).regions
    ]


@pytest.mark.parametrize(
    ("classes", "stated", "expected"),
    [
        ("face,plate", None, {"face": 0.2, "plate": 0.4}),
        (" Faces; PLATES ", "0.1", {"face": 0.1, "plate": 0.1}),
        (["face", "people"], "person = 0.6, 0.1", {"face": 0.1, "person": 0.6}),
        ("plate", {"plate": 0.3}, {"plate": 0.3}),
    ],
)
def test_thresholds_as_people_type_them(classes, stated, expected):
    assert parse_thresholds(classes, stated, DEFAULTS) == expected


@pytest.mark.parametrize(
    ("classes", "stated"),
    [("", None), ("dog", None), ("face", "plate=0.3"), *(("face", bad) for bad in ("20", "0,2", "nan", "0", "-1"))],
)
def test_wrong_thresholds_are_refused(classes, stated):
    with pytest.raises(UsageError):
        parse_thresholds(classes, stated, DEFAULTS)


@pytest.mark.parametrize(
    "spec", ["0,400,500,500", "(0, 400, 500, 500)", "0 80% 50 % 100%", "0;400;50%;100%", (0, 400, 500, 500)]
)
def test_regions_as_people_type_them(spec):
    assert parse_region(spec).box(1000, 500) == (0, 400, 500, 500)


@pytest.mark.parametrize("spec", ["1,2,3", "0,0.8,1,1", "100,100,50,50", "a,b,c,d", "0,0,inf,9", 5])
def test_ambiguous_regions_are_refused(spec):
    with pytest.raises(UsageError):
        parse_region(spec)


@given(st.text("0123456789,.%:- e", max_size=20))
def test_any_text_is_a_region_or_a_usage_error(text):
    try:
        assert np.isfinite(parse_region(text).box(100, 100)).all()
    except UsageError as error:
        assert repr(text) in str(error)


def test_regions_grow_by_the_share_or_by_two_pixels():
    frame = frame_with((100, 100, 200, 200, 0.2), (300, 300, 306, 306, 0.9), (500, 100, 600, 200, 0.19))
    assert planned(frame) == [(85, 85, 215, 215), (298, 298, 308, 308)]
    assert planned(frame, grow=1)[0] == (50, 50, 250, 250)


def test_growth_crosses_the_seam():
    assert planned(frame_with((895, 100, 995, 200, 0.9), wraps=True)) == [(880, 85, 1000, 215), (0, 85, 10, 215)]


def test_a_face_that_only_reaches_into_a_keep_region_is_destroyed_and_always_beats_keep():
    frame, keep = frame_with((100, 100, 200, 200, 0.9), (250, 100, 350, 200, 0.9)), (parse_region("0,0,300,300"),)
    assert planned(frame, keep=keep, always=(parse_region("5,5,9,9"),)) == [(235, 85, 365, 215), (5, 5, 9, 9)]


def test_an_always_region_that_misses_the_picture_fails_the_file():
    plan = plan_frame(frame_with(), Policy({"face": 0.2}, always=(parse_region("0,2400,5760,2880"),)))
    assert plan.frame.source.status == STATUS_FAILED


def test_a_keep_region_spares_one_of_two_faces(cli, inbox, out):
    rgb, (left, right) = scene(900, 400, [(50, 50, 90), (550, 50, 90)])
    (inbox / "two.png").write_bytes(encoded(rgb, "PNG"))
    assert cli("redact", inbox, "-o", out, "--keep", "50,50,300,350", "--style", "solid")[0] == 0
    assert is_black(shown(out / "two.png"), right)
    assert np.array_equal(inside(shown(out / "two.png"), left), inside(rgb, left))
    assert [region["box"] for region in manifest(out)["two.png"]["keep"]] == [[50, 50, 300, 350]]


def test_a_wrong_box_in_one_file_is_dropped_without_inference(cli, inbox, out):
    for name, top in (("dog.png", 50), ("other.png", 60)):
        rgb, (wrong, person) = scene(900, 400, [(50, top, 90), (550, top, 90)])
        (inbox / name).write_bytes(encoded(rgb, "PNG"))
    cli("redact", inbox, "-o", out, "--style", "solid")
    cli("redact", inbox, "-o", out, "--style", "solid", "--keep", "dog.png:50,50,300,350")
    work = {name: (entry["inferred"], entry["rewritten"]) for name, entry in manifest(out).items()}
    assert work == {"dog.png": (False, True), "other.png": (False, False)}
    assert is_black(shown(out / "dog.png"), person)
    assert not is_black(shown(out / "dog.png"), wrong)


def test_borderline_files_lead_the_review_list(tmp_path):
    summary, policy = Summary(tmp_path, seconds=1), Policy({"face": 0.2})
    for number in range(50):
        sure, hidden_doubt, faint = (100, 100, 200, 200, 0.9), (120, 120, 160, 160, 0.19), (400, 100, 440, 140, 0.06)
        borderline = [(600, 100, 640, 140, 0.15 + number / 1000)] * (number in (7, 21, 40))
        doubt = plan_frame(frame_with(sure, hidden_doubt, faint, *borderline), policy).doubt
        summary.add(
            {"source": f"f{number}.jpg", "status": "published", "inferred": True, "regions": [], "doubt": doubt}
        )
    write_report(tmp_path / "report.html", summary, policy)
    listed = (tmp_path / "report.html").read_text().split("<td>f")[1:]
    assert [cell.partition(".jpg")[0] for cell in listed if ".jpg" in cell[:7]] == ["40", "21", "7"]
