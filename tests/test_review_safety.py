"""The review page publishes only what the reviewer saw and chose, and loses no edit."""

import contextlib
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from archives import TALL, see_people, write_flight
from clips import SURE, marked, scenery, see_marks
from playwright.sync_api import expect
from samples import XMP, contents, encoded, inside, manifest, shown
from servers import browser_page
from test_review import FOUND, MISSED, decide, is_gone, is_red, reviewing
from test_upgrade_from_0_4 import root  # noqa: F401

WIDTH, HEIGHT = 384, 192


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        expect.set_options(timeout=30_000)
        yield page.context.browser


@pytest.fixture
def open_tab(browser):
    script_errors = []
    with contextlib.closing(browser.new_context(viewport={"width": 1200, "height": 580})) as context:

        def open_page(client, expected_index=0):
            page = context.new_page()
            page.on("pageerror", script_errors.append)
            page.goto(f"{client.base_url}/?token=secret")
            wait_for_file(page, expected_index)
            return page

        yield open_page
    assert script_errors == []


@pytest.fixture
def hold_files(cli, monkeypatch, inbox, out):
    """Returns a function that creates held pictures, each with one detection at `FOUND`."""
    see_marks(monkeypatch)

    def create_held_files(*names, **encoder_options):
        for seed, name in enumerate(names):
            pixels = marked(scenery((WIDTH, HEIGHT), seed), FOUND, SURE)
            (inbox / name).write_bytes(encoded(pixels, "PNG" if name.endswith("png") else "JPEG", **encoder_options))
        assert cli("redact", inbox, "-o", out, "--threshold=0.15", "--style=solid", "--hold-from=0")[0] == 0

    return create_held_files


def wait_for_file(page, index):
    expect(page.locator("body")).to_have_attribute("data-shown", str(index))


def get_statuses(output_directory):
    return [entry["status"] for _, entry in sorted(manifest(output_directory).items())]


def convert_to_screen(page, x, y):
    area = page.locator("canvas").bounding_box()
    scale = min(area["width"] / WIDTH, area["height"] / HEIGHT)
    return (
        area["x"] + area["width"] / 2 + (x - WIDTH / 2) * scale,
        area["y"] + area["height"] / 2 + (y - HEIGHT / 2) * scale,
    )


def draw_box(page, box):
    page.mouse.move(*convert_to_screen(page, *box[:2]))
    page.mouse.down()
    page.mouse.move(*convert_to_screen(page, *box[2:]), steps=2)
    page.mouse.up()


def read_canvas_pixel(page, x, y):
    script = """(canvas, [x, y]) =>
        [...canvas.getContext("2d").getImageData(x, y - canvas.getBoundingClientRect().top, 1, 1).data]"""
    return page.locator("canvas").evaluate(script, convert_to_screen(page, x, y))


def is_region_drawn(page):
    """The overlay adds blue to the red mark at `FOUND`."""
    pixel = read_canvas_pixel(page, 40, 30)
    page.keyboard.press("h")
    uncovered_pixel = read_canvas_pixel(page, 40, 30)
    page.keyboard.press("h")
    return pixel != uncovered_pixel


def test_stale_version_is_rejected_also_for_a_copy_of_the_file(hold_files, inbox, out):
    hold_files("a.png")
    shutil.copy(inbox / "a.png", inbox / "copy.png")
    hold_files()
    with reviewing(out) as client:
        item = client.get("/api/items/0").json()
        body = {"verdict": "release", "digest": item["digest"], "kept": [], "added": []}
        decide(client, 1, "remove")
        statuses = [
            client.post("/api/items/0/decision", json=body | version).status_code
            for version in ({}, {"version": item["version"]})
        ]
    assert (statuses, contents(out), get_statuses(out)) == ([422, 409], {}, ["removed"] * 2)


def test_decision_of_version_0_4_has_a_version_and_can_be_replaced(root):  # noqa: F811
    with reviewing(root / "published.streetveil") as client:
        items = [client.get(f"/api/items/{index}").json() for index in range(client.get("/api/queue").json()["count"])]
        assert {item["name"] for item in items if not item["version"]} == {"fixed.jpg"}
        index = [item["name"] for item in items].index("added.jpg")
        assert decide(client, index, "remove").json() == {"outcome": "removed"}


