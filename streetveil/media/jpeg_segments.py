"""Parses a JPEG file into its frame header, scans and metadata segments."""

import itertools
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

from streetveil.errors import MediaError
from streetveil.media.limits import check_sizes

START, END = b"\xff\xd8", b"\xff\xd9"
APP0, APP1, APP2, APP13, APP14, APP15, COM = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xEF, 0xFE
DHT, DAC, SOS, DQT, DRI = 0xC4, 0xCC, 0xDA, 0xDB, 0xDD
SOF_BASELINE, SOF_EXTENDED = 0xC0, 0xC1
_SEQUENTIAL_FRAMES, _PROGRESSIVE_FRAMES = {SOF_BASELINE, SOF_EXTENDED, 0xC9}, {0xC2, 0xCA}
_OTHER_FRAMES = {0xC3, 0xC5, 0xC6, 0xC7, 0xCB, 0xCD, 0xCE, 0xCF, 0xF7}
_METADATA_MARKERS = {*range(APP0, APP15 + 1), COM}
# Not a stuffed zero, a restart marker or a fill byte.
MARKER_PATTERN = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_STANDALONE_MARKER = re.compile(rb"\xff[\x01\xd0-\xd7]")
# Each scan costs a pass over the whole picture, however few bytes it has.
_MAX_SCANS = 100
_MAX_SEGMENTS = 65_536


@dataclass(frozen=True)
class Component:
    id: int
    horizontal_factor: int
    vertical_factor: int
    quantisation_slot: int


@dataclass
class Scan:
    tables: list[tuple[int, bytes | memoryview]]
    """The marker and payload of each DQT, DHT, DAC and DRI segment since the previous scan."""
    header: bytes
    """The SOS payload."""
    restart_interval: int
    data: bytes | memoryview = b""

    @property
    def component_ids(self) -> bytes:
        return self.header[1:-3:2]


