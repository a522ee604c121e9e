"""What a person requested for a file stays in force until they withdraw it."""

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markers import (
    FACE_BOX,
    FIXED_BOX,
    FIXED_SPEC,
    MARKER_MODEL,
    PLATE_BOX,
    Workspace,
    create_marker_pixels,
    is_box_black,
)

from streetveil import UsageError
from streetveil.protos.records_pb2 import VERDICT_REDACT, VERDICT_RELEASE, VERDICT_REMOVE, Region
from streetveil.redaction.policy import FixedRegion
from streetveil.reviewing.opening import open_queue
from streetveil.storage.work import WorkFolder

OTHER_BOX, OTHER_SPEC = (80, 0, 112, 32), "80,0,112,32"


@pytest.fixture(params=[".png", ".mp4"])
def local_workspace(request, tmp_path):
    (created := Workspace(tmp_path, request.param)).add_source()
    return created


def record_decision(workspace, verdict, added=()):
    queue = open_queue(WorkFolder(workspace.work_directory))
    (item,) = queue.items
    return queue.decide(item, verdict, queue.case_of(item).regions, added, "reviewer 1")


def test_region_stays_until_withdrawn(workspace):
    named_spec = f"a{workspace.suffix}:{FIXED_SPEC}"
    workspace.add_source("b", seed=1)
    assert workspace.redact(always_redact=[named_spec, OTHER_SPEC]).retained == 0
    summary = workspace.redact(always_redact=[OTHER_SPEC])
    assert (summary.ok, summary.retained) == (True, 1)
    assert workspace.read_manifest()["a"]["retained_regions"] == [FIXED_SPEC]
    assert workspace.redact(grow=0.5).rewritten == 2
    assert [workspace.is_covered(FIXED_BOX, stem) for stem in "ab"] == [True, False]

    workspace.redact(withdraw_region=[named_spec])
    workspace.redact()
    assert [workspace.is_covered(box) for box in (FIXED_BOX, OTHER_BOX, FACE_BOX)] == [False, True, True]
    workspace.redact(withdraw_region=f"b{workspace.suffix}:ALL")
    assert [workspace.is_covered(OTHER_BOX, stem) for stem in "ab"] == [True, False]


def test_region_follows_an_edited_or_renamed_source(workspace):
    workspace.redact(always_redact=[f"a{workspace.suffix}:{FIXED_SPEC}"])
    workspace.add_source(seed=5)
    assert (workspace.redact().rewritten, workspace.is_covered(FIXED_BOX)) == (1, True)
    workspace.rename_source("a", "renamed")
    assert workspace.redact().ok
    assert workspace.is_covered(FIXED_BOX, "renamed")


def test_region_stays_in_every_video_stream(tmp_path):
    (workspace := Workspace(tmp_path, ".mp4")).add_source()
    with av.open(workspace.get_source(), "w") as container:
        for stream in [container.add_stream("h264", 25, width=192, height=128) for _ in range(2)]:
            for _ in range(3):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(create_marker_pixels())))
            container.mux(stream.encode())
    workspace.redact(always_redact=[f"a.mp4:{FIXED_SPEC}"])
    assert workspace.redact(grow=0.5).rewritten == 1
    for stream_index in range(2):
        with av.open(workspace.get_output()) as container:
            assert is_box_black(next(container.decode(video=stream_index)).to_ndarray(format="rgb24"), FIXED_BOX)


def test_retaining_a_region_does_not_rewrite_the_output(local_workspace):
    local_workspace.redact(always_redact=["0,75%,25%,100%"])
    assert local_workspace.redact().rewritten == 0


def test_region_does_not_spread_to_other_files(local_workspace):
    local_workspace.redact(always_redact=[FIXED_SPEC])
    local_workspace.add_source("copy")
    local_workspace.add_source("new", seed=1)
    local_workspace.redact()
    assert [local_workspace.is_covered(FIXED_BOX, stem) for stem in ("a", "copy", "new")] == [True, False, False]


def test_region_survives_a_failure_a_hold_and_a_keep_region(local_workspace):
    local_workspace.redact(always_redact=[FIXED_SPEC])
    local_workspace.get_source().write_bytes(b"truncated")
    assert not local_workspace.redact().ok
    local_workspace.add_source(seed=3)
    assert local_workspace.redact(hold_from=0).held == 1
    assert local_workspace.redact(keep=["0,0,100%,100%"]).ok
    assert [local_workspace.is_covered(box) for box in (FIXED_BOX, FACE_BOX)] == [True, False]


def test_region_survives_review(local_workspace):
    local_workspace.redact(always_redact=[FIXED_SPEC])
    local_workspace.redact()
    assert record_decision(local_workspace, VERDICT_REDACT) == "published"
    assert local_workspace.is_covered(FIXED_BOX)


def test_region_that_misses_the_picture_is_not_retained(local_workspace):
    local_workspace.redact()
    assert not local_workspace.redact(always_redact=["900,900,999,999"]).ok
    assert local_workspace.redact().ok


def test_withdrawal_matches_percentages_by_pixels(local_workspace):
    local_workspace.redact(always_redact=["0,75%,25%,100%"])
    assert local_workspace.redact(withdraw_region=["0,96,47,128"]).retained == 1
    assert local_workspace.redact(withdraw_region=[FIXED_BOX]).retained == 0
    with pytest.raises(UsageError, match="matches no input file"):
        local_workspace.redact(withdraw_region=["misspelt.png:all"])


def test_backfill_retains_and_the_command_line_withdraws(cli, tmp_path):
    (workspace := Workspace(tmp_path, ".png")).add_source()
    workspace.redact(always_redact=[FIXED_SPEC])
    workspace.redact()
    assert cli("backfill", tmp_path / "out", "--grow", "0.35")[0] == 0
    assert (workspace.read_manifest()["a"]["rewritten"], workspace.is_covered(FIXED_BOX)) == (True, True)
    command = "redact", tmp_path / "in", "-o", tmp_path / "out", "--model", MARKER_MODEL, "--style", "solid"
    assert "regions of earlier runs stay in 1 file" in cli(*command)[1]
    assert cli(*command, "--withdraw-region", f"a.png:{FIXED_SPEC}")[0] == 0
    assert not workspace.is_covered(FIXED_BOX)


@pytest.mark.parametrize("verdict", [VERDICT_REMOVE, VERDICT_REDACT])
def test_edited_source_is_held_if_a_reviewer_removed_or_drew_on_it(local_workspace, verdict):
    local_workspace.redact()
    record_decision(local_workspace, verdict, [Region(left=0, top=96, right=48, bottom=128, last_frame=2)])
    local_workspace.add_source(seed=5)
    assert [local_workspace.redact().held for _ in range(2)] == [1, 1]
    assert not local_workspace.get_output().exists()
    assert record_decision(local_workspace, VERDICT_REDACT) == "published"
    assert local_workspace.redact().done == 1


def test_release_verdict_does_not_apply_to_classes_added_later(local_workspace):
    local_workspace.redact(classes="plate")
    record_decision(local_workspace, VERDICT_RELEASE)
    local_workspace.redact()
    assert [local_workspace.is_covered(box) for box in (FACE_BOX, PLATE_BOX)] == [True, False]


@given(st.tuples(*[st.tuples(st.integers(-(10**8), 10**8).map(lambda number: number / 1000), st.booleans())] * 4))
def test_stored_sides_round_trip(sides):
    assert FixedRegion.parse_sides(FixedRegion(sides).format_sides()).sides == sides