@pytest.mark.parametrize("turn_count", [-2, -1, 0, 1])
@pytest.mark.parametrize("is_panorama", [True, False])
def test_region_across_the_seam_wraps_only_in_a_panorama(hold_files, out, turn_count, is_panorama):
    hold_files("a.jpg", **{"xmp": XMP} if is_panorama else {})
    box = np.add((WIDTH - 32, 96, WIDTH + 32, 128), np.multiply((1, 0, 1, 0), turn_count * WIDTH)).tolist()
    with reviewing(out) as client:
        response = decide(client, 0, added=[{"box": box, "kind": "face"}])
    if not is_panorama and turn_count not in (-1, 0):
        assert (response.status_code, contents(out)) == (400, {})
        return
    covered = [is_gone(shown(out / "a.jpg"), (left + 2, 98, left + 30, 126)) for left in (0, WIDTH - 32)]
    assert covered == [is_panorama or turn_count == -1, is_panorama or turn_count == 0]


@pytest.mark.parametrize("kept_count", [0, 1])
def test_screening_destroys_only_the_regions_shown(cli, monkeypatch, inbox, out, tmp_path, kept_count):
    see_people(monkeypatch)
    boxes = [TALL, (220, 100, 250, 190)]
    (inbox / "a.jpg").write_bytes(encoded(marked(marked(scenery((320, 200)), boxes[0]), boxes[1]), quality=95))
    cli("screen", inbox, "-o", tmp_path / "results")
    with reviewing(tmp_path / "results") as client:
        item = client.get("/api/items/0").json()
        kept = sorted(item["regions"], key=lambda region: region["box"])[:kept_count]
        body = {"verdict": "redact", "digest": item["digest"], "version": "", "kept": kept, "added": []}
        assert client.post("/api/items/0/decision", json=body).status_code == 200
    assert cli("release", tmp_path / "results", "-o", out)[0] == 0
    released, original = shown(out / "a.jpg"), shown(inbox / "a.jpg")
    is_unchanged = [np.array_equal(inside(released, box), inside(original, box)) for box in boxes]
    assert is_unchanged == [not kept_count, True]


def test_screened_video_rejects_dropped_regions(cli, monkeypatch, inbox, tmp_path):
    see_people(monkeypatch)
    write_flight(inbox / "a.mp4", 1, [(0, 1)])
    cli("screen", inbox, "-o", tmp_path / "results")
    with reviewing(tmp_path / "results") as client:
        assert client.get("/api/items/0").json()["can_drop_regions"] is False
        assert [decide(client, 0, keeps=keeps).status_code for keeps in (False, True)] == [400, 200]


def test_report_follows_the_decisions(hold_files, out):
    hold_files("a.png", "b.png", "c.png")
    report_path = Path(f"{out}.streetveil", "report.html")
    (model_row,) = re.findall("Model</th><td>[^<]+", report_path.read_text())
    with reviewing(out) as client:
        decide(client, 0)
        decide(client, 1, "remove")
    report = report_path.read_text()
    counts = {label: int(count) for count, label in re.findall(r"<b>(\d+)</b> (published|held|removed)", report)}
    assert (counts, model_row in report) == ({"published": 1, "held": 1, "removed": 1}, True)
    assert re.findall(r"\w\.png", report.split('id="held"')[1].split("</table>")[0]) == ["c.png"]


