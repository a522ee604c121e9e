"""Vectorised Huffman coding of a few JPEG MCUs (ITU-T T.81, annexes C and F). Coefficients are in zigzag order."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError

_PREFIX_BITS = 16
_MAX_DC_BITS, _MAX_AC_BITS = 11, 10
# A decoder state is block_index * _STATES_PER_BLOCK + coefficient_index. An index above 63 ends the block.
_STATES_PER_BLOCK = 128
_STEPS_PER_COMPACTION = 16
# Tables are indexed by 2 * class + id, as in the DHT segment. Decoders that have finished read an all-zero table.
_IDLE_TABLE = 4

# In these tables a code followed by its n magnitude bits is always 16 bits long, so encoding needs no bit packing.
# Canonical codes start with the shortest, that is with the largest n.
FIXED_WIDTH_DHT = bytes(
    [0x00, *[0] * (15 - _MAX_DC_BITS), *[1] * (_MAX_DC_BITS + 1), *range(_MAX_DC_BITS, -1, -1)]
    + [0x10, *[0] * (15 - _MAX_AC_BITS), *[16] * (_MAX_AC_BITS + 1)]
    + [run << 4 | size for size in range(_MAX_AC_BITS, -1, -1) for run in range(16)]
)
_END_OF_BLOCK_WORD = 2**15 - 32
_SIXTEEN_ZEROS_WORD = _END_OF_BLOCK_WORD + 15


class _LookupTables(NamedTuple):
    """Each array is indexed by table_index * 2**16 + the next 16 bits of the stream."""

    symbols: NDArray[np.uint8]
    bit_counts: NDArray[np.uint8]
    """The length of the code and its magnitude bits."""
    advances: NDArray[np.uint8]
    """The increment of the coefficient index."""


def encode_fixed_width(coefficients: NDArray[np.int16], block_components: NDArray[np.intp]) -> bytes:
    """Returns scan data without restart markers, for table 0 of `FIXED_WIDTH_DHT`.

    Args:
        coefficients: (MCUs, blocks in an MCU, 64), with absolute DC values.
        block_components: The component index of each block of an MCU.
    """
    is_coded = coefficients != 0
    is_coded[..., 0] = True
    indices = np.flatnonzero(is_coded)
    values = coefficients.reshape(-1)[indices].astype(np.int32)
    dc_positions = np.flatnonzero(indices & 63 == 0)
    differences = np.empty(coefficients.shape[:2], np.int32)
    for component in range(block_components[-1] + 1):
        dc_values = coefficients[:, block_components == component, 0]
        differences[:, block_components == component] = np.diff(dc_values.ravel(), prepend=0).reshape(dc_values.shape)
    if np.abs(differences).max() >> _MAX_DC_BITS:
        raise MediaError("damaged: a JPEG DC coefficient is out of range")
    values[dc_positions] = differences.ravel()

    sizes = np.frexp(values.astype(np.float32))[1]
    magnitudes = (values - (values < 0)) & ((1 << sizes) - 1)
    runs = np.diff(indices, prepend=-1).astype(np.int32) - 1
    words = 2**15 - (32 << sizes) + ((runs & 15) << sizes) + magnitudes
    words[dc_positions] = 2**12 - (2 << sizes[dc_positions]) + magnitudes[dc_positions]

    # An AC word follows one word for each 16 zeros. A DC word follows an end of block, unless coefficient 63 is coded.
    prefix_counts, follows_end = runs >> 4, runs[dc_positions] > 0
    prefix_counts[dc_positions] = follows_end
    positions = np.cumsum(prefix_counts + 1) - 1
    stream = np.full(positions[-1] + 1 + (indices[-1] & 63 != 63), _SIXTEEN_ZEROS_WORD, np.uint16)
    stream[-1] = stream[positions[dc_positions[follows_end]] - 1] = _END_OF_BLOCK_WORD
    stream[positions] = words
    return stream.astype(">u2").tobytes().replace(b"\xff", b"\xff\0")


def decode_mcus(
    mcus: Sequence[bytes], dht_payload: bytes, block_selectors: NDArray[np.intp], block_components: NDArray[np.intp]
) -> NDArray[np.int16]:
    """Returns (MCUs, blocks in an MCU, 64) coefficients with absolute DC values. All MCUs are decoded in lockstep.

    Args:
        mcus: Valid restart intervals of one MCU each, as libjpeg writes them.
        dht_payload: Huffman tables with ids 0 and 1.
        block_selectors: The SOS table selector byte of each block of an MCU.
        block_components: The component index of each block of an MCU.
    """
    tables, block_count = _build_lookup_tables(dht_payload), len(block_components)
    table_indices = np.full((block_count + 1, _STATES_PER_BLOCK), _IDLE_TABLE)
    table_indices[:-1], table_indices[:-1, 0] = 2 + (block_selectors[:, None] & 15), block_selectors >> 4
    table_offsets = table_indices.ravel() << _PREFIX_BITS
    next_states = np.arange(len(table_offsets))
    next_states = np.where(next_states & 64, (next_states | 127) + 1, next_states)

    unstuffed = [mcu.replace(b"\xff\0", b"\xff") for mcu in mcus]
    prefixes = _read_prefixes(b"".join(unstuffed))
    positions = 8 * np.cumsum([0, *map(len, unstuffed[:-1])])
    lanes, states, steps = np.arange(len(mcus)), np.zeros(len(mcus), np.intp), []
    while len(lanes):
        for _ in range(_STEPS_PER_COMPACTION):
            keys = table_offsets[states] + prefixes[positions]
            positions = positions + tables.bit_counts[keys]
            steps.append((lanes, states, keys, positions))
            states = next_states[states + tables.advances[keys]]
        is_active = states < block_count * _STATES_PER_BLOCK
        lanes, states, positions = lanes[is_active], states[is_active], positions[is_active]

    lanes, states, keys, end_positions = map(np.concatenate, zip(*steps, strict=True))
    has_value = np.flatnonzero(tables.symbols[keys] & 15)
    symbols, states = tables.symbols[keys[has_value]].astype(np.int32), states[has_value]
    sizes = symbols & 15
    magnitudes = prefixes[end_positions[has_value] - sizes] >> (_PREFIX_BITS - sizes)
    values = np.where(magnitudes >> (sizes - 1), magnitudes, magnitudes + 1 - (1 << sizes))
    coefficients = np.zeros((len(mcus), block_count, 64), np.int16)
    coefficients[lanes[has_value], states // _STATES_PER_BLOCK, (states & 63) + (symbols >> 4)] = values
    for block in np.flatnonzero(np.diff(block_components) == 0):
        coefficients[:, block + 1, 0] += coefficients[:, block, 0]
    return coefficients


def _read_prefixes(data: bytes) -> NDArray[np.uint16]:
    """Returns the 16 bits that start at each bit offset of `data`."""
    windows = np.ndarray(len(data) + 1, ">u4", data + bytes(4), strides=(1,)).astype(np.uint32)
    prefixes = np.empty((len(windows), 8), np.uint16)
    for bit_offset in range(8):
        prefixes[:, bit_offset] = windows >> (_PREFIX_BITS - bit_offset)
    return prefixes.ravel()


@functools.lru_cache(maxsize=4)
def _build_lookup_tables(dht_payload: bytes) -> _LookupTables:
    symbols, bit_counts, advances = np.zeros((3, _IDLE_TABLE + 1, 2**_PREFIX_BITS), np.uint8)
    while dht_payload:
        is_ac, table_id = divmod(dht_payload[0], 16)
        code_lengths = np.repeat(np.arange(1, 17), list(dht_payload[1:17]))
        table_symbols = np.frombuffer(dht_payload, np.uint8, len(code_lengths), 17)
        table_advances = np.where((table_symbols == 0) & bool(is_ac), 64, (table_symbols >> 4) + 1)
        repeats = 1 << (_PREFIX_BITS - code_lengths)
        entries = 2 * is_ac + table_id, slice(repeats.sum())
        symbols[entries] = np.repeat(table_symbols, repeats)
        bit_counts[entries] = np.repeat(code_lengths + (table_symbols & 15), repeats)
        advances[entries] = np.repeat(table_advances, repeats)
        dht_payload = dht_payload[17 + len(code_lengths) :]
    return _LookupTables(symbols.ravel(), bit_counts.ravel(), advances.ravel())
