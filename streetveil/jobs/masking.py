"""A still's mask, for an editor."""

from pathlib import Path

from PIL import Image

from streetveil.protos.columns import shapes_of
from streetveil.protos.records_pb2 import Frame
from streetveil.redaction import raster
from streetveil.redaction.planning import plan_frame
from streetveil.redaction.policy import Policy
from streetveil.storage.atomic import replacing


def write_mask_image(target: Path, frame: Frame, policy: Policy) -> None:
    """White where `redact` would destroy on any page, upright."""
    page = frame.pages[0]
    with replacing(target) as partial:
        is_covered = raster.touched(shapes_of(plan_frame(frame, policy).regions), (page.height, page.width))
        Image.fromarray(is_covered).convert("L").save(partial, "PNG")
