"""An allow-list for the text in which cameras log time, position, speed and sensor settings.

Dashcams and fleet recorders write a driver's name or a plate into the same line, so a line never passes whole.
"""

import re

_NUMBER = r"[-+]?\d{1,6}(?:\.\d{1,15})?"
_DECIMAL = r"[-+]?\d{1,6}\.\d{1,15}"
_END = r"(?![A-Za-z0-9])"
_DEGREE = r"\xc2?\xb0"
_SPEED_UNIT = r"km/h|kmh|kph|mph|m/s|knots|kts?|kn"
_UNIT = rf"(?: ?(?:{_SPEED_UNIT}|(?-i:mm|m|ft|ms|s|deg))|{_DEGREE}|[KMNSEW])?"
_YEAR, _DAY = r"(?:19|20)\d\d", r"[0-3]?\d"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_TIME = r"[0-2]?\d:[0-5]\d(?::[0-6]\d(?:[.,:]\d{1,9}){0,2})?(?: ?[AP]M)?(?: ?(?:Z|UTC|GMT))?(?:[-+][01]\d:?[0-5]\d)?"
_DATE = (
    rf"(?:{_YEAR}[-/.:]{_DAY}[-/.:]{_DAY}|{_DAY}[-/.](?:{_DAY}|{_MONTH})[-/.]{_YEAR}"
    rf"|{_DAY} {_MONTH} {_YEAR}|{_MONTH} {_DAY},? {_YEAR})"
)
# A date with a two-digit year or without separators looks like a plate, unless a time follows it.
_TIMESTAMP = (
    rf"(?:{_DATE}|\d\d[-/.]\d\d[-/.]\d\d)[T _]{{1,2}}{_TIME}"
    rf"|{_YEAR}[01]\d[0-3]\d[T _]?(?:{_TIME}|[0-2]\d[0-5]\d[0-6]\dZ?)"
)
_NMEA_FIELD_COUNTS = {"RMC": 13, "GGA": 14, "GLL": 7, "VTG": 9, "ZDA": 6, "GSA": 18, "GSV": 20}
_NMEA = "|".join(
    rf"(?:\[\d{{1,13}}\])?\$?G[A-Z]{sentence}(?:,(?:{_NUMBER}|[A-Z])?{_END}){{1,{count}}}(?:\*[0-9A-F]{{2}})?"
    for sentence, count in _NMEA_FIELD_COUNTS.items()
)
_ANGLE = (
    rf"(?:\d{{1,3}}{_DEGREE} ?\d\d?(?:\.\d{{1,9}})?(?:'|\xe2\x80\xb2)(?: ?\d\d?(?:\.\d{{1,9}})?(?:\"|''|\xe2\x80\xb3))?"
    rf"|\d{{1,3}}(?: |{_DEGREE} ?)[0-5]\d\.\d{{3,9}}|\d{{1,5}}[.,]\d{{3,15}}(?:{_DEGREE})?)"
)
_COORDINATE = rf"[NSEW][: ]{{0,2}}{_ANGLE}|{_ANGLE}[, ]?[NSEW](?!-[A-Z])"
_SIGNED_DEGREES = r"[-+]?\d{1,3}\.\d{4,15}"
_POSITION_KEYS = "latitude|longitude|longtitude|lat|lon|lng|long"
_LONG_KEYS = (
    f"{_POSITION_KEYS}|altitude|alt|rel_alt|abs_alt|barometer|speed|heading|course|bearing|satellites|hdop"
    "|shutter|fnum|focal_len|dzoom_ratio|dzoom|(?:gb_|drone_)?(?:yaw|pitch|roll)|drone_speed[xyz]"
    "|SrtCnt|FrameCnt|DiffTime"
)
# Without a colon or an equals sign, these could start a plate.
_SHORT_KEYS = "iso|ev|ct|ss|spd|hdg|sats?|tint|delta|[xyz]"
_VALUE = rf"[-+]?\d{{1,6}}(?:[.,]\d{{1,15}})?(?:/{_NUMBER})?{_UNIT}"
_ASSIGNMENT = r"\"? {0,2}[:=] {0,2}\"?"
_FIELDS = (
    _NMEA,
    rf"(?:(?:time|timestamp|date|utc){_ASSIGNMENT})?(?:{_TIMESTAMP}|{_DATE}|{_TIME})",
    rf"(?:time|timestamp|utc){_ASSIGNMENT}1\d{{9,15}}(?:\.\d{{1,9}})?",
    rf"(?:GPS|RTK|HOME) ?\( ?{_NUMBER}[NSEW]?(?:, ?{_NUMBER}[MNSEW]?){{1,2}} ?\)",
    rf"(?:{_POSITION_KEYS})(?:{_ASSIGNMENT}| )(?:{_COORDINATE})",
    rf"(?:{_LONG_KEYS})(?:{_ASSIGNMENT}| ){_VALUE}",
    rf"(?:{_SHORT_KEYS}){_ASSIGNMENT}{_VALUE}",
    # DJI's exposure, distance, height, speeds, colour mode and markup.
    rf"F/\d\d?(?:\.\d\d?)?(?:, (?:SS|ISO|EV) {_VALUE}){{0,3}}",
    rf"(?:[DH]|[HV]\.S)[ =]{_DECIMAL}m(?:/s)?",
    r"color_md ?: ?(?:default|normal|hlg|d_?log(?:_?m)?|d_?cinelike)",
    r"font size=\"\d\d?\">|/font>",
    # The fix and the accelerometer of dashcams that write no NMEA sentence name.
    rf"A,\d{{6}},{_NUMBER},{_DECIMAL},[NS],{_DECIMAL},[EW](?:,{_DECIMAL}M?){{0,5}}",
    rf"gsensori?(?:,{_NUMBER}){{3,5}}",
    _COORDINATE,
    _SIGNED_DEGREES,
    rf"\d{{1,3}}(?:[.,]\d{{1,3}})? ?(?:{_SPEED_UNIT})",
    "GPS",
)
_SEPARATOR = r"[\s\0,;:|=()\[\]{}<\"/-]"


