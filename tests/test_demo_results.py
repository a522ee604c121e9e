"""The demo's result always belongs to the file and options shown, and stays until Clear or expiry."""

import contextlib
import os
import threading
import time

import pytest
from markers import FACE_BOX, MARKER_MODEL, encode_markers, is_box_black
from playwright.sync_api import expect
from samples import contents, shown
from servers import browser_page, running
from test_demo_page import downloaded, press, upload

from streetveil.jobs.settings import Settings
from streetveil.pipelines.redact import redact_files
from streetveil.web import app as app_module
from streetveil.web import videos
from streetveil.web.service import Limits, Service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    return Service(Settings(model=MARKER_MODEL, style="solid", workers=2), Limits(), tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def demo_page(service):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", "")
        patch.setattr(app_module, "_SWEEP_S", 0.5)
        with running(app_module.service_app(service)) as client, browser_page() as page:
            expect.set_options(timeout=30_000)
            page.goto(str(client.base_url), timeout=120_000)
            yield page


@pytest.fixture
def page(demo_page):
    upload(demo_page, "image", "a.png", encode_markers(".png"))
    get_face_checkbox(demo_page).check()
    yield demo_page
    press(demo_page, "Clear")
    expect(demo_page.locator("#image-upload table")).to_have_count(0)
    assert demo_page.faults == []


@contextlib.contextmanager
def pause_next_run(page, service):
    """Presses Redact, and blocks that run until the context exits."""
    started, resumed, finished = threading.Event(), threading.Event(), threading.Event()

    def redact_when_resumed(data, settings):
        del service.redact
        started.set()
        resumed.wait(120)
        try:
            return service.redact(data, settings)
        finally:
            finished.set()

    service.redact = redact_when_resumed
    try:
        press(page, "Redact")
        assert started.wait(60)
        yield
    finally:
        resumed.set()
    assert finished.wait(60)


def get_face_checkbox(page):
    return page.get_by_label("face", exact=True).first


def wait_for_result(page, region_count):
    expect(page.get_by_text(f"Regions destroyed: {region_count}.")).to_be_visible()


def wait_until_idle(page):
    """Gives a late response time to arrive, since a cancelled run changes nothing that could be awaited."""
    page.wait_for_timeout(1000)
    expect(page.locator(".progress-text:visible")).to_have_count(0)


def assert_no_result(page):
    expect(page.get_by_role("button", name="Download").first).to_be_disabled()
    expect(page.locator("#compared img")).to_have_count(0)


def test_changing_an_option_withdraws_the_result(page):
    press(page, "Redact")
    wait_for_result(page, 2)
    assert downloaded(page).suggested_filename == "a-redacted.png"
    get_face_checkbox(page).uncheck()
    expect(page.get_by_text("The options have changed")).to_be_visible()
    assert_no_result(page)


def test_result_of_options_changed_during_the_run_is_not_offered(page, service):
    get_face_checkbox(page).uncheck()
    with pause_next_run(page, service):
        get_face_checkbox(page).check()
    expect(page.get_by_text("The options have changed")).to_be_visible()
    assert_no_result(page)


def test_second_run_replaces_a_run_in_progress(page, service):
    get_face_checkbox(page).uncheck()
    with pause_next_run(page, service):
        get_face_checkbox(page).check()
        press(page, "Redact")
        wait_for_result(page, 2)
    wait_until_idle(page)
    assert is_box_black(shown(downloaded(page).path()), FACE_BOX)


@pytest.mark.parametrize("button_selector", ["button:text-is('Clear')", "#image-upload button[aria-label=Clear]"])
def test_replacing_the_file_during_a_run_leaves_a_clean_page(page, service, button_selector):
    get_face_checkbox(page).uncheck()
    with pause_next_run(page, service):
        page.locator(button_selector).first.click()
        upload(page, "image", "b.png", encode_markers(".png", seed=1))
    wait_until_idle(page)
    assert_no_result(page)
    assert not any(text in page.inner_text("body") for text in ("Not redacted", "Error"))
    assert [os.path.basename(name) for name, data in contents(service.folder).items() if data] == ["b.png"]
    press(page, "Redact")
    wait_for_result(page, 1)
    assert downloaded(page).suggested_filename == "b-redacted.png"


def test_clearing_a_video_during_its_run_leaves_a_clean_page(demo_page, service, monkeypatch):
    page, started, resumed = demo_page, threading.Event(), threading.Event()

    def redact_when_resumed(*arguments, **options):
        started.set()
        resumed.wait(120)
        return redact_files(*arguments, **options)

    monkeypatch.setattr(videos, "redact_files", redact_when_resumed)
    page.get_by_role("tab", name="Video").click()
    try:
        upload(page, "video", "a.mp4", clip := encode_markers(".mp4"))
        press(page, "Redact")
        assert started.wait(60)
        press(page, "Clear")
        upload(page, "video", "a.mp4", clip)
    finally:
        resumed.set()
    wait_until_idle(page)
    assert not any(text in page.inner_text("body") for text in ("Not redacted", "Error"))
    press(page, "Redact")
    expect(page.get_by_text("in 3 frames")).to_be_visible()
    assert downloaded(page).suggested_filename == "a-redacted.mp4"
    press(page, "Clear")
    expect(page.locator("video")).to_have_count(0)
    page.get_by_role("tab", name="Image").click()


def test_result_survives_a_dropped_connection_and_its_expiry_is_explained(page, service):
    press(page, "Redact")
    wait_for_result(page, 2)
    # Closes every open request, including Gradio's heartbeat if it has one.
    page.evaluate("window.stop()")
    page.wait_for_timeout(2000)
    assert is_box_black(shown(downloaded(page).path()), FACE_BOX)
    wait_until_idle(page)
    for path in (service.folder / "demo").iterdir():
        os.utime(path, (0, 0))
    deadline = time.monotonic() + 30
    while any((service.folder / "demo").iterdir()):
        assert time.monotonic() < deadline
        page.wait_for_timeout(200)
    press(page, "Download")
    expect(page.get_by_text("Not downloaded: the files were deleted after 30 min")).to_be_visible()