def test_enter_activates_the_focused_button(hold_files, out, open_tab):
    hold_files("a.png", "b.png")
    with reviewing(out) as client:
        page = open_tab(client)
        for key in ("Tab", "Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        wait_for_file(page, 1)
        page.keyboard.press("Enter")
        expect(page.locator("#message")).to_have_text("All files are decided.")
    assert get_statuses(out) == ["removed"] * 2


def test_repeated_input_decides_one_file(hold_files, out, open_tab):
    hold_files("a.png", "b.png", "c.png", "d.png")
    with reviewing(out) as client:
        page = open_tab(client)
        page.locator("[data-verdict=redact]").click()
        wait_for_file(page, 1)
        # The second click of a slow double click.
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        page.locator("[data-verdict=redact]").focus()
        page.keyboard.down("Enter")
        wait_for_file(page, 2)
        page.keyboard.down("Enter")
        page.keyboard.up("Enter")
        # A second key press at the moment that the next file appears.
        page.evaluate("""() => new MutationObserver(() => {
            if (document.querySelector("#name").textContent === "d.png") {
                dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
            }
        }).observe(document.querySelector("#name"), { childList: true })""")
        page.keyboard.press("x")
        wait_for_file(page, 3)
    assert get_statuses(out) == ["published", "published", "removed", "held"]


def test_stale_tab_shows_the_newer_decision_and_keeps_its_drawn_region(hold_files, out, open_tab):
    hold_files("a.png", "b.png")
    with reviewing(out) as client:
        page = open_tab(client)
        draw_box(page, MISSED)
        decide(client, 0, "remove")
        page.keyboard.press("Enter")
        expect(page.locator("#problems")).to_contain_text("a newer decision exists")
        expect(page.locator("#decided")).to_have_text("remove, by B. Reviewer")
        wait_for_file(page, 0)
        page.keyboard.press("Enter")
        expect(page.locator("dialog")).to_contain_text("B. Reviewer removed this file")
        assert contents(out) == {}
        page.keyboard.press("y")
        expect(page.locator("#saved")).to_have_text("a.png: published")
    assert is_gone(shown(out / "a.png"), MISSED)


def test_release_needs_confirmation_and_is_shown_unredacted(hold_files, out, open_tab):
    hold_files("a.png", "b.png")
    with reviewing(out) as client:
        page = open_tab(client)
        for key in ("Shift+R", "Shift+R", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("dialog")).to_be_hidden()
        assert (client.get("/api/queue").json()["decided"], is_region_drawn(page)) == (0, True)
        for key in ("h", "Shift+R", "y"):
            page.keyboard.press(key)
        wait_for_file(page, 1)
        # H does not carry over to the next file.
        expect(page.locator("#notice")).to_be_hidden()
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#notice")).to_contain_text("Released unredacted")
        assert not is_region_drawn(page)
    assert is_red(shown(out / "a.png"), FOUND)


def test_edit_on_a_decided_file_is_flagged_and_survives_a_restart(hold_files, out, open_tab):
    hold_files("a.png", "b.png")
    with reviewing(out) as client:
        decide(client, 0)
        page = open_tab(client, 1)
        page.keyboard.press("ArrowLeft")
        wait_for_file(page, 0)
        page.route("**/draft", lambda route: route.abort())
        draw_box(page, MISSED)
        expect(page.locator("#notice")).to_contain_text("cannot store")
        page.unroute("**/draft")
        expect(page.locator("#notice")).not_to_contain_text("cannot store")
        page.keyboard.press("ArrowRight")
        wait_for_file(page, 1)
        expect(page.locator("#drafts")).to_have_text("Files with unapplied changes: 1")
        page.keyboard.press("x")
        wait_for_file(page, 0)
        expect(page.locator("#notice")).to_contain_text("not applied")
    with reviewing(out) as client:
        page = open_tab(client)
        page.keyboard.press("Enter")
        expect(page.locator("#message")).to_have_text("All files are decided.")
    assert (is_gone(shown(out / "a.png"), MISSED), contents(Path(f"{out}.streetveil", "drafts"))) == (True, {})


def test_panorama_view_and_drawn_region_wrap(hold_files, out, open_tab):
    hold_files("a.jpg", xmp=XMP)
    with reviewing(out) as client:
        page = open_tab(client)
        assert read_canvas_pixel(page, WIDTH + 20, 150)[3] == 255
        draw_box(page, (WIDTH - 32, 96, WIDTH + 32, 128))
        assert read_canvas_pixel(page, 16, 110) == pytest.approx(read_canvas_pixel(page, WIDTH + 16, 110), abs=12)
        page.keyboard.press("Enter")
        expect(page.locator("#saved")).to_have_text("a.jpg: published")
    assert [is_gone(shown(out / "a.jpg"), (left + 2, 98, left + 30, 126)) for left in (0, WIDTH - 32)] == [True] * 2


def test_box_in_the_margin_is_discarded_and_a_draft_can_be(hold_files, out, open_tab):
    hold_files("a.png")
    with reviewing(out) as client:
        page = open_tab(client)
        draw_box(page, MISSED)
        page.locator("#discard").click()
        wait_for_file(page, 0)
        draw_box(page, (-30, 100, -10, 120))
        page.keyboard.press("Enter")
        expect(page.locator("#saved")).to_have_text("a.png: published")
    assert not is_gone(shown(out / "a.png"), MISSED)