def _compile_pattern(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.IGNORECASE)


# A field must not be part of a longer word or number, since a truncated value would be a wrong one.
_WORD_BOUNDARY = r"(?!(?<=[A-Za-z0-9])[A-Za-z0-9]|(?<=\d)\.\d|(?<=\d\.)\d)"
_FIELD = _compile_pattern(rf"{_WORD_BOUNDARY}(?:{'|'.join(_FIELDS)}){_WORD_BOUNDARY}")
_SEPARATORS = _compile_pattern(f"{_SEPARATOR}*")
_TELEMETRY = _compile_pattern(
    rf"G[A-Z](?:RMC|GGA|GLL),|\b(?:GPS|latitude|lat|shutter)\W{{1,4}}[NS]?\d|{_TIMESTAMP}|\bF/{_NUMBER}, SS"
    rf"|\b[NS][: ]{{0,2}}{_ANGLE}|{_ANGLE}[, ]?[NS]\b|{_SIGNED_DEGREES}[,; ]{{1,2}}{_SIGNED_DEGREES}"
)


def contains_telemetry(text: bytes) -> bool:
    """Returns whether `text` holds a position, a date with a time, or exposure settings."""
    return _TELEMETRY.search(text) is not None


def filter_telemetry_text(text: bytes) -> bytes:
    """Returns the allowed fields of `text`. Text that holds nothing else is returned unchanged."""
    parts, position = [], 0
    for field in _FIELD.finditer(text):
        parts += [_filter_gap(text[position : field.start()]), field[0]]
        position = field.end()
    filtered = b"".join([*parts, _filter_gap(text[position:])])
    return filtered if filtered == text else filtered.strip(b" ")


def _filter_gap(gap: bytes) -> bytes:
    """Keeps punctuation between fields. Of any other text, keeps only what closes and opens a bracketed field."""
    if _SEPARATORS.fullmatch(gap):
        return gap
    return b"]" * gap.startswith(b"]") + (b"\n" if b"\n" in gap else b" ") + gap[-1:] * gap.endswith((b"[", b"<"))
