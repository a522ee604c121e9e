"""Real servers on loopback, and a real browser."""

import contextlib
import os
import shutil
import threading

import httpx
import pytest

from streetveil.jobs.settings import Settings
from streetveil.web.app import listen, server_of, service_app
from streetveil.web.service import Limits, Service

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextlib.contextmanager
def running(app, **options):
    """Gives a client of it."""
    (listener, address), server = listen("127.0.0.1", 0), server_of(app)
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        with httpx.Client(base_url=address, timeout=60, trust_env=False, **options) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


@contextlib.contextmanager
def serving(folder, token=None, has_demo=False, workers=2, **limits):
    folder.mkdir(exist_ok=True)
    service = Service(Settings(workers=workers), Limits(**limits), folder)
    with running(service_app(service, token, has_demo=has_demo)) as client:
        client.service = service
        yield client


@contextlib.contextmanager
def browser_page():
    """Its `asked` lists every address that it asks for, and `faults` every error of a script."""
    from playwright.sync_api import sync_playwright

    if not (program := os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH, or named in CHROMIUM")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program, args=_QUIET).new_page(
            viewport={"width": 1200, "height": 760}
        )
        page.asked, page.faults = [], []
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", lambda error: page.faults.append(str(error)))
        yield page


def screenshot(page, name):
    """Kept only if SCREENSHOTS names a folder."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def peer_python():
    if not (python := os.environ.get("PEER_PYTHON")):
        pytest.skip("needs PEER_PYTHON: an environment with geovisio and megadetector, as .ci/run makes")
    return python