@dataclass
class Segments:
    frame_marker: int = 0
    width: int = 0
    height: int = 0
    components: list[Component] = field(default_factory=list)
    scans: list[Scan] = field(default_factory=list)
    applications: list[tuple[int, memoryview]] = field(default_factory=list)
    """The marker and payload of each APPn and COM segment."""
    trailer: bytes | memoryview = b""
    """The bytes after the first image."""
    has_end_marker: bool = True

    @property
    def is_progressive(self) -> bool:
        return self.frame_marker in _PROGRESSIVE_FRAMES

    @property
    def max_factors(self) -> tuple[int, int]:
        """The largest horizontal and vertical sampling factors."""
        return (
            max(component.horizontal_factor for component in self.components),
            max(component.vertical_factor for component in self.components),
        )

    def payloads(self, marker: int, prefix: bytes) -> list[memoryview]:
        return [
            body[len(prefix) :] for kind, body in self.applications if kind == marker and body[: len(prefix)] == prefix
        ]

    def get_component_size(self, component: Component) -> tuple[int, int]:
        """Returns the width and height of `component` in samples."""
        max_horizontal, max_vertical = self.max_factors
        return (
            -(-self.width * component.horizontal_factor // max_horizontal),
            -(-self.height * component.vertical_factor // max_vertical),
        )

    def get_mcu_grid(self, components: Sequence[Component]) -> tuple[int, int]:
        """Returns the column and row counts of the MCUs in a scan of `components`."""
        if len(components) == 1:
            width, height = self.get_component_size(components[0])
            return -(-width // 8), -(-height // 8)
        max_horizontal, max_vertical = self.max_factors
        return -(-self.width // (8 * max_horizontal)), -(-self.height // (8 * max_vertical))

    def serialise(self, *leading_segments: bytes) -> bytes:
        """Returns a JPEG file of `leading_segments`, the frame and its scans, without `applications` or `trailer`."""
        frame_header = struct.pack(">BHHB", 8, self.height, self.width, len(self.components)) + b"".join(
            bytes([part.id, part.horizontal_factor << 4 | part.vertical_factor, part.quantisation_slot])
            for part in self.components
        )
        pieces: list[bytes | memoryview] = [START, *leading_segments]
        for index, scan in enumerate(self.scans):
            pieces += [segment(marker, payload) for marker, payload in scan.tables if marker == DQT]
            if index == 0:
                pieces.append(segment(self.frame_marker, frame_header))
            pieces += [segment(marker, payload) for marker, payload in scan.tables if marker != DQT]
            pieces += [segment(SOS, scan.header), scan.data]
        return b"".join([*pieces, END])


def segment(marker: int, payload: bytes | memoryview) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def split(data: bytes) -> Segments:
    """Parses the first image of a file. The EOI marker is optional once the scans cover every coefficient."""
    view, parts = memoryview(data), Segments()
    tables: list[tuple[int, bytes | memoryview]] = []
    position, restart_interval = len(START), 0
    for _ in range(_MAX_SEGMENTS):
        match = MARKER_PATTERN.search(data, position)
        if not match:
            raise MediaError("truncated: the JPEG data stops before the end of the picture")
        if match[0] == END:
            if not parts.scans:
                raise MediaError("damaged: the JPEG has no picture data")
            parts.trailer = view[match.end() :]
            return parts
        marker, length = match[0][1], int.from_bytes(data[match.end() : match.end() + 2])
        position = match.end() + max(length, 2)
        if position > len(data):
            raise MediaError("truncated: the JPEG data stops inside a header")
        payload = view[match.end() + 2 : position]
        if marker == SOS:
            scan = Scan(tables, _read_scan_header(parts, payload), restart_interval)
            next_marker = MARKER_PATTERN.search(data, position)
            scan.data, tables = view[position : next_marker.start() if next_marker else None], []
            parts.scans.append(scan)
            if _has_all_coefficients(parts):
                _read_tail(parts, view, position)
                return parts
            position += len(scan.data)
        elif marker in _OTHER_FRAMES:
            raise MediaError("lossless and hierarchical JPEG are not supported; convert it to PNG or TIFF")
        elif marker in _SEQUENTIAL_FRAMES | _PROGRESSIVE_FRAMES:
            _read_frame_header(parts, marker, payload)
        elif marker in (DHT, DAC, DQT, DRI):
            tables.append((marker, payload))
            restart_interval = int.from_bytes(payload[:2]) if marker == DRI else restart_interval
        elif marker in _METADATA_MARKERS:
            parts.applications.append((marker, payload))
        elif match[0] == START:
            raise MediaError("damaged: another JPEG starts before this one ends")
    raise MediaError(f"too large: more than the limit of {_MAX_SEGMENTS:,} JPEG segments")


def trim_scan(parts: Segments, scan: Scan) -> None:
    """Cuts `scan.data` at the first surplus restart marker. Raises MediaError if a restart interval is missing."""
    columns, rows = parts.get_mcu_grid([part for part in parts.components if part.id in scan.component_ids])
    expected_count = (columns * rows - 1) // scan.restart_interval if scan.restart_interval else 0
    offsets = [match.start() for match in itertools.islice(_STANDALONE_MARKER.finditer(scan.data), expected_count + 1)]
    if len(offsets) < expected_count:
        raise MediaError(f"truncated: a JPEG scan has {len(offsets)} of {expected_count} restart markers")
    if len(offsets) > expected_count:
        scan.data = scan.data[: offsets[-1]]


def _read_tail(parts: Segments, view: memoryview, scan_offset: int) -> None:
    """Reads the metadata segments and the trailer that follow the last scan, whose data starts at `scan_offset`."""
    scan, applications = parts.scans[-1], list[tuple[int, memoryview]]()
    position = scan_offset + len(scan.data)
    while position + 4 <= len(view) and view[position] == 0xFF and len(applications) < _MAX_SEGMENTS:
        if view[position + 1] not in _METADATA_MARKERS:
            break
        end = position + 2 + max(int.from_bytes(view[position + 2 : position + 4]), 2)
        applications.append((view[position + 1], view[position + 4 : end]))
        position = end
    if view[position : position + 2] == END:
        parts.applications += applications
        parts.trailer = view[position + 2 :]
    else:
        # Without EOI, a vendor's trailer may follow the scan directly and contain bytes that resemble markers.
        trim_scan(parts, scan)
        parts.trailer, parts.has_end_marker = view[scan_offset + len(scan.data) :], False


def _has_all_coefficients(parts: Segments) -> bool:
    """Returns whether the scans so far code every bit of all 64 coefficients of each component."""
    masks = dict.fromkeys((component.id for component in parts.components), 0)
    for scan in parts.scans:
        first, last, approximation = scan.header[-3:]
        if approximation & 15 == 0:
            for component_id in scan.component_ids:
                masks[component_id] |= (2 << last) - (1 << first)
    return all(mask == 2**64 - 1 for mask in masks.values())


def _read_scan_header(parts: Segments, payload: memoryview) -> bytes:
    if len(parts.scans) == _MAX_SCANS:
        raise MediaError(f"too large: more than the limit of {_MAX_SCANS} JPEG scans")
    known_ids = {component.id for component in parts.components}
    if len(payload) < 6 or len(payload) != 4 + 2 * payload[0] or not known_ids.issuperset(payload[1:-3:2]):
        raise MediaError("damaged: a JPEG scan header does not match the frame header")
    # Some phones leave the last three bytes zero. They mean nothing in a sequential file.
    return bytes(payload) if parts.is_progressive else bytes(payload[:-3]) + b"\0\x3f\0"


def _read_frame_header(parts: Segments, marker: int, payload: memoryview) -> None:
    if parts.components or len(payload) < 9 or len(payload) != 6 + 3 * payload[5]:
        raise MediaError("damaged: the JPEG frame header is wrong")
    bits, parts.height, parts.width = struct.unpack_from(">BHH", payload)
    check_sizes([(parts.width, parts.height)])
    if bits != 8:
        raise MediaError(f"{bits}-bit JPEG is not supported; convert it to PNG or TIFF")
    parts.frame_marker = marker
    parts.components = [
        Component(number, sampling >> 4, sampling & 15, slot)
        for number, sampling, slot in struct.iter_unpack("BBB", payload[6:])
    ]
    if not all(1 <= part.horizontal_factor <= 4 and 1 <= part.vertical_factor <= 4 for part in parts.components):
        raise MediaError("damaged: a JPEG sampling factor is outside 1 to 4")
