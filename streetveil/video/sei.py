"""Parses, filters and builds the SEI messages of H.264 and HEVC, where some cameras log GPS for each frame."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from streetveil.video.telemetry_text import contains_telemetry, filter_telemetry_text

REGISTERED_USER_DATA, UNREGISTERED_USER_DATA = 4, 5

_UUID_BYTES = 16
_TRAILING_BITS = b"\x80"
_NEEDS_EMULATION_PREVENTION = re.compile(rb"\0\0(?=[\0-\3])")
_ENCODER_BANNER = re.compile(rb".{16}x26[45] [ -~]+\0*", re.DOTALL)
# The ITU-T T.35 prefix of ATSC A/53 closed captions.
_CAPTIONS_PREFIX = b"\xb5\x00\x31GA94"
# Tesla's dashcams write a marker and a protobuf message. Only its varint, 64-bit and 32-bit fields are accepted.
_PROTOBUF_KEYS = [bytes(key for key in range(256) if key & 7 == wire_type) for wire_type in (0, 1, 5)]
_TESLA_TELEMETRY = re.compile(
    rb"B+i(?:(?:%b)){1,32}"
    % b"|".join(
        rb"[%b](?:(?<=[\x80-\xff])[\0-\x7f]|(?<=[\0-\x7f]))%b" % (re.escape(keys), value)
        for keys, value in zip(_PROTOBUF_KEYS, (rb"[\x80-\xff]{0,9}[\0-\x7f]", rb".{8}", rb".{4}"), strict=True)
    ),
    re.DOTALL,
)
# The precision time stamp of MISB ST 0604.
_MISB_TIMESTAMP = re.compile(rb"MISPmicrosectime.{12}", re.DOTALL)
# AVCHD camcorders write a count, and 5-byte entries that start with a tag.
_MDPM_PREFIX = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM"
_MDPM_ENTRY_BYTES = 5
# Timecode, date and time; camera settings; EXIF and GPS; make and model.
_MDPM_TAGS = {0x13, 0x18, 0x19, *range(0x70, 0x80), *range(0xA0, 0xD0), 0xE0, 0xE4, 0xE5, 0xE6}
_TEXT_RUN = re.compile(rb"[\w .,:=-]{8}")


class SeiMessage(NamedTuple):
    payload_type: int
    payload: bytes

    @property
    def is_encoder_banner(self) -> bool:
        """Decoders read x264's version from it, to work around that version's bugs."""
        return self.payload_type == UNREGISTERED_USER_DATA and _ENCODER_BANNER.fullmatch(self.payload) is not None

    @property
    def is_caption(self) -> bool:
        return self.payload_type == REGISTERED_USER_DATA and self.payload.startswith(_CAPTIONS_PREFIX)

    @property
    def is_user_data(self) -> bool:
        """Whether a camera or an editor chose its content, as opposed to the encoder."""
        return self.is_caption or (self.payload_type == UNREGISTERED_USER_DATA and not self.is_encoder_banner)


def parse_sei_messages(nal_body: bytes) -> list[SeiMessage]:
    """Parses an SEI NAL unit without its header. A payload whose size overruns the unit ends with the unit."""
    data = nal_body.replace(b"\0\0\3", b"\0\0").rstrip(b"\0").removesuffix(_TRAILING_BITS)
    messages, position = [], 0
    while position < len(data):
        payload_type, position = _read_extended_byte(data, position)
        size, position = _read_extended_byte(data, position)
        messages.append(SeiMessage(payload_type, data[position : position + size]))
        position += size
    return messages


def build_sei_body(messages: Iterable[SeiMessage]) -> bytes:
    """The inverse of `parse_sei_messages`."""
    data = b"".join(
        _encode_extended_byte(payload_type) + _encode_extended_byte(len(payload)) + payload
        for payload_type, payload in messages
    )
    return _NEEDS_EMULATION_PREVENTION.sub(b"\0\0\3", data + _TRAILING_BITS)


def extract_telemetry(message: SeiMessage) -> SeiMessage | None:
    """Returns the time, position, motion and sensor settings in a user data message, or None if none is recognised."""
    payload = message.payload
    if message.payload_type != UNREGISTERED_USER_DATA:
        return None
    if _TESLA_TELEMETRY.fullmatch(payload) or _MISB_TIMESTAMP.fullmatch(payload):
        return message
    if payload.startswith(_MDPM_PREFIX):
        starts = range(len(_MDPM_PREFIX) + 1, len(payload) - _MDPM_ENTRY_BYTES + 1, _MDPM_ENTRY_BYTES)[:255]
        entries = [payload[start : start + _MDPM_ENTRY_BYTES] for start in starts if payload[start] in _MDPM_TAGS]
        return message._replace(payload=b"".join([_MDPM_PREFIX, bytes([len(entries)]), *entries]))
    if contains_telemetry(payload):
        # Some writers omit the UUID, and start with the text.
        uuid_bytes = 0 if re.fullmatch(rb"[ -~]+", payload[:_UUID_BYTES]) else _UUID_BYTES
        text = filter_telemetry_text(payload[uuid_bytes:])
        return message._replace(payload=(payload[:uuid_bytes] + text).ljust(_UUID_BYTES))
    return None


def contains_text(data: bytes) -> bool:
    """Returns whether `data` could hold a name or a plate, unlike an encoder's binary statistics."""
    text = data.strip(b"\0").decode(errors="surrogateescape")
    return _TEXT_RUN.search(data) is not None or (len(text) > 2 and text.isprintable())


def filter_copied_message(message: SeiMessage) -> SeiMessage | None:
    """For a copied frame: drops captions and text other than telemetry. Unrecognised binary data stays."""
    if not message.is_user_data:
        return message
    is_private = message.is_caption or contains_text(message.payload[_UUID_BYTES:])
    return extract_telemetry(message) or (None if is_private else message)


def _read_extended_byte(data: bytes, position: int) -> tuple[int, int]:
    """Returns a value that continues while its bytes are 255, and the position after it."""
    start = position
    while data[position : position + 1] == b"\xff":
        position += 1
    return sum(data[start : position + 1]), position + 1


def _encode_extended_byte(value: int) -> bytes:
    return b"\xff" * (value // 255) + bytes([value % 255])
