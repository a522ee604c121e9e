"""Beam counters, all in one namespace."""

from apache_beam.metrics.metric import Metrics

from streetveil.protos.columns import examined_pixels, pixel_count
from streetveil.protos.records_pb2 import Frame, Receipt, Status

NAMESPACE = "streetveil"


def count(**amounts: int) -> None:
    for name, amount in amounts.items():
        Metrics.counter(NAMESPACE, name).inc(amount)


def count_frame(frame: Frame) -> None:
    if frame.pages and frame.reused:
        count(frames_reused=1)
    elif frame.pages:
        pixels = pixel_count(frame)
        count(frames_inferred=1, pixels_decoded=pixels, pixels_gated_out=round(pixels - examined_pixels(frame)))


def count_receipt(receipt: Receipt) -> None:
    status = Status.Name(receipt.plan.frame.source.status).removeprefix("STATUS_").lower()
    count(**{f"files_{status}": 1}, regions=len(receipt.plan.regions) if status == "published" else 0)
