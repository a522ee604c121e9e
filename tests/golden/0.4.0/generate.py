"""Wrote the fixtures in this directory. It runs only on streetveil 0.4.0 (commit 842f913).

python generate.py detector.onnx    # from build_network.py; then copy /tmp/golden/* here, without report.html
"""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
from PIL import Image

import streetveil
from streetveil.models.folder import ModelFolder, open_model_folder, write_description
from streetveil.protos.records_pb2 import VERDICT_REDACT, VERDICT_RELEASE, VERDICT_REMOVE, Region
from streetveil.reviewing.opening import open_queue, work_folder_at

ROOT = Path("/tmp/golden")


def run_command(command):
    subprocess.run([sys.executable, "-m", "streetveil", *command.split()], check=True)


def record_decision(directory, name, verdict, added=(), keep_regions=True):
    queue = open_queue(work_folder_at(ROOT / directory))
    (item,) = (item for item in queue.items if item.name == name)
    queue.decide(item, verdict, queue.case_of(item).regions if keep_regions else [], added, "reviewer 1")
    queue.flush()


for name in ("photos", "videos", "archive/site", "markers", "model"):
    (ROOT / name).mkdir(parents=True)
shutil.copy(sys.argv[1], ROOT / "model" / "detector.onnx")
os.chdir(ROOT)
sample = Image.open(Path(streetveil.__file__).with_name("sample") / "astronaut.jpg").resize((512, 512))
portrait = sample.crop((96, 0, 352, 256))
for index, name in enumerate(("added", "dropped", "fixed", "released", "removed")):
    portrait.resize((160, 160)).save(f"photos/{name}.jpg", quality=50 + index)
run_command("redact photos -o published --always-redact fixed.jpg:0,120,60,160")
record_decision(
    "published", "added.jpg", VERDICT_REDACT, [Region(left=112, top=120, right=152, bottom=152, kind="plate")]
)
record_decision("published", "dropped.jpg", VERDICT_REDACT, keep_regions=False)
record_decision("published", "released.jpg", VERDICT_RELEASE)
record_decision("published", "removed.jpg", VERDICT_REMOVE)

with av.open("videos/clip.mp4", "w") as container:
    stream = container.add_stream("h264", 10, width=160, height=160, options={"crf": "30"})
    for index in range(6):
        image = sample.crop((96 + 3 * index, 0, 352 + 3 * index, 256)).resize((160, 160))
        container.mux(stream.encode(av.VideoFrame.from_image(image)))
    container.mux(stream.encode())
run_command("redact videos -o published-videos --always-redact 0,75%,25%,100% --quality medium")
added = Region(left=112, top=120, right=152, bottom=152, kind="plate", page=2, first_frame=2, last_frame=4)
record_decision("published-videos", "clip.mp4", VERDICT_REDACT, [added])

for index, name in enumerate(("cleared", "removed", "undecided")):
    sample.resize((256, 256)).save(f"archive/site/{name}.jpg", quality=40 + index)
sample.crop((300, 0, 364, 40)).save("archive/site/empty.jpg")
run_command("screen archive -o screened --no-sheets")
record_decision("screened", "site/removed.jpg", VERDICT_REMOVE)
with open("screened/person_screening_images.csv", encoding="utf-8-sig", newline="") as stream:
    rows = list(csv.DictReader(stream))
with open("screened/person_screening_images.csv", "w", encoding="utf-8-sig", newline="") as stream:
    writer = csv.DictWriter(stream, rows[0])
    writer.writeheader()
    writer.writerows(row | {"decision": "release"} if row["file"] == "site/cleared.jpg" else row for row in rows)
run_command("release screened -o release")

bundled = open_model_folder()
write_description(ModelFolder(ROOT / "model", "markers-1", bundled.act, bundled.floor, bundled.propagate, bundled.gate))
pixels = np.array(sample.crop((256, 0, 448, 128)))
pixels[16:64, 16:64], pixels[64:112, 128:176] = (255, 0, 255), (0, 255, 255)
Image.fromarray(pixels).save("markers/markers.jpg", quality=70, subsampling=0)
run_command("redact markers -o published-markers --model model")
