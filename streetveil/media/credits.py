"""Rules for the free text of a licence credit, which every metadata format shares."""

import re

MAX_CREDIT_BYTES = 4096
# EXIF separates the photographer's and the editor's copyright with NUL.
_BINARY_BYTE = re.compile(rb"[\x01-\x08\x0b\x0c\x0e-\x1f]")
_BASE64_RUN = re.compile(rb"[A-Za-z0-9+/=\r\n]{256}")
_COPYRIGHT_NOTICE = re.compile(rb"\s*(copyright\b|\(c\)|\xc2?\xa9)", re.IGNORECASE)


def is_credit_text(text: bytes | memoryview) -> bool:
    """Returns whether `text` is short and is neither binary data nor Base64, which could hold a picture."""
    return len(text) <= MAX_CREDIT_BYTES and not _BINARY_BYTE.search(text) and not _BASE64_RUN.search(text)


def is_copyright_comment(comment: bytes | memoryview) -> bool:
    """Returns whether a JPEG or GIF comment is a copyright notice."""
    return bool(_COPYRIGHT_NOTICE.match(comment)) and is_credit_text(comment)
