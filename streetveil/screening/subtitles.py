"""Shifts a drone's .SRT telemetry to match its trimmed video. It works on bytes, so all else stays as it was."""

import re

from streetveil.errors import MediaError

_TIME = rb"(\d{1,9}):(\d\d):(\d\d)[,.](\d{3})"
_CUE_START = re.compile(rb"^(?:\xef\xbb\xbf)?(?:\d+[ \t]*\r?\n)?" + _TIME + rb" *--> *" + _TIME, re.MULTILINE)
_COUNTER = re.compile(rb"((?:Frame|Srt)Cnt *: *)(\d{1,18})\b")


def shifted_srt(data: bytes, start_s: float, end_s: float) -> bytes:
    """Keeps the cues that lie mostly within these times, or span one of them for a tenth of a second."""
    starts, start_ms, end_ms = list(_CUE_START.finditer(data)), round(start_s * 1000), round(end_s * 1000)
    if data.strip() and not starts:
        raise MediaError("it has no times like 00:00:01,000 --> 00:00:02,000")
    cues, line_end = list[bytes](), b"\r\n" if b"\r\n" in data else b"\n"
    for place, (start, following) in enumerate(zip(starts, [*starts[1:], None], strict=False)):
        begins, ends = (_milliseconds(start.groups()[first : first + 4]) for first in (0, 4))
        shown = max(begins, start_ms) - start_ms, min(ends, end_ms) - start_ms
        if shown[1] - shown[0] > min((ends - begins) / 2, 100):
            body, dropped = data[start.end() : following.start() if following else len(data)], place - len(cues)
            body = _COUNTER.sub(lambda count: b"%s%d" % (count[1], int(count[2]) - dropped), body)  # noqa: B023
            cues.append(b"%d%s%s --> %s%s" % (len(cues) + 1, line_end, _clock(shown[0]), _clock(shown[1]), body))
    return b"".join(cues)


def _milliseconds(parts: tuple[bytes, ...]) -> int:
    return sum(int(part) * unit for part, unit in zip(parts, (3_600_000, 60_000, 1000, 1), strict=True))


def _clock(total_ms: int) -> bytes:
    return b"%02d:%02d:%02d,%03d" % (
        total_ms // 3_600_000,
        total_ms // 60_000 % 60,
        total_ms // 1000 % 60,
        total_ms % 1000,
    )
