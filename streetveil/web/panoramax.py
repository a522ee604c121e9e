"""Panoramax's blur API, as SGBlur serves it. Its client deletes the original on a 200, so nothing else is one."""

import json
import secrets
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Response, UploadFile

from streetveil.errors import MediaError
from streetveil.media.formats import HEAD_BYTES, check_format
from streetveil.media.jpeg import Jpeg
from streetveil.protos.records_pb2 import Plan
from streetveil.storage.journal import Entry
from streetveil.web.parameters import ParameterValidator
from streetveil.web.service import Service

# Proxies refuse headers of more than a few kilobytes.
_REGIONS_IN_HEADER = 25


def panoramax_routes(service: Service) -> APIRouter:
    router = APIRouter()

    def blurred(picture: UploadFile) -> tuple[bytes, Plan]:
        if check_format((data := picture.file.read())[:HEAD_BYTES]) != "JPEG":
            raise MediaError("the picture must be a JPEG")
        output, plan = service.redact(data, service.settings)
        return Jpeg(output).turned_upright() if plan.frame.pages[0].orientation != 1 else output, plan

    validator = ParameterValidator(form_names=frozenset({"picture", "keep"}), query_names=frozenset({"keep"}))

    @router.post("/blur/", response_class=Response, dependencies=[Depends(validator)])
    async def blur(picture: UploadFile, accept: Annotated[str, Header()] = "") -> Response:
        """`keep` is accepted and ignored: nothing of the original is kept, so there is no blurring_id."""
        output, plan = await service.work(lambda: blurred(picture))
        if "multipart/form-data" not in accept.lower():
            return Response(output, headers={"x-sgblur": json.dumps(_header_of(plan))}, media_type="image/jpeg")
        boundary = secrets.token_hex(24)
        metadata = json.dumps({"service_name": "streetveil", "annotations": []}).encode()
        parts = (("metadata", "meta.json", "application/json", metadata), ("image", "image.jpg", "image/jpeg", output))
        body = [
            piece
            for name, file, kind, content in parts
            for head in [f'Content-Disposition: form-data; name="{name}"; filename="{file}"\r\nContent-Type: {kind}']
            for piece in (f"--{boundary}\r\n{head}\r\n\r\n".encode(), content, b"\r\n")
        ]
        return Response(
            b"".join([*body, f"--{boundary}--\r\n".encode()]), media_type=f"multipart/form-data; boundary={boundary}"
        )

    return router


def _header_of(plan: Plan) -> Entry:
    info = [
        {
            "class": region.kind,
            "confidence": round(region.score, 3),
            "bbox": [region.left, region.top, region.right, region.bottom],
            "xywh": [left, top, -(-region.right // 8) * 8 - left, -(-region.bottom // 8) * 8 - top],
        }
        for region in sorted(plan.regions, key=lambda region: -region.score)[:_REGIONS_IN_HEADER]
        for left, top in [(region.left // 8 * 8, region.top // 8 * 8)]
    ]
    return {"info": info, "model": {"name": "streetveil", "version": plan.frame.model_id}, "salt": None}
