"""Random access to the MCUs of a JPEG, through lossless transcoding by libjpeg.

A restart interval is a byte string that can be decoded or replaced alone. `jpeg_transcode` writes one for each row of
MCUs, and a sequential scan is only a sequence of MCUs: declaring a narrower frame therefore gives shorter intervals,
down to one MCU each.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from streetveil.media import jpeg_huffman
from streetveil.media.jpeg_segments import DHT, DQT, DRI, Scan, Segments, split
from streetveil.media.planes import Indices

_MAX_SIDE_PX = 65_500
_MAX_SIDE_BLOCKS = -(-_MAX_SIDE_PX // 8)
# An interval adds about 5 bytes to the file, and one that contains a region is transcoded twice more.
_MIN_INTERVAL_MCUS = 8
_RESTART_MARKERS = [bytes([0xFF, 0xD0 + index]) for index in range(8)]
# Equal input and output colour spaces disable libjpeg's colour conversion.
_RAW_COLOUR_SPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}


class IntervalScan:
    """One sequential scan with standard Huffman tables, divided into restart intervals of `interval_length` MCUs."""

    def __init__(self, source: Segments, colour_space: str) -> None:
        self._colour_space, self.components = colour_space, source.components
        self.column_count, self.row_count = source.get_mcu_grid(source.components)
        self.interval_length = self.column_count
        if len(source.scans) == 1 and not source.is_progressive:
            self.interval_length = _choose_interval_length(self.column_count, self.row_count, source.max_factors[1])
        self.interval_count = self.column_count * self.row_count // self.interval_length
        if self.interval_length != self.column_count:
            source = _resize_frame(source, self.interval_length, self.interval_count)
        self._frame = self._transcode(source)
        (self._scan,) = self._frame.scans
        self._starts, self._stops = _find_intervals(self._scan.data)
        self._replacements: dict[int, bytes] = {}
        block_counts = [part.horizontal_factor * part.vertical_factor for part in self.components]
        self.block_components = np.repeat(np.arange(len(block_counts)), block_counts)
        """The component index of each block of an MCU."""

    @property
    def frame_marker(self) -> int:
        return self._frame.frame_marker

    def get_quantisation_steps(self, component_index: int) -> NDArray[np.float32]:
        """Returns the component's 64 steps in zigzag order."""
        slot = self.components[component_index].quantisation_slot
        # libjpeg writes one table to a segment.
        table = next(payload for marker, payload in self._scan.tables if marker == DQT and payload[0] & 15 == slot)
        return np.frombuffer(table[1:], ">u2" if table[0] >> 4 else "u1").astype(np.float32).clip(1)

    def decode_samples(self, interval_indices: Indices) -> NDArray[np.uint8]:
        """Returns (intervals, MCUs, blocks, 64) samples. Each block's depend on its own coefficients only."""
        count, length = len(interval_indices), self.interval_length
        frame = _resize_frame(self._join_intervals(self._get_intervals(interval_indices), length), length, count)
        colour_space = _RAW_COLOUR_SPACES[len(self.components)]
        image = np.atleast_3d(
            imagecodecs.jpeg_decode(
                frame.serialise(), colorspace=colour_space, outcolorspace=colour_space, fancyupsampling=False
            )
        )
        max_horizontal, max_vertical = frame.max_factors
        padding = count * max_vertical * 8 - frame.height, length * max_horizontal * 8 - frame.width, 0
        if any(padding):
            image = np.pad(image, [(0, size) for size in padding], mode="edge")
        samples = np.empty((count, length, len(self.block_components), 8, 8), np.uint8)
        block_indices = itertools.count()
        for index, part in enumerate(self.components):
            plane = image[:: max_vertical // part.vertical_factor, :: max_horizontal // part.horizontal_factor, index]
            blocks = plane.reshape(count, part.vertical_factor, 8, length, part.horizontal_factor, 8)
            for row, column in np.ndindex(part.vertical_factor, part.horizontal_factor):
                samples[:, :, next(block_indices)] = blocks[:, row, :, :, column].swapaxes(1, 2)
        return samples.reshape(count, length, -1, 64)

    def replace_blocks(
        self, is_replaced: NDArray[np.bool_], compute_coefficients: Callable[[Indices], NDArray[np.int16]]
    ) -> None:
        """Replaces blocks, and keeps the coefficients of all others. May be called once.

        Args:
            is_replaced: (MCUs, blocks in an MCU).
            compute_coefficients: Maps MCU indices to (MCUs, blocks, 64) coefficients in zigzag order.
        """
        length = self.interval_length
        touched_intervals = np.flatnonzero(is_replaced.reshape(self.interval_count, -1).any(1))
        batch_size = max(_MAX_SIDE_BLOCKS // min(self._frame.max_factors) // length, 1)
        for start in range(0, len(touched_intervals), batch_size):
            interval_indices = touched_intervals[start : start + batch_size]
            mcu_indices = (interval_indices[:, None] * length + np.arange(length)).ravel()
            mcus = self._split_mcus(
                self._join_intervals(self._get_intervals(interval_indices), length), len(mcu_indices)
            )
            touched = np.flatnonzero(is_replaced[mcu_indices].any(1))
            coefficients, is_kept = compute_coefficients(mcu_indices[touched]), ~is_replaced[mcu_indices[touched]]
            if len(partial := np.flatnonzero(is_kept.any(1))):
                originals = self._decode_coefficients([mcus[index] for index in touched[partial].tolist()])
                coefficients[is_kept] = originals[is_kept[partial]]
            for index, mcu in zip(touched.tolist(), self._encode_coefficients(coefficients), strict=True):
                mcus[index] = mcu
            frame = _resize_frame(self._join_intervals(mcus, 1), length, len(interval_indices))
            self._replacements.update(zip(interval_indices.tolist(), self._split_rows(frame), strict=True))

    def build_scan(self) -> Scan:
        """Returns the scan with its tables, and with the replaced intervals in place."""
        pieces: list[bytes | memoryview] = []
        position = 0
        for index, interval in self._replacements.items():
            pieces += [self._scan.data[position : self._starts[index]], interval]
            position = self._stops[index]
        return replace(self._scan, data=b"".join([*pieces, self._scan.data[position:]]))

    def _decode_coefficients(self, mcus: Sequence[bytes]) -> NDArray[np.int16]:
        dht_payload = b"".join(payload for marker, payload in self._scan.tables if marker == DHT)
        selectors = np.array(list(self._scan.header[2:-3:2]))[self.block_components]
        return jpeg_huffman.decode_mcus(mcus, dht_payload, selectors, self.block_components)

    def _encode_coefficients(self, coefficients: NDArray[np.int16]) -> list[bytes]:
        """Returns one restart interval for each MCU of `coefficients`."""
        tables = [(marker, payload) for marker, payload in self._scan.tables if marker == DQT]
        header = bytearray(self._scan.header)
        header[2:-3:2] = bytes(len(self.components))
        data = jpeg_huffman.encode_fixed_width(coefficients, self.block_components)
        scan = Scan([*tables, (DHT, jpeg_huffman.FIXED_WIDTH_DHT)], bytes(header), 0, data)
        return self._split_mcus(replace(self._frame, scans=[scan]), len(coefficients))

    def _get_intervals(self, indices: Indices) -> list[bytes | memoryview]:
        return [self._scan.data[self._starts[index] : self._stops[index]] for index in indices.tolist()]

    def _join_intervals(self, intervals: Sequence[bytes | memoryview], interval_length: int) -> Segments:
        """Returns a frame whose scan consists of `intervals`. The caller sets its size."""
        pieces = [*itertools.chain.from_iterable(zip(intervals, itertools.cycle(_RESTART_MARKERS)))][:-1]
        tables = [(marker, payload) for marker, payload in self._scan.tables if marker != DRI]
        scan = Scan([*tables, (DRI, interval_length.to_bytes(2))], self._scan.header, interval_length, b"".join(pieces))
        return replace(self._frame, scans=[scan])

    def _split_mcus(self, frame: Segments, mcu_count: int) -> list[bytes]:
        max_horizontal, max_vertical = frame.max_factors
        if max_vertical > max_horizontal:
            # Swapping the factors keeps the block order, and lets the widest row fit in a column of maximum height.
            components = [
                replace(part, horizontal_factor=part.vertical_factor, vertical_factor=part.horizontal_factor)
                for part in frame.components
            ]
            frame = replace(frame, components=components)
        return self._split_rows(_resize_frame(frame, 1, mcu_count))

    def _split_rows(self, frame: Segments) -> list[bytes]:
        data = bytes(self._transcode(frame).scans[0].data)
        return [data[start:stop] for start, stop in zip(*_find_intervals(data), strict=True)]

    def _transcode(self, frame: Segments) -> Segments:
        data = imagecodecs.jpeg_transcode(
            frame.serialise(), colorspace=self._colour_space, restart=1, optimize=False, progressive=False, copy="none"
        )
        return split(bytes(data))


def _choose_interval_length(column_count: int, row_count: int, max_vertical_factor: int) -> int:
    """Returns the shortest length that divides the MCU count and gives a frame within libjpeg's maximum height."""
    mcu_count = column_count * row_count
    min_length = max(_MIN_INTERVAL_MCUS, -(-mcu_count // (_MAX_SIDE_BLOCKS // max_vertical_factor)))
    return next((length for length in range(min_length, column_count) if mcu_count % length == 0), column_count)


def _resize_frame(frame: Segments, column_count: int, row_count: int) -> Segments:
    """Declares a size in MCUs. The scan data is unchanged."""
    max_horizontal, max_vertical = frame.max_factors
    return replace(
        frame,
        width=min(column_count * max_horizontal * 8, _MAX_SIDE_PX),
        height=min(row_count * max_vertical * 8, _MAX_SIDE_PX),
    )


def _find_intervals(data: bytes | memoryview) -> tuple[list[int], list[int]]:
    """Returns the start and stop offsets of the restart intervals in scan data that libjpeg wrote."""
    values = np.frombuffer(data, np.uint8)
    offsets = np.flatnonzero(values[:-1] == 0xFF)
    offsets = offsets[values[offsets + 1] != 0]
    return [0, *(offsets + 2).tolist()], [*offsets.tolist(), len(data)]
