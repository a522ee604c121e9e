"""The IPTC IIM allow-list: licence credit, capture time and location."""

import struct

from streetveil.media.credits import is_credit_text

_RESOURCE_SIGNATURE, _IPTC_RESOURCE_ID = b"8BIM", 0x0404
_THUMBNAIL_RESOURCE_IDS = (0x0409, 0x040C)
_DATASET_HEADER = struct.Struct(">BBBH")
_DATASET_MARKER = 0x1C
# The record versions and the coded character set, which are binary.
_STRUCTURAL_DATASETS = {(1, 0), (1, 90), (2, 0)}
_MAX_STRUCTURAL_BYTES = 32
# Date and time created, digital creation date and time, by-line and its title, city, province, country code and name,
# credit, source and copyright notice.
_ALLOWED_DATASETS = {(2, number) for number in (55, 60, 62, 63, 80, 85, 90, 95, 100, 101, 110, 115, 116)}
_DATASET_NAMES = {
    (2, 5): "ObjectName", (2, 25): "Keywords", (2, 40): "SpecialInstructions", (2, 92): "Sub-location",
    (2, 105): "Headline", (2, 118): "Contact", (2, 120): "Caption-Abstract", (2, 122): "Writer-Editor",
}  # fmt: skip
_MAX_OUTPUT_BYTES = 32_768


def filter_iptc(block: bytes) -> tuple[bytes, list[str]]:
    """Returns the allowed datasets of `block`, and the names of all that is removed.

    Args:
        block: IIM datasets, or Photoshop image resources that may contain them.
    """
    dropped: list[str] = []
    if block.startswith(_RESOURCE_SIGNATURE):
        block, dropped = _extract_iptc_resource(block)
    output, position, has_content = bytearray(), 0, False
    while position + _DATASET_HEADER.size <= len(block):
        marker, record, number, length = _DATASET_HEADER.unpack_from(block, position)
        end = position + _DATASET_HEADER.size + length
        if marker != _DATASET_MARKER or length & 0x8000 or end > len(block):
            break
        key, value = (record, number), block[position + _DATASET_HEADER.size : end]
        is_allowed = key in _ALLOWED_DATASETS and is_credit_text(value)
        is_structural = key in _STRUCTURAL_DATASETS and length <= _MAX_STRUCTURAL_BYTES
        if (is_allowed or is_structural) and len(output) < _MAX_OUTPUT_BYTES:
            output += block[position:end]
            has_content |= is_allowed
        else:
            dropped.append(f"IPTC {_DATASET_NAMES.get(key, f'{record}:{number}')}")
        position = end
    if block[position:].strip(b"\0"):
        dropped.append("unreadable IPTC")
    return bytes(output) if has_content else b"", dropped


def wrap_in_photoshop_resource(datasets: bytes) -> bytes:
    header = struct.pack(">4sH2xI", _RESOURCE_SIGNATURE, _IPTC_RESOURCE_ID, len(datasets))
    return header + datasets + bytes(len(datasets) % 2)


def _extract_iptc_resource(resources: bytes) -> tuple[bytes, list[str]]:
    datasets, dropped, position = b"", [], 0
    while resources.startswith(_RESOURCE_SIGNATURE, position) and position + 12 <= len(resources):
        resource_id, name_length = struct.unpack_from(">HB", resources, position + 4)
        # The name, with its length byte, and the data are each padded to an even size.
        start = position + 12 + name_length // 2 * 2
        length = int.from_bytes(resources[start - 4 : start])
        if resource_id == _IPTC_RESOURCE_ID and not datasets:
            datasets = resources[start : start + length]
        else:
            dropped.append("Photoshop thumbnail" if resource_id in _THUMBNAIL_RESOURCE_IDS else "Photoshop resources")
        position = start + length + length % 2
    if resources[position:].strip(b"\0"):
        dropped.append("Photoshop resources")
    return datasets, dropped
