"""Holding, the queue, and what decisions do: through the page's API, and in a real browser."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from archives import TALL, see_people, write_still
from clips import FAINT, SURE, marked, pictures, scenery, see_marks, write_clip
from playwright.sync_api import expect
from samples import contents, encoded, inside, manifest, shown
from servers import browser_page, running, screenshot

from streetveil.geometry.candidates import Candidates
from streetveil.labels.reading import read_labels
from streetveil.models.detector import Detector, Sighting
from streetveil.reviewing.opening import open_queue, work_folder_at
from streetveil.reviewing.redactions import RedactionQueue
from streetveil.web.review import review_app

FOUND, MISSED = (20, 20, 60, 40), (200, 100, 240, 120)
ODD_NAME = "<img src=x onerror=document.title=1>\n.png"
OPTIONS = "--threshold=0.15", "--style=solid", "--hold-from=0.05"


def is_red(rgb, box):
    return (inside(rgb, box).astype(int) @ [1, -1, 0] > 100).mean() > 0.9


def is_gone(rgb, box):
    return inside(rgb, box).max() < 30


@pytest.fixture
def redacted(cli, monkeypatch, inbox, out):
    """Each picture has a sure mark. Those with one or two faint marks are doubtful, and held."""
    see_marks(monkeypatch)
    for seed, (name, faint) in enumerate(
        {"a.png": [], "b.png": [MISSED], ODD_NAME: [MISSED, (100, 150, 140, 170)]}.items()
    ):
        rgb = marked(scenery((320, 192), seed), FOUND, SURE)
        for box in faint:
            rgb = marked(rgb, box, FAINT)
        (inbox / name).write_bytes(encoded(rgb, "PNG"))
    status, printed = cli("redact", inbox, "-o", out, *OPTIONS)
    assert (status, "Held for review: 2" in printed, set(contents(out))) == (0, True, {"a.png"})
    return out


@contextlib.contextmanager
def reviewing(folder):
    with (work := work_folder_at(folder)).claimed():
        queue = open_queue(work)
        queue.catch_up()
        with running(review_app(queue, "secret", "B. Reviewer"), headers={"Authorization": "Bearer secret"}) as client:
            yield client


def decide(client, place, verdict="redact", keeps=True, added=()):
    item = client.get(f"/api/items/{place}").json()
    body = {"verdict": verdict, "digest": item["digest"], "kept": item["regions"] if keeps else [], "added": added}
    body["version"] = item["version"]
    return client.post(f"/api/items/{place}/decision", json=body)


def test_the_most_doubtful_come_first_with_their_places(redacted):
    with reviewing(redacted) as client:
        items = [client.get(f"/api/items/{place}").json() for place in range(3)]
    assert [(item["name"][-5:], len(item["hints"])) for item in items] == [("n.png", 2), ("b.png", 1), ("a.png", 0)]
    assert items[1]["hints"][0]["box"] == pytest.approx(MISSED, abs=8)


def test_a_person_with_no_face_and_a_vehicle_with_no_plate_raise_the_priority(cli, monkeypatch, inbox, out):
    boxes = np.array([[10.0, 10, 60, 150], [25, 12, 45, 35], [100, 10, 150, 150], [180, 80, 300, 150]])
    found = Candidates(boxes, np.full(4, 0.8, np.float32), np.array([2, 0, 2, 3]))
    monkeypatch.setattr(Detector, "__call__", lambda *_: Sighting(found, 1))
    (inbox / "a.png").write_bytes(encoded(scenery((320, 192)), "PNG"))
    cli("redact", inbox, "-o", out, "--lens", "plain")
    queue = open_queue(work_folder_at(out))
    assert [(hint.kind, hint.left > 80) for hint in queue.case_of(queue.items[0]).hints] == [
        ("person", True),
        ("vehicle", True),
    ]
    assert manifest(out)["a.png"]["priority"] > 0


def test_decisions_redo_only_their_file_and_survive_a_rerun_and_a_new_model(cli, redacted, inbox, monkeypatch):
    untouched = (redacted / "a.png").stat().st_mtime_ns
    with reviewing(redacted) as client:
        assert decide(client, 0, "remove").json() == {"outcome": "removed"}
        assert decide(client, 1, keeps=False, added=[{"box": MISSED, "kind": "plate"}]).json() == {
            "outcome": "published"
        }
        assert (redacted / "a.png").stat().st_mtime_ns == untouched
        decide(client, 2)
    entry, after_review = manifest(redacted)["b.png"], contents(redacted)
    assert (is_gone(shown(redacted / "b.png"), MISSED), is_red(shown(redacted / "b.png"), FOUND)) == (True, True)
    assert (entry["reviewed"]["reviewer"], [region["reason"] for region in entry["regions"]]) == (
        "B. Reviewer",
        ["reviewer"],
    )

    assert ("Removed in review: 1" in cli("redact", inbox, "-o", redacted, *OPTIONS)[1], contents(redacted)) == (
        True,
        after_review,
    )
    monkeypatch.setattr(Detector, "__call__", lambda *_: Sighting(Candidates.join([]), 1))
    cli("redact", inbox, "-o", redacted, *OPTIONS, "--precision=float32")
    assert (manifest(redacted)["a.png"]["inferred"], contents(redacted)) == (True, after_review)


def test_a_decision_can_be_changed_and_holds_for_one_content_only(cli, redacted, inbox):
    with reviewing(redacted) as client:
        decide(client, 2, "remove")
        assert contents(redacted) == {}
        decide(client, 2, "release")
        assert is_red(shown(redacted / "a.png"), FOUND)
    (inbox / "a.png").write_bytes(encoded(marked(scenery((320, 192), 7), FOUND), "PNG"))
    with reviewing(redacted) as client:
        assert "has changed" in client.get("/api/items/2/picture").text
    cli("redact", inbox, "-o", redacted, *OPTIONS)
    assert is_gone(shown(redacted / "a.png"), FOUND)


def test_a_decision_that_a_crash_came_after_is_carried_out_at_the_next_start(redacted, monkeypatch):
    with monkeypatch.context() as patch, reviewing(redacted) as client:
        patch.setattr(RedactionQueue, "carry_out", lambda *_: "lost")
        decide(client, 2, "remove")
    assert set(contents(redacted)) == {"a.png"}
    with reviewing(redacted) as client:
        assert (
            contents(redacted),
            manifest(redacted)["a.png"]["status"],
            client.get("/api/queue").json()["decided"],
        ) == ({}, "removed", 1)


def test_report_lists_only_undecided_files_to_review(cli, redacted, inbox):
    cli("redact", inbox, "-o", redacted, *OPTIONS[:2])
    with reviewing(redacted) as client:
        decide(client, 0)
    table = Path(f"{redacted}.streetveil/report.html").read_text().split('id="review"')[1].split("</table>")[0]
    assert ("b.png" in table, "onerror" in table) == (True, False)


def test_a_damaged_decision_fails_its_file(cli, redacted, inbox):
    with reviewing(redacted) as client:
        decide(client, 2)
    (path,) = Path(f"{redacted}.streetveil").glob("decisions/*/*.pb")
    path.write_bytes(path.read_bytes()[:20])
    status, printed = cli("redact", inbox, "-o", redacted, *OPTIONS)
    assert (status, "decision" in printed, contents(redacted)) == (1, True, {})


def test_holding_withdraws_an_earlier_output_and_never_a_strangers_file(cli, redacted, inbox):
    (redacted / "b.png").write_bytes(b"someone's")
    assert (cli("redact", inbox, "-o", redacted, *OPTIONS[:2])[0], len(contents(redacted))) == (1, 3)
    cli("redact", inbox, "-o", redacted, *OPTIONS)
    assert (set(contents(redacted)), contents(redacted)["b.png"]) == ({"a.png", "b.png"}, b"someone's")


def test_decisions_export_as_labels(cli, redacted, tmp_path):
    with reviewing(redacted) as client:
        decide(client, 0, "remove")
        decide(client, 1, added=[{"box": MISSED, "kind": "face"}])
        decide(client, 2, keeps=False)
    assert cli("review", redacted, "--export", tmp_path / "labels.json")[0] == 0
    second, third = read_labels([tmp_path / "labels.json"]).images
    assert [(label.kind, label.box) for label in second.labels] == [
        ("plate", pytest.approx(FOUND, abs=1)),
        ("face", MISSED),
    ]
    assert (third.path.name, third.labels, third.sought) == ("a.png", [], {"face", "plate"})


def test_a_video_is_held_and_gets_its_reviewers_regions(cli, monkeypatch, inbox, out):
    see_marks(monkeypatch)
    write_clip(inbox / "a.mp4", [marked(marked(scenery((320, 192)), FOUND), MISSED, FAINT)] * 10)
    assert (cli("redact", inbox, "-o", out, *OPTIONS)[0], contents(out)) == (0, {})
    with reviewing(out) as client:
        assert client.get("/api/items/0/picture?page=9").headers["content-type"] == "image/jpeg"
        answer = decide(client, 0, keeps=False, added=[{"box": MISSED, "kind": "plate", "frames": [2, 5]}])
        assert answer.json() == {"outcome": "published"}
    frames = list(pictures(out / "a.mp4"))
    assert (
        [number for number, rgb in enumerate(frames) if is_gone(rgb, (202, 102, 238, 118))],
        is_red(frames[0], FOUND),
    ) == ([2, 3, 4, 5], True)
    assert "1 already up to date" in cli("redact", inbox, "-o", out, *OPTIONS)[1]


def test_a_screenings_hits_are_decided_on_the_page(cli, monkeypatch, inbox, out, tmp_path):
    see_people(monkeypatch)
    for seed, name in enumerate(("a.jpg", "b.jpg", "c.jpg")):
        write_still(inbox / name, TALL, seed)
    cli("screen", inbox, "-o", tmp_path / "results")
    with reviewing(tmp_path / "results") as client:
        for place, verdict in enumerate(("release", "remove", "redact")):
            decide(client, place, verdict, added=[{"box": MISSED, "kind": "person"}])
    cli("release", tmp_path / "results", "-o", out)
    assert {name: is_red(shown(data), TALL) for name, data in contents(out).items()} == {"a.jpg": True, "c.jpg": False}
    assert inside(shown(out / "c.jpg"), MISSED).std() < inside(shown(inbox / "c.jpg"), MISSED).std()


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/", {}, 401),
        ("/?token=wrong", {}, 401),
        ("/api/items/0/picture?token=secret", {"Authorization": ""}, 401),
        ("/api/items/0/picture", {"Host": "rebound.test"}, 403),
        ("/api/items/0/picture", {"Origin": "http://127.0.0.1:1"}, 403),
        ("/api/items/-1", {}, 404),
        ("/api/items/0/picture?page=1", {}, 404),
    ],
)
def test_the_page_needs_its_token_and_its_own_origin(redacted, path, headers, status):
    with reviewing(redacted) as client:
        assert client.get(path, headers=headers).status_code == status


def test_a_whole_review_in_a_browser(redacted):
    with reviewing(redacted) as client, browser_page() as page:

        def at(x, y):
            area = page.locator("canvas").bounding_box()
            scale = min(area["width"] / 320, area["height"] / 192)
            return area["x"] + area["width"] / 2 + (x - 160) * scale, area["y"] + area["height"] / 2 + (y - 96) * scale

        def drag(start, end):
            page.mouse.move(*at(*start))
            page.mouse.down()
            page.mouse.move(*at(*end), steps=3)
            page.mouse.up()

        def press(*keys, then_shows=None):
            for key in keys:
                page.keyboard.press(key)
            if then_shows is not None:
                expect(page.locator("body")).to_have_attribute("data-shown", str(then_shows))

        page.goto(f"{client.base_url}/?token=secret")
        press(then_shows=0)
        expect(page.locator("#name")).to_have_text(ODD_NAME.replace("\n", "\\n"))
        press("d", "a", "d", "a", "Enter", then_shows=1)

        drag(MISSED[:2], MISSED[2:])
        drag(MISSED[2:], (280, 160))
        page.mouse.click(*at(40, 30))
        press("Delete")
        screenshot(page, "review-edits")
        press("Enter", then_shows=2)
        press("r", then_shows=2)
        press("x")
        expect(page.locator("#message")).to_have_text("All files are decided.")
        press("ArrowLeft", then_shows=1)
        expect(page.locator("#decided")).to_have_text("redact, by B. Reviewer")
        assert (page.title(), page.faults, page.locator("#problems").inner_text()) == ("streetveil review", [], "")

    first, second = shown(redacted / ODD_NAME), shown(redacted / "b.png")
    assert [is_gone(first, box) for box in (FOUND, MISSED, (100, 150, 140, 170))] == [True] * 3
    assert (is_gone(second, (201, 101, 279, 159)), is_red(second, FOUND)) == (True, True)
    assert {name: entry["status"] for name, entry in manifest(redacted).items()} == {
        ODD_NAME: "published",
        "a.png": "removed",
        "b.png": "published",
    }


def test_a_late_answer_never_brings_a_decided_file_back(redacted):
    with reviewing(redacted) as client, browser_page() as page:
        decide(client, 0), decide(client, 1)
        page.goto(f"{client.base_url}/?token=secret")
        expect(page.locator("body")).to_have_attribute("data-shown", "2")
        page.wait_for_load_state("networkidle")
        asked = []
        page.route("**/api/queue?after=2", lambda route: asked.append(route), times=1)
        page.keyboard.press("x")
        expect(page.locator("#saved")).to_have_text("a.png: removed")
        # As the server answers while the decision is still on its way.
        asked[0].fulfill(json={"next": 2})
        expect(page.locator("#message")).to_have_text("All files are decided.")


def test_zooming_into_a_panorama_fetches_its_own_pixels(cli, monkeypatch, inbox, out):
    see_marks(monkeypatch)
    (inbox / "a.jpg").write_bytes(encoded(marked(scenery((5000, 2500)), (3000, 1200, 3030, 1215), FAINT), quality=95))
    cli("redact", inbox, "-o", out, "--threshold=0.15", "--lens=plain")
    with reviewing(out) as client, browser_page() as page:
        page.goto(f"{client.base_url}/?token=secret")
        expect(page.locator("body")).to_have_attribute("data-shown", "0")
        page.keyboard.press("d")
        left, top, right, bottom = json.loads(
            f"[{page.wait_for_selector('body[data-detail]').get_attribute('data-detail')}]"
        )
    assert (left < 3000 < 3030 < right < left + 400, top < 1200 < bottom) == (True, True)


def test_hold_doubtful_holds_a_crowd_of_faint_marks_and_not_one(cli, monkeypatch, inbox, out):
    see_marks(monkeypatch)
    for count in (1, 12):
        rgb = scenery((640, 192))
        for place in range(count):
            rgb = marked(rgb, (10 + 50 * place, 20, 40 + 50 * place, 35), FAINT)
        (inbox / f"{count}.png").write_bytes(encoded(rgb, "PNG"))
    cli("redact", inbox, "-o", out, "--threshold=0.15", "--hold-doubtful")
    assert set(contents(out)) == {"1.png"}
