"""Canonical JSON, for digests that are stored and compared by later releases."""

import hashlib
import json
from collections.abc import Mapping, Sequence

type JsonValue = bool | int | float | str | Sequence[JsonValue] | Mapping[str, JsonValue] | None
type JsonObject = dict[str, JsonValue]


def compute_json_sha256(value: JsonValue) -> str:
    """Returns the hexadecimal SHA-256 of `value` as compact ASCII JSON with sorted keys.

    JSON distinguishes 1 from 1.0, so callers convert each number to its declared type.
    """
    return hashlib.sha256(
        json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()
    ).hexdigest()
