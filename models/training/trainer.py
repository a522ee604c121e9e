"""The training loop. It saves as it goes, and takes up where it stopped."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import torch
from torch.utils.data import DataLoader

from streetveil.errors import MediaError, UsageError
from streetveil.models.folder import CHECKPOINT_FILES
from streetveil.models.training.architecture import save_network
from streetveil.models.training.lessons import Lesson
from streetveil.models.training.optimiser import Optimiser
from streetveil.models.training.runs import STATE_FILE, Recipe
from streetveil.storage.atomic import replacing

SAVE_EVERY_SECONDS = 30

_WARM_UP_SHARE, _LAST_RATE_SHARE = 0.04, 0.01
_LONGEST_GRADIENT = 5.0
_CORES_A_LOADER = 4


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0
    loss: float = 0
    """A running mean."""

    def share(self, recipe: Recipe) -> float:
        return self.step / recipe.steps if recipe.steps else self.seconds / (60 * (recipe.minutes or math.inf))


def choose_device(asked: str) -> torch.device:
    if asked not in ("auto", "cpu", "cuda") or (asked == "cuda" and not torch.cuda.is_available()):
        raise UsageError(
            f"the device {asked!r} is not here; choose from auto, cpu{', cuda' * torch.cuda.is_available()}"
        )
    return torch.device("cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu")


def train(
    lesson: Lesson,
    recipe: Recipe,
    folder: Path,
    device: torch.device,
    workers: int,
    tell: Callable[[Progress], None],
) -> Progress:
    torch.set_num_threads(workers)
    network, optimiser, progress = lesson.network, Optimiser(lesson.network), Progress()
    if (folder / STATE_FILE).exists():
        state = torch.load(folder / STATE_FILE, device, weights_only=True)
        network.load_state_dict(state["network"])
        optimiser.restore(state["optimiser"])
        progress = Progress(**state["progress"])

    saved = last = time.monotonic()
    for batch in _batches(lesson, progress.step, workers, device) if progress.share(recipe) < 1 else ():
        total = lesson.loss(batch)
        if not math.isfinite(value := total.item()):
            raise MediaError(f"training diverged at step {progress.step}; start again with a lower --rate")
        network.zero_grad()
        torch.autograd.backward(total)
        torch.nn.utils.clip_grad_norm_(network.parameters(), _LONGEST_GRADIENT)
        share = progress.share(recipe)
        optimiser.step(recipe.rate * max(min(share / _WARM_UP_SHARE, 1 - share), _LAST_RATE_SHARE))

        now = time.monotonic()
        progress.step, progress.seconds, last = progress.step + 1, progress.seconds + now - last, now
        progress.loss += (value - progress.loss) / min(progress.step, 100)
        if (is_done := progress.share(recipe) >= 1) or now - saved >= SAVE_EVERY_SECONDS:
            with replacing(folder / STATE_FILE) as partial:
                torch.save(
                    {"network": network.state_dict(), "optimiser": optimiser.state(), "progress": asdict(progress)},
                    partial,
                )
            saved = now
            tell(progress)
        if is_done:
            break
    with replacing(folder / CHECKPOINT_FILES[recipe.network]) as partial:
        save_network(network, partial)
    return progress


def _batches(lesson: Lesson, first: int, workers: int, device: torch.device) -> Iterator[Any]:
    """A GPU needs most of the cores to feed it, and a processor needs few."""
    loaders = workers - 1 if device.type == "cuda" else workers // _CORES_A_LOADER
    return iter(
        DataLoader(
            lesson.sampler,
            None,
            sampler=itertools.count(first),
            num_workers=loaders,
            collate_fn=lesson.collate,
            worker_init_fn=_start_loader,
        )
    )


def _start_loader(_number: int) -> None:
    # OpenCV's threads don't survive a fork.
    cv2.setNumThreads(0)
