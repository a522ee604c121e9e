"""Tells formats apart by name and by content, and opens the right one."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from streetveil.errors import MediaError, StreetveilError

if TYPE_CHECKING:
    from streetveil.media.picture import Picture

HEAD_BYTES = 64
VIDEO, OTHER_VIDEO, OTHER_IMAGE, ARCHIVE = "video", "other video", "other image", "archive"

_SUFFIXES = {
    "JPEG": "jpg jpeg jpe jfif mpo",
    "PNG": "png apng",
    "WebP": "webp",
    "TIFF": "tif tiff",
    "HEIF": "heic heif hif avif",
    "GIF": "gif",
    "BMP": "bmp",
    VIDEO: "mp4 m4v mov 3gp lrv mkv webm avi",
    OTHER_VIDEO: (
        "wmv asf mpg mpeg mpe m1v m2v vob tod ts m2t mts m2ts mxf gxf ogv ogm flv rm rmvb dv dav nut insv 360 heics "
        "h264 264 avc h265 265 hevc h266 266 vvc ivf obu mjpg mjpeg mj2 y4m yuv r3d braw crm ari cine pgr"
    ),
    OTHER_IMAGE: (
        "raw dng crw cr2 cr3 nef nrw arw srf sr2 orf raf rw2 rwl pef srw gpr x3f 3fr fff iiq mef mos mrw erf kdc dcr "
        "jxl jp2 j2k j2c jpf jpx jxr wdp psd psb xcf exr hdr dpx tga pcx dds qoi ppm pgm pbm pnm pam ecw sid"
    ),
    ARCHIVE: "tar tgz tbz2 txz gz bz2 xz zst lz4 zip 7z rar iso mcap bag db3 svo svo2 e57 tfrecord tfrecords",
}
_FORMAT_BY_SUFFIX = {f".{suffix}": name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WebP": rb"RIFF....WEBP",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cx]|mif[123]|msf1|avi[fs])",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM....\0\0\0\0",
    VIDEO: rb"....ftyp(?!M4[AB] )|[\0-\x1f]...(moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF....AVI ",
    # MPEG-TS, MPEG-PS, H.264 and HEVC in Annex B, MXF, Ogg Theora, FLV, ASF, IVF and Y4M.
    OTHER_VIDEO: (
        rb"(....)?G\x40[\0\x11][\x10-\x3f]|\0\0\x01\xba|\0\0\0\x01(\x09|\x27|\x67|[\x40\x46]\x01)|\x06\x0e\x2b\x34"
        rb"|OggS.{24}\x80theora|FLV\x01|0&\xb2u\x8ef\xcf\x11|DKIF\0\0|YUV4MPEG2 "
    ),
    OTHER_IMAGE: rb"\0\0\0\x0c(JXL |jP  )|8BPS\0|v/1\x01|FUJIFILMCCD-RAW|IIRO\x08\0|IIU\0\x18\0",
    ARCHIVE: rb"\x89MCAP|#ROSBAG V",
}
_REFUSALS = {
    OTHER_VIDEO: "this video format is not supported; export it as MP4, MOV, MKV, WebM or AVI",
    OTHER_IMAGE: "this image format is not supported; export it as JPEG, PNG or TIFF",
    ARCHIVE: "archives and sensor recordings are not supported; extract the images and videos from it",
}


UNSUPPORTED_FORMATS = frozenset(_REFUSALS)


def format_by_name(name: str) -> str | None:
    return _FORMAT_BY_SUFFIX.get(os.path.splitext(name)[1].lower())


def format_by_content(head: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)


def media_type_of(image: bytes) -> tuple[str, str]:
    """Also gives its usual suffix."""
    name = check_format(image[:HEAD_BYTES]).lower()
    if name == "heif":
        name = "avif" if b"avi" in image[8:HEAD_BYTES] else "heic"
    return f"image/{name}", f".{name.replace('jpeg', 'jpg')}"


def check_format(head: bytes, name: str = "") -> str:
    """The format of a file that starts with `head`. Raises unless it is supported and what `name` promises."""
    promised, found = format_by_name(name), format_by_content(head)
    if not head:
        raise MediaError("the file is empty")
    for claim in (promised, found):
        if claim in _REFUSALS:
            raise MediaError(_REFUSALS[claim])
    if found is None:
        raise MediaError(f"not a {_noun(promised)}, despite its name" if promised else "not an image or video")
    if promised and found != promised:
        raise MediaError(f"mislabelled: it is a {_noun(found)} named as {promised}; give it the right extension")
    if name and not promised and found == "TIFF":
        # Most camera raw formats are TIFF inside, with a preview as their first page.
        raise MediaError(_REFUSALS[OTHER_IMAGE])
    return found


def _noun(name: str) -> str:
    return name if name == VIDEO else f"{name} image"


@contextlib.contextmanager
def blaming_the_file() -> Iterator[None]:
    """Decoders report damage with errors of every type."""
    try:
        yield
    except StreetveilError, MemoryError:
        raise
    except Exception as error:
        raise MediaError(f"truncated or damaged: {' '.join(str(error).split()) or type(error).__name__}") from error


def open_picture(data: bytes) -> Picture:
    """Imports only the format's own codec, which keeps a one-file run quick to start."""
    with blaming_the_file():
        match check_format(data[:HEAD_BYTES]):
            case "JPEG":
                from streetveil.media.jpeg import Jpeg

                return Jpeg(data)
            case "PNG":
                from streetveil.media.png import Png

                return Png(data)
            case "WebP":
                from streetveil.media.webp import Webp

                return Webp(data)
            case "TIFF":
                from streetveil.media.tiff import Tiff

                return Tiff(data)
            case "GIF":
                from streetveil.media.animations import Gif

                return Gif(data)
            case "BMP":
                from streetveil.media.bmp import Bmp

                return Bmp(data)
            case "video":
                raise MediaError("it is a video, not an image")
            case _:
                return _open_heif(data)


def _open_heif(data: bytes) -> Picture:
    from streetveil.media.heif import Heif
    from streetveil.media.isobmff import boxes

    top = dict(boxes(data))
    if b"moov" not in top:
        return Heif(data)
    if b"avis" in bytes(top[b"ftyp"]):
        from streetveil.media.animations import AnimatedAvif

        return AnimatedAvif(data)
    raise MediaError(_REFUSALS[OTHER_VIDEO])
