"""The demo, in a real browser."""

import pytest
from clips import pictures, walking_face, write_clip
from playwright.sync_api import expect
from samples import FACE, astronaut, contents, encoded, is_black, shown
from servers import browser_page, screenshot, serving


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", "")
        with serving(tmp_path_factory.mktemp("served"), has_demo=True) as client:
            yield client


def upload(page, tab, name, data):
    page.locator(f"#{tab}-upload input[type=file]").set_input_files(
        {"name": name, "mimeType": "application/octet-stream", "buffer": data}
    )
    expect(page.locator(f"#{tab}-upload table")).to_be_visible()


def press(page, name):
    page.get_by_text(name, exact=True).locator("visible=true").click()


def downloaded(page):
    with page.expect_download() as download:
        press(page, "Download")
    return download.value


def test_an_image_and_a_video_from_upload_to_clear(client, tmp_path):
    expect.set_options(timeout=30_000)
    with browser_page() as page:
        page.goto(str(client.base_url))
        upload(page, "image", "<img src=x onerror=document.title=1>.jpg", encoded(astronaut(), quality=92))
        page.get_by_label("solid").first.check()
        press(page, "Redact")
        expect(page.get_by_text("Regions destroyed")).to_be_visible()
        expect(page.locator("#compared img")).to_have_count(2)
        screenshot(page, "demo-image")
        assert (is_black(shown(downloaded(page).path()), FACE), page.title()) == (True, "streetveil")
        press(page, "Clear")
        expect(page.locator("#compared img")).to_have_count(0)
        assert not any(contents(client.service.folder).values())

        upload(page, "image", "broken.jpg", encoded(astronaut())[:3000])
        press(page, "Redact")
        expect(page.get_by_text("Not redacted: truncated")).to_be_visible()
        press(page, "Clear")

        page.get_by_role("tab", name="Video").click()
        frames, faces = zip(*walking_face(12), strict=True)
        upload(page, "video", "walk.mp4", write_clip(tmp_path / "a.mp4", frames).read_bytes())
        page.get_by_label("solid").last.check()
        page.get_by_label("Skip unchanged").check()
        press(page, "Redact")
        expect(page.get_by_text("in 12 frames")).to_be_visible()
        screenshot(page, "demo-video")
        downloaded(page).save_as(tmp_path / "b.mp4")
        assert all(map(is_black, pictures(tmp_path / "b.mp4"), faces, strict=False))
        press(page, "Clear")
        expect(page.locator("video")).to_have_count(0)
        assert ([name for name, data in contents(client.service.folder).items() if data], page.faults) == ([], [])
        assert [url for url in page.asked if not url.startswith((str(client.base_url), "data:", "blob:"))] == []


def test_no_route_of_the_demo_takes_a_path_or_address(client, tmp_path):
    (private := tmp_path / "private.jpg").write_bytes(encoded(astronaut()))
    own_address = f"{str(client.base_url).rstrip('/')}/health"
    for place in (
        private,
        own_address,
        client.service.folder / "demo" / ".." / ".." / private.parent.name / private.name,
    ):
        data = [{"path": str(place), "meta": {"_type": "gradio.FileData"}}, ["face"], "box", "fill", 1]
        answers = [
            client.get(f"/gradio_api/file={place}"),
            client.get(f"/gradio_api/proxy={place}"),
            client.post("/gradio_api/queue/join", json={"data": data, "fn_index": 1, "session_hash": "a"}),
            client.post("/gradio_api/call/redact", json={"data": data}),
        ]
        assert [answer.status_code for answer in answers] == [404] * 4
