"""Which format a file is in, by its first bytes."""

import re

HEAD_BYTES = 256
VIDEO = "video"

# The first match counts, since AVIF, HEIC, sound and video share one container.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WEBP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb"....ftyp(....){0,13}avi[fs]",
    "HEIC": rb"....ftyp(he[iv][cxms]|mif1|msf1)",
    VIDEO: rb"....ftyp(?!M4[ABP] )|\0...(moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF....AVI ",
    # These are not read, but a folder that holds one should say so.
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "Photoshop": rb"8BPS\0",
    "ICO": rb"\0\0\x01\0[\x01-\x20]\0...\0[\0\x01]\0",
    "Netpbm": rb"P[1-6]\s+(#[^\n]*\n)*\d+\s+\d+\s",
    "QOI": rb"qoif\0",
    "SVG": rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<(!DOCTYPE )?svg\b",
    "Flash video": rb"FLV\x01",
    "MPEG video": rb"\0\0\x01[\xb3\xba]",
    "Ogg video": rb"OggS.{24}\x80theora",
    "Windows Media": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
}


def format_of(data: bytes) -> str | None:
    """The name of the format, or None for what is neither a picture nor a video."""
    head = data[:HEAD_BYTES]
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)
