"""PNG text chunks: the allow-list of keywords, and the metadata blocks that are stored as text."""

import contextlib
import zlib
from collections.abc import Iterable, Iterator

from streetveil.media.credits import MAX_CREDIT_BYTES, is_credit_text
from streetveil.media.exif_tags import ALLOWED_TAG_NAMES
from streetveil.media.png_chunks import Chunk

TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
XMP_KEYWORD = b"XML:com.adobe.xmp"
_RAW_PROFILE = b"Raw profile type "
_BLOCK_KEYWORDS = {XMP_KEYWORD, *(_RAW_PROFILE + name for name in (b"exif", b"APP1", b"xmp", b"iptc", b"8bim"))}
_CREDIT_KEYWORDS = {b"author", b"artist", b"copyright", b"license", b"licence", b"exif:artist", b"exif:copyright"}
_CAPTURE_KEYWORDS = {
    b"creation time",
    b"make",
    b"model",
    *(f"exif:{name}".lower().encode() for name in ALLOWED_TAG_NAMES),
}
_MAX_CAPTURE_TEXT_BYTES = 128
_MAX_KEYWORD_BYTES = 79
_MAX_INFLATED_BYTES = 2**24


class TextChunks:
    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._first: dict[bytes, Chunk] = {}
        self._repeated_keywords: set[bytes] = set()
        for chunk in chunks:
            if chunk.kind in TEXT_CHUNKS:
                keyword = bytes(chunk.body[:_MAX_KEYWORD_BYTES]).partition(b"\0")[0]
                if self._first.setdefault(keyword, chunk) is not chunk:
                    self._repeated_keywords.add(keyword)

    def read(self, keyword: bytes, max_inflated_bytes: int = _MAX_INFLATED_BYTES) -> bytes:
        """Returns the text of the first chunk with `keyword`, or nothing."""
        if keyword not in self._first:
            return b""
        kind, body = self._first[keyword]
        content = bytes(body[len(keyword) + 1 :])
        if kind == b"iTXt":
            text = content[2:].split(b"\0", 2)[-1]
            return inflate(text, max_inflated_bytes) if content[:1] == b"\1" else text
        return inflate(content[1:], max_inflated_bytes) if kind == b"zTXt" else content

    def read_raw_profile(self, name: bytes) -> bytes:
        """Decodes ImageMagick's container for a binary block: a name, a length, then hexadecimal."""
        with contextlib.suppress(ValueError):
            return bytes.fromhex(b"".join(self.read(_RAW_PROFILE + name).split()[2:]).decode())
        return b""

    def filter_chunks(self) -> Iterator[Chunk]:
        """Yields the credit and capture texts, uncompressed and in their original character set."""
        for keyword, (kind, _) in self._first.items():
            if text := self._read_allowed(keyword):
                is_utf8 = kind == b"iTXt"
                yield Chunk(kind if is_utf8 else b"tEXt", keyword + bytes(5 if is_utf8 else 1) + text)

    def list_dropped(self) -> Iterator[str]:
        for keyword in self._first:
            if keyword in self._repeated_keywords or not (keyword in _BLOCK_KEYWORDS or self._read_allowed(keyword)):
                yield f"PNG text {keyword.decode('latin-1')}"

    def _read_allowed(self, keyword: bytes) -> bytes:
        is_credit = keyword.lower() in _CREDIT_KEYWORDS
        if not is_credit and keyword.lower() not in _CAPTURE_KEYWORDS:
            return b""
        text = self.read(keyword, MAX_CREDIT_BYTES + 1)
        return text if is_credit_text(text) and (is_credit or len(text) <= _MAX_CAPTURE_TEXT_BYTES) else b""


def encode_raw_profile(name: bytes, block: bytes) -> Chunk:
    return Chunk(b"tEXt", b"%b%b\0\n%b\n%8d\n%b\n" % (_RAW_PROFILE, name, name, len(block), block.hex().encode()))


def inflate(stream: bytes, max_bytes: int = _MAX_INFLATED_BYTES) -> bytes:
    """Returns at most `max_bytes` of a zlib stream, or nothing if it is damaged."""
    with contextlib.suppress(zlib.error):
        return zlib.decompressobj().decompress(stream, max_bytes)
    return b""
