"""Screening beside MegaDetector v5a's architecture on one core, and triage of a million imported entries.

python -m benchmarks.screening_speed IMAGES; needs the extra `train`.
"""

import itertools
import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn

from benchmarks import processes
from benchmarks.scoring import print_table

WIDTHS, DEPTHS, NECK_DEPTH = (160, 320, 640, 960, 1280), (4, 8, 12, 4, 4), 4
"""Of YOLOv5x6, which has 140 million weights."""
PEER_IMAGES, ROWS, ROWS_A_FOLDER = 4, 1_000_000, 2000


def unit(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2), nn.SiLU())


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int, adds: bool) -> None:
        super().__init__()
        half, self.adds = outputs // 2, adds
        self.deep, self.shallow, self.joined = unit(inputs, half), unit(inputs, half), unit(outputs, outputs)
        self.blocks = nn.ModuleList(nn.Sequential(unit(half, half), unit(half, half, 3)) for _ in range(depth))

    def forward(self, features: Tensor) -> Tensor:
        deep = self.deep(features)
        for block in self.blocks:
            deep = deep + block(deep) if self.adds else block(deep)
        return torch.as_tensor(self.joined(torch.cat([deep, self.shallow(features)], 1)))


class Peer(nn.Module):
    """With random weights, and without the arithmetic that decodes boxes."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, top, levels = unit(3, 80, 6, 2), WIDTHS[-1], WIDTHS[1:]
        self.body = nn.ModuleList(
            nn.Sequential(unit(inputs, width, 3, 2), Stage(width, width, depth, True))
            for inputs, width, depth in zip((80, *WIDTHS), WIDTHS, DEPTHS, strict=False)
        )
        self.before_pools, self.after_pools = unit(top, top // 2), unit(2 * top, top)
        pairs = list(itertools.pairwise(levels))
        self.narrow = nn.ModuleList(unit(wide, width) for width, wide in pairs)
        self.up = nn.ModuleList(Stage(2 * width, width, NECK_DEPTH, False) for width, _ in pairs)
        self.halve = nn.ModuleList(unit(width, width, 3, 2) for width, _ in pairs)
        self.down = nn.ModuleList(Stage(2 * width, wide, NECK_DEPTH, False) for width, wide in pairs)
        self.heads = nn.ModuleList(nn.Conv2d(width, 24, 1) for width in levels)

    def forward(self, rgb: Tensor) -> Tensor:
        stages = [self.stem(rgb)]
        for stage in self.body:
            stages.append(stage(stages[-1]))
        pooled = [self.before_pools(stages.pop())]
        for _ in range(3):
            pooled.append(nn.functional.max_pool2d(pooled[-1], 5, 1, 2))
        levels, narrowed = [self.after_pools(torch.cat(pooled, 1))], []
        for narrow, up in zip(reversed(self.narrow), reversed(self.up), strict=True):
            narrowed.append(narrow(levels[0]))
            levels[0] = up(torch.cat([nn.functional.interpolate(narrowed[-1], scale_factor=2.0), stages.pop()], 1))
        for halve, down in zip(self.halve, self.down, strict=True):
            levels.append(down(torch.cat([halve(levels[-1]), narrowed.pop()], 1)))
        rows = [
            head(level).permute(0, 2, 3, 1).reshape(1, -1, 8) for head, level in zip(self.heads, levels, strict=True)
        ]
        return (torch.cat(rows, 1) - 6).sigmoid()


def speed_rows(images: Path, scratch: Path) -> list[list[str]]:
    peer, paths = Peer().eval(), sorted(images.iterdir())
    with warnings.catch_warnings(action="ignore"):
        axes = {"images": {2: "height", 3: "width"}}
        torch.onnx.export(
            peer,
            (torch.zeros(1, 3, 128, 128),),
            scratch / "md.onnx",
            input_names=["images"],
            dynamic_axes=axes,
            dynamo=False,
        )
    rates = []
    for some, options in ((paths, []), (paths[:PEER_IMAGES], [f"--model={scratch / 'md.onnx'}"])):
        seconds = []
        for chosen in (some[:1], some):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            for path in chosen:
                (folder / path.name).symlink_to(path.absolute())
            seconds.append(
                processes.streetveil("screen", folder, "-o", f"{folder}.results", "--workers=1", *options).seconds
            )
        rates.append((len(some) - 1) / (seconds[1] - seconds[0]))
    weights = sum(weight.numel() for weight in peer.parameters())
    return [
        ["Bundled", f"{rates[0]:.2f}", f"{rates[0] / rates[1]:.0f}x"],
        [f"YOLOv5x6, {weights / 1e6:.0f} M", f"{rates[1]:.2f}", ""],
    ]


def triage_row(scratch: Path) -> list[str]:
    """One file in a hundred has a person, and is a real picture. Each entry has two boxes, and is indented."""
    archive, batch = scratch / "archive", scratch / "md.json"
    with batch.open("w") as stream:
        stream.write('{"detection_categories": {"1": "animal", "2": "person"}, "images": [')
        for number in range(ROWS):
            path = archive / f"site{number // ROWS_A_FOLDER:03}" / f"IMG_{number:07}.JPG"
            if not number % ROWS_A_FOLDER:
                path.parent.mkdir(parents=True)
                Image.new("RGB", (2048, 1536)).save(first := path)
            else:
                os.link(first, path)
            found = [
                {"category": "1" if number % 100 else "2", "conf": conf, "bbox": [0.1234] * 4} for conf in (0.9, 0.01)
            ]
            stream.write(
                "," * bool(number)
                + json.dumps({"file": f"{path.parent.name}/{path.name}", "detections": found}, indent=1)
            )
        stream.write("]}")
    cost = processes.streetveil("screen", archive, "-o", scratch / "results", "--detections", batch, "--no-sheets")
    return [f"{batch.stat().st_size / 1e6:.0f}", f"{cost.seconds:.0f}", f"{cost.peak_mb:.0f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print_table(
            "One core, without start-up",
            ["Model", "Images a second", "Ratio"],
            speed_rows(Path(sys.argv[1]), Path(temporary)),
        )
        print_table(f"{ROWS:,} files", ["JSON, MB", "Seconds", "Peak MB"], [triage_row(Path(temporary))])
