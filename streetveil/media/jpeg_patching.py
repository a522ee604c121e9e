"""Paints the 8 x 8 blocks of a JPEG. Blocks that the painter does not write keep their quantised coefficients."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.media.jpeg_intervals import IntervalScan
from streetveil.media.jpeg_segments import Scan, Segments
from streetveil.media.planes import CELL, RGB_TO_YCBCR, Indices, Plane, Values, product

_LEVEL_SHIFT = 128
_RGB_MATRICES = {"YCbCr": RGB_TO_YCBCR, "RGB": np.eye(3)}
_MAX_COEFFICIENT = 1023
_MAX_BLOCKS_PER_MCU = 10


def patch_jpeg(source: Segments, colour_space: str, paint: Callable[[Plane], None]) -> Segments:
    """Calls `paint` on each component of `source`, and returns a sequential frame with the written blocks replaced.

    Args:
        colour_space: Of the stored components: GRAY, YCbCr, RGB, YCCK or CMYK.
    """
    max_horizontal, max_vertical = source.max_factors
    components, scans, frame_markers = iter(enumerate(source.components)), [], []
    for frame in _separate_components(source):
        scan = IntervalScan(frame, colour_space if len(frame.components) > 1 else "GRAY")
        store = _BlockStore(scan)
        for index_in_scan in range(len(frame.components)):
            index, component = next(components)
            width, height = source.get_component_size(component)
            is_chroma = colour_space in ("YCbCr", "YCCK") and index in (1, 2)
            plane = _ComponentPlane(
                store,
                index_in_scan,
                shape=(-(-height // CELL) * CELL, -(-width // CELL) * CELL),
                sample_px=(max_horizontal / component.horizontal_factor, max_vertical / component.vertical_factor),
                black_and_white=np.array([[128.0], [128.0]] if is_chroma else [[0.0], [255.0]]),
                rgb_matrix=255 * _RGB_MATRICES[colour_space][:, [index]] if colour_space in _RGB_MATRICES else None,
            )
            store.mark_padding(index_in_scan, plane.shape)
            paint(plane)
        store.commit()
        scans.append(scan.build_scan())
        frame_markers.append(scan.frame_marker)
    # A 16-bit quantisation table in any scan needs SOF1 instead of SOF0.
    return replace(source, frame_marker=max(frame_markers), scans=scans)


def _separate_components(source: Segments) -> Iterator[Segments]:
    """Yields one greyscale frame for each component if the output is to be non-interleaved, and else `source`."""
    block_count = sum(part.horizontal_factor * part.vertical_factor for part in source.components)
    can_interleave = len(source.components) > 1 and block_count <= _MAX_BLOCKS_PER_MCU
    if any(len(scan.component_ids) > 1 for scan in source.scans) or (source.is_progressive and can_interleave):
        yield source
        return
    for component in source.components:
        scans: list[Scan] = []
        tables = []
        for scan in source.scans:
            tables += scan.tables
            if component.id in scan.component_ids:
                scans.append(replace(scan, tables=tables))
                tables = []
        width, height = source.get_component_size(component)
        grey = replace(component, horizontal_factor=1, vertical_factor=1)
        yield replace(source, width=width, height=height, components=[grey], scans=scans)


class _BlockStore:
    """The samples of a scan's blocks, indexed by MCU and block. Intervals are decoded on first access."""

    def __init__(self, scan: IntervalScan) -> None:
        self._scan = scan
        shape = scan.interval_count * scan.interval_length, len(scan.block_components)
        # Blocks are initialised when they are decoded or written, so most pages never become resident.
        self._samples = np.empty((*shape, CELL * CELL), np.uint8)
        self._is_written, self._is_padding = np.zeros(shape, bool), np.zeros(shape, bool)
        self._is_decoded = np.zeros(scan.interval_count, bool)

    def read(self, component_index: int, rows: Indices, columns: Indices) -> NDArray[np.uint8]:
        blocks = self._locate_blocks(component_index, rows, columns)
        self._decode_intervals(blocks[0])
        return self._samples[blocks]

    def write(self, component_index: int, rows: Indices, columns: Indices, samples: NDArray[np.uint8]) -> None:
        blocks = self._locate_blocks(component_index, rows, columns)
        self._samples[blocks], self._is_written[blocks] = samples, True

    def mark_padding(self, component_index: int, shape: tuple[int, int]) -> None:
        """Records the blocks of edge MCUs that lie outside a component of `shape` samples."""
        scan, component = self._scan, self._scan.components[component_index]
        row_count, column_count = (
            scan.row_count * component.vertical_factor,
            scan.column_count * component.horizontal_factor,
        )
        for first_row, first_column in ((shape[0] // CELL, 0), (0, shape[1] // CELL)):
            rows, columns = np.arange(first_row, row_count)[:, None], np.arange(first_column, column_count)
            self._is_padding[self._locate_blocks(component_index, rows, columns)] = True

    def commit(self) -> None:
        # Encoders fill padding blocks from the adjacent block, so they would keep source content of a region.
        self._is_padding &= self._is_written.any(1, keepdims=True)
        scan = self._scan
        steps = np.stack([scan.get_quantisation_steps(index) for index in range(len(scan.components))])

        def compute_coefficients(mcu_indices: Indices) -> NDArray[np.int16]:
            is_written = self._is_written[mcu_indices]
            mcus, blocks = np.nonzero(is_written)
            centred = self._samples[mcu_indices[mcus], blocks] - np.float32(_LEVEL_SHIFT)
            quantised = np.rint(product(centred, _ZIGZAG_DCT) / steps[scan.block_components[blocks]])
            coefficients = np.zeros((*is_written.shape, CELL * CELL), np.int16)
            coefficients[mcus, blocks] = quantised.clip(-_MAX_COEFFICIENT, _MAX_COEFFICIENT)
            return coefficients

        scan.replace_blocks(self._is_written | self._is_padding, compute_coefficients)

    def _locate_blocks(self, component_index: int, rows: Indices, columns: Indices) -> tuple[Indices, Indices]:
        """Maps block rows and columns of a component to MCU indices and block indices within the MCU."""
        component = self._scan.components[component_index]
        mcu_rows, inner_rows = np.divmod(rows, component.vertical_factor)
        mcu_columns, inner_columns = np.divmod(columns, component.horizontal_factor)
        first_block = np.searchsorted(self._scan.block_components, component_index)
        return (
            mcu_rows * self._scan.column_count + mcu_columns,
            first_block + inner_rows * component.horizontal_factor + inner_columns,
        )

    def _decode_intervals(self, mcu_indices: Indices) -> None:
        scan = self._scan
        is_requested = np.zeros_like(self._is_decoded)
        is_requested[mcu_indices // scan.interval_length] = True
        if len(missing := np.flatnonzero(is_requested & ~self._is_decoded)):
            shape = scan.interval_count, scan.interval_length, len(scan.block_components)
            samples, decoded = self._samples.reshape(*shape, -1), scan.decode_samples(missing)
            if (is_written := self._is_written.reshape(shape)[missing]).any():
                decoded[is_written] = samples[missing][is_written]
            samples[missing], self._is_decoded[missing] = decoded, True


@dataclass(frozen=True)
class _ComponentPlane:
    """One component as a `Plane`. `write` replaces whole blocks, so no source coefficient survives in them."""

    store: _BlockStore
    component_index: int
    shape: tuple[int, int]
    sample_px: tuple[float, float]
    black_and_white: NDArray[np.floating[Any]]
    rgb_matrix: NDArray[np.floating[Any]] | None
    whole_cells = True
    is_exact = False

    def read(self, rows: Indices, columns: Indices) -> Values:
        return self.store.read(self.component_index, rows, columns).reshape(-1, CELL, CELL, 1).astype(np.float32)

    def write(self, rows: Indices, columns: Indices, values: Values, inside: NDArray[np.bool_] | None) -> None:
        samples = np.rint(values.reshape(-1, CELL * CELL).clip(0, 255)).astype(np.uint8)
        self.store.write(self.component_index, rows, columns, samples)


def _build_zigzag_dct() -> NDArray[np.float32]:
    """Returns the matrix that maps a row of 64 samples to its DCT coefficients in zigzag order."""
    frequency, position = np.ogrid[:CELL, :CELL]
    basis = np.cos((2 * position + 1) * frequency * np.pi / (2 * CELL)) / 2
    basis[0] /= np.sqrt(2)
    rows, columns = np.divmod(np.arange(CELL * CELL), CELL)
    zigzag = np.lexsort((np.where((rows + columns) % 2, rows, columns), rows + columns))
    return np.ascontiguousarray(np.kron(basis, basis)[zigzag].T, np.float32)


_ZIGZAG_DCT = _build_zigzag_dct()
