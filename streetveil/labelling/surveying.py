"""Cuts a picture into tiles, and notes for each what would make it worth labelling."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from streetveil.evaluation.slices import lights_of, size_of
from streetveil.geometry.boxes import Box, Boxes, Indices, centres, pieces_in_picture, sides
from streetveil.kinds import KINDS
from streetveil.protos.columns import candidates_of, shapes_of
from streetveil.protos.records_pb2 import REASON_FALLBACK, REASON_PROMOTED, Frame, Plan
from streetveil.redaction.planning import DOUBTFUL_FROM_SHARE, compute_standing
from streetveil.redaction.policy import Policy
from streetveil.storage.journal import Entry


def tile_edges(width: int, height: int, tile_px: int) -> tuple[Indices, Indices]:
    """Equal tiles of at most `tile_px` that share no pixel, so that each object has one chance of being picked."""
    across, down = (np.linspace(0, side, -(-side // tile_px) + 1).astype(np.intp) for side in (width, height))
    return across, down


def tiles_of(width: int, height: int, tile_px: int) -> Iterator[Box]:
    across, down = (itertools.pairwise(edges.tolist()) for edges in tile_edges(width, height, tile_px))
    return ((left, top, right, bottom) for (top, bottom), (left, right) in itertools.product(down, across))


def tile_numbers(boxes: Boxes, width: int, height: int, tile_px: int) -> Indices:
    """Of the tile that holds each box's middle."""
    (across, down), (x, y) = tile_edges(width, height, tile_px), centres(boxes).T
    return np.asarray(down[1:-1].searchsorted(y, "right") * (len(across) - 1) + across[1:-1].searchsorted(x, "right"))


def survey(frame: Frame, rgb: NDArray[np.uint8], policy: Policy, tile_px: int) -> Entry:
    """For each candidate near or above its threshold: its tile, its cell of the slice grid, and its doubt."""
    page, found = frame.pages[0], candidates_of(frame.pages[0])
    standing = compute_standing(found, policy)
    found, standing = found[standing >= DOUBTFUL_FROM_SHARE], standing[standing >= DOUBTFUL_FROM_SHARE]
    boxes, rows = pieces_in_picture(found.boxes, page.width, page.height, page.wraps)
    cells = zip(found.kinds[rows].tolist(), sides(boxes)[:, 0].tolist(), lights_of(rgb, boxes), strict=True)
    return {
        "tiles": tile_numbers(boxes, page.width, page.height, tile_px).tolist(),
        "cells": [cell_name(KINDS[kind], size_of(width), light) for kind, width, light in cells],
        "scores": found.scores[rows].round(4).tolist(),
        "doubts": np.where(standing < 1, found.scores, 0)[rows].round(4).tolist(),
    }


def cell_name(kind: str, size: str, light: str) -> str:
    return f"{kind}, {size}, {light}"


def disagreements(plan: Plan) -> Boxes:
    """Where another view saw something surely, and this one did not."""
    added = [region for region in plan.regions if region.reason in (REASON_PROMOTED, REASON_FALLBACK)]
    return shapes_of([*added, *plan.review]).boxes
