"""Two models on the same unlabelled picture: what each would destroy that the other leaves showing."""

from collections.abc import Mapping

import numpy as np

from streetveil.evaluation.cover import covered_shares, destroyed_mask
from streetveil.protos.records_pb2 import Frame
from streetveil.redaction.policy import Policy
from streetveil.reports.entries import detections_entry
from streetveil.storage.journal import Entry

SIDES = ("model", "shadow")

_LEFT_SHOWING_SHARE = 0.5


def compare(frames: Mapping[str, Frame], policies: Mapping[str, Policy]) -> Entry:
    """By side: its area, how many detections it has, and those that are its alone. Of the first page."""
    masks, found = {}, {}
    for side in SIDES:
        masks[side] = destroyed_mask(frames[side], policies[side])
        found[side] = [one for one in detections_entry(frames[side], policies[side])["detections"] if not one["page"]]
    entry = {}
    for side, other in (SIDES, SIDES[::-1]):
        shares = covered_shares(masks[other], np.array([one["box"] for one in found[side]], np.float64).reshape(-1, 4))
        alone = [one for one, share in zip(found[side], shares, strict=True) if share < _LEFT_SHOWING_SHARE]
        entry[side] = {"area": float(masks[side].mean()), "detections": len(found[side]), "alone": alone}
    return entry
