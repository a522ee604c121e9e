"""How soon the review page shows the next of 100,000 files.

python -m benchmarks.review DATA; needs Chromium on the PATH.
"""

import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import streetveil
from benchmarks.scoring import print_table
from benchmarks.service import started

QUEUED, STEPS, LOOK_MS = 100_000, 20, 700

_TIMED_KEY = """(key) => new Promise((done) => {
  const start = performance.now();
  const onceDrawn = () => requestAnimationFrame(() => done(performance.now() - start));
  new MutationObserver(() => document.body.dataset.shown && onceDrawn()).observe(document.body, { attributes: true });
  dispatchEvent(new KeyboardEvent("keydown", { key }));
})"""


def paging_row(name: str, folder: Path, out: Path) -> list[str]:
    """The manifest is filled up with entries of the same size, which stay at the end of the queue."""
    manifest = streetveil.redact(folder, out).manifest or Path()
    entry = json.loads(manifest.read_text().splitlines()[0]) | {"priority": -1}
    with manifest.open("a") as stream:
        stream.writelines(json.dumps(entry | {"source_sha256": f"{number:064x}"}) + "\n" for number in range(QUEUED))
    begun = time.monotonic()
    with started("review", out) as address, sync_playwright() as playwright:
        start_s = time.monotonic() - begun
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        page.wait_for_selector("body[data-shown]")
        waits = []
        for _ in range(STEPS):
            page.wait_for_timeout(LOOK_MS)
            waits.append(page.evaluate(_TIMED_KEY, "Enter"))
    return [name, f"{start_s:.1f}", f"{statistics.median(waits):.0f}", f"{max(waits):.0f}"]


def main(data: Path, scratch: Path) -> None:
    (panoramas := scratch / "panoramas").mkdir()
    for number in range(STEPS + 1):
        original = (data / "real" / "panoramas" / "gopro_max_GSAG2002.JPG").read_bytes()
        (panoramas / f"{number}.jpg").write_bytes(original + bytes(number))
    sets = {"Street photos": data / "eval" / "test" / "streets" / "images", "Panoramas, 17 MP": panoramas}
    rows = (paging_row(name, folder, scratch / f"{name} out") for name, folder in sets.items())
    print_table(f"{QUEUED:,} queued", ["Files", "Start, s", "Enter to next: median ms", "Worst"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
