"""One image in memory, from its bytes to its redacted bytes, for the Python call and the service."""

import os

from streetveil.errors import MediaError
from streetveil.jobs.examining import examine_bytes
from streetveil.jobs.settings import Settings
from streetveil.protos.records_pb2 import STATUS_FAILED, Frame, Plan
from streetveil.redaction.planning import plan_frame
from streetveil.redaction.rendering import render
from streetveil.storage.sources import digest_of


def redact_bytes(data: bytes, settings: Settings, name: bytes = b"") -> tuple[bytes, Plan]:
    frame = examine_bytes(data, settings.model_choice().load())
    frame.source.digest, frame.source.name = digest_of(data), name
    plan = plan_alone(frame, settings)
    return render(data, plan), plan


def plan_alone(frame: Frame, settings: Settings) -> Plan:
    settings.policy.check_patterns([os.fsdecode(frame.source.name)])
    plan = plan_frame(frame, settings.policy)
    if plan.frame.source.status == STATUS_FAILED:
        raise MediaError(plan.frame.source.cause)
    return plan
