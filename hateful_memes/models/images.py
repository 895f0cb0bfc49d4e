"""From an image in any form to the RGB frames that a viewer shows."""

import hashlib
import io
import os
import re
import stat
import struct
import threading
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageFilter, ImageOps

from .errors import UserError
from .image_formats import HEAD_BYTES, format_of
from .meme import ImageSource

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 100_000_000
MAX_FRAMES = 4

# Reaching a frame means decoding all those before it, so frames are taken from this much of an animation.
MAX_ANIMATION_FRAMES = 2_000
MAX_ANIMATION_PIXELS = 500_000_000

_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
# The further pictures in a JPEG, HEIC or TIFF are previews, depth maps or pages: a viewer opens on the main one.
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://|(https?|ftp):[/\\]|data:image/", re.IGNORECASE)

# Loading and seeking move a PIL image's file position, and threads may have been handed the same image.
_CALLERS_IMAGE = threading.Lock()


def image_bytes(source: ImageSource) -> bytes:
    """The encoded file. An image that exists only in memory becomes a PNG of the frames that `read_frames` gives."""
    if isinstance(source, Image.Image):
        first, *rest = read_frames(source)
        buffer = io.BytesIO()
        first.save(buffer, "PNG", compress_level=1, save_all=bool(rest), append_images=rest)
        return buffer.getvalue()
    if isinstance(source, bytes):
        _check_bytes(len(source), _name(source))
        return source
    if isinstance(source, str | os.PathLike):
        return _read_file(os.fspath(source))
    raise UserError(f"Expected an image as a path, bytes or a PIL image, but found {type(source).__name__}.")


def image_digest(source: ImageSource) -> str:
    """A hash of the content, for cache keys and ids."""
    return hashlib.sha256(image_bytes(source)).hexdigest()


def is_picture_or_video(path: str | os.PathLike[str]) -> bool:
    """Whether a file begins as a picture or a video does, whatever its name. It may still be damaged further on.

    A file that may not be opened counts, so that it gets an error of its own and is not passed over.
    """
    if not os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)
        return False
    try:
        with Path(path).open("rb") as file:
            return format_of(file.read(HEAD_BYTES)) is not None
    except OSError:
        return True


def read_frames(source: ImageSource, frames: int = MAX_FRAMES) -> list[Image.Image]:
    """Up to `frames` upright RGB frames, evenly spaced from first to last. Raises `UserError` if it cannot be read."""
    name = _name(source)
    try:
        if isinstance(source, Image.Image):
            with _CALLERS_IMAGE:
                decoded = _decode_and_rewind(source, frames, name)
        else:
            with _open(image_bytes(source), name) as image:
                decoded = _decode(image, frames, name)
        return [frame for frame, _repeats in groupby(map(_as_shown, decoded))]
    except (UserError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise UserError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels. Make it smaller.") from error
    except Exception as error:  # decoders report damage with many types, from OSError to struct.error
        raise UserError(f"{name} is damaged or cut short ({str(error).strip()}). Get a whole copy.") from error


def _name(source: ImageSource) -> str:
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else getattr(source, "filename", "")
    return f"The image {path}" if path else "The image"


def _read_file(path: str) -> bytes:
    if _URL.match(path):
        raise UserError(f"Expected an image file, but found the URL {path[:200]}. Download it and give its path.")
    name = _name(path)
    try:
        status = Path(path).stat()
    except FileNotFoundError:
        raise UserError(f"{name} does not exist. Check the path.") from None
    except (OSError, ValueError) as error:
        raise UserError(f"{name} cannot be opened ({error}). Check the path.") from error
    if not stat.S_ISREG(status.st_mode):
        found = "a folder" if stat.S_ISDIR(status.st_mode) else "a device or pipe"
        raise UserError(f"Expected an image file, but {path} is {found}. Give the path of one image.")
    _check_bytes(status.st_size, name)
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UserError(f"{name} cannot be read ({error.strerror}). Check its permissions.") from error


def _check_bytes(size: int, name: str) -> None:
    if size == 0:
        raise UserError(f"{name} is empty (0 bytes). Get a whole copy.")
    if size > MAX_BYTES:
        raise UserError(f"{name} has {size:,} bytes; the limit is {MAX_BYTES >> 20} MiB. Make it smaller.")


def _check_pixels(size: tuple[int, int], name: str) -> None:
    width, height = size
    if width * height == 0:
        raise UserError(f"{name} has no pixels ({width} x {height}).")
    if width * height > MAX_PIXELS:
        raise UserError(f"{name} has {width:,} x {height:,} pixels; the limit is {MAX_PIXELS:,}. Make it smaller.")


def _open(data: bytes, name: str) -> Image.Image:
    """Read the header only. `Image.open` would add Pillow's own pixel limit, which is global and warns below ours."""
    Image.init()
    for format_name in _PILLOW_FORMATS:
        reader, accepts = Image.OPEN[format_name]
        if accepts and accepts(data[:16]) is True:
            if format_name == "AVIF" and b"avif" not in data[:64] and b"avis" not in data[:64]:
                break  # the two formats share the generic brands "mif1" and "msf1"
            if format_name == "GIF":  # Pillow fills a GIF's canvas as it opens it
                _check_pixels(struct.unpack("<HH", data[6:10]), name)
            return reader(io.BytesIO(data), "")
    if data[4:8] == b"ftyp" and data[8:12] in _HEIC_BRANDS:
        try:
            from pillow_heif import HeifImageFile
        except ImportError as error:
            raise UserError(f"{name} is HEIC, which needs `pip install pillow-heif`.") from error
        return HeifImageFile(io.BytesIO(data))
    found = "a web page or other markup" if data[:256].lstrip().startswith(b"<") else "something else"
    raise UserError(
        f"{name} is not an image that can be read: expected JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF or HEIC, "
        f"but found {found}. Save the picture in one of those formats."
    )


def _decode_and_rewind(image: Image.Image, frames: int, name: str) -> list[Image.Image]:
    position = image.tell()
    try:
        return _decode(image, frames, name)
    finally:
        if image.tell() != position:
            image.seek(0)  # an animated PNG can only be replayed from its start
            image.seek(position)


def _decode(image: Image.Image, frames: int, name: str) -> list[Image.Image]:
    """Upright copies of the chosen frames, in the file's own colour mode."""
    _check_pixels(image.size, name)
    if image.format not in _ANIMATED_FORMATS or not _is_animated(image):
        return [ImageOps.exif_transpose(image)]
    length = getattr(image, "n_frames", 1) if frames > 1 else 1
    length = min(length, MAX_ANIMATION_FRAMES, MAX_ANIMATION_PIXELS // (image.width * image.height))
    chosen = set(np.linspace(0, length - 1, frames).round())
    decoded = []
    for index in range(length):
        image.seek(index)
        _check_pixels(image.size, name)  # a GIF's canvas can grow from one frame to the next
        if index * image.width * image.height > MAX_ANIMATION_PIXELS:
            break
        if index in chosen:
            decoded.append(ImageOps.exif_transpose(image))
    return decoded


def _is_animated(image: Image.Image) -> bool:
    try:
        return getattr(image, "is_animated", False)
    except ValueError:  # a still GIF that was loaded and whose file has since been closed
        return False


def _as_shown(frame: Image.Image) -> Image.Image:
    profile = frame.info.get("icc_profile")
    if frame.mode.startswith(("I", "F")):
        frame = _to_eight_bits(frame)
    alpha = None
    if frame.has_transparency_data:
        frame = frame.convert("RGBA")
        alpha = frame.getchannel("A")
    shown = _to_srgb(frame, profile)
    if alpha is not None and alpha.getextrema() != (255, 255):
        shown = Image.composite(shown, Image.new("RGB", shown.size, _ground(shown, alpha)), alpha)
    shown.info = {}
    return shown


def _to_eight_bits(frame: Image.Image) -> Image.Image:
    """Scale deep grey, which `convert` would clip. 32-bit modes do not state their range, so it is inferred."""
    values = np.nan_to_num(np.asarray(frame, dtype=np.float32))
    peak = float(values.max())
    white = 65535 if frame.mode.startswith("I;16") else next((top for top in (1, 255, 65535) if peak <= top), peak)
    grey = Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if "transparency" in frame.info:
        grey.putalpha(Image.fromarray(values != frame.info["transparency"]))
    return grey


def _to_srgb(frame: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        with suppress(OSError, ImageCms.PyCMSError):  # viewers too ignore a profile that is broken or does not fit
            embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(embedded):
                colours = frame if frame.mode in ("CMYK", "L") else frame.convert("RGB")
                transform = ImageCms.buildTransform(embedded, ImageCms.createProfile("sRGB"), colours.mode, "RGB")
                return transform.apply(colours)
    return frame if frame.mode == "RGB" else frame.convert("RGB")


def _ground(colours: Image.Image, alpha: Image.Image) -> str:
    """White, unless that would swallow light shapes: then black, or grey where there are dark shapes too."""
    steps = alpha.filter(ImageFilter.FIND_EDGES).point(lambda step: 255 * (step >= 32))
    inside = (1, 1, max(1, alpha.width - 1), max(1, alpha.height - 1))  # the filter leaves the border as it was
    brightness = colours.convert("L").crop(inside).histogram(steps.crop(inside))  # of the shapes' outlines
    negligible = 0.05 * sum(brightness)
    if sum(brightness[208:]) <= negligible:
        return "white"
    return "black" if sum(brightness[:64]) <= negligible else "grey"
