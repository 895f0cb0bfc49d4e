"""From an image in any form to the RGB frames that a viewer shows."""

import hashlib
import io
import os
import re
import stat
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from .errors import UserError
from .image_formats import HEAD_BYTES, VIDEO, format_of
from .image_frames import MAX_FRAMES, SKETCHED_PIXELS, Frames, Shot, choose_frames, sketch
from .image_pixels import as_shown, reduction
from .image_video import video_shots
from .meme import ImageSource

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 100_000_000
MAX_SIDE = 65_535
# These decoders hold several copies of a picture, and would take more than 1 GB past such a size.
MAX_PIXELS_BY_KIND = {"WEBP": 65_000_000, "AVIF": 52_000_000, "HEIF": 65_000_000, "deep TIFF": 65_000_000}
MAX_PIXELS_BY_KIND |= {"animation": 34_000_000, "video": 10_000_000}

# Larger pictures are reduced as they are read. That leaves more detail than any model or OCR uses.
KEPT_PIXELS = 2**23
KEPT_PIXELS_PER_FRAME = 2**21

# Every frame must be decoded to be compared, so frames are taken from this much of an animation.
MAX_ANIMATION_FRAMES = 10_000
MAX_ANIMATION_PIXELS = 500_000_000
MAX_VIDEO_PIXELS = 5_000_000_000

_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
# The further pictures in a JPEG, HEIC or TIFF are previews, depth maps or pages: a viewer opens on the main one.
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://|(https?|ftp):[/\\]|data:image/", re.IGNORECASE)

# Loading and seeking move a PIL image's file position, and threads may have been handed the same image.
_CALLERS_IMAGE = threading.Lock()
_LARGE_PICTURE = threading.Lock()  # threads take turns with these, so that their memory does not add up


def image_bytes(source: ImageSource) -> bytes:
    """The encoded file. An image that exists only in memory becomes a PNG of the frames that `read_frames` gives."""
    if isinstance(source, Image.Image):
        first, *rest = read_frames(source)
        buffer = io.BytesIO()
        first.save(buffer, "PNG", compress_level=1, save_all=bool(rest), append_images=rest, duration=1000)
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


def read_frames(source: ImageSource, frames: int = MAX_FRAMES) -> Frames:
    """Upright RGB frames: one for a still, and for an animation or video up to `frames` that differ, in order of time.

    Raises `UserError` if it cannot be read.
    """
    name = _name(source)
    try:
        if isinstance(source, Image.Image):
            with _CALLERS_IMAGE:
                return _decode_and_rewind(source, frames, name)
        return _decode_file(image_bytes(source), frames, name)
    except UserError:
        raise
    except MemoryError as error:
        raise UserError(f"{name} needs more memory than is free. Make it smaller.") from error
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


def _check_pixels(size: tuple[int, int], name: str, kind: str | None = None) -> None:
    width, height = size
    limit = MAX_PIXELS_BY_KIND.get(kind or "", MAX_PIXELS)
    if width * height == 0:
        raise UserError(f"{name} has no pixels ({width} x {height}).")
    if width * height > MAX_PIXELS:
        raise UserError(f"{name} has {width:,} x {height:,} pixels; the limit is {MAX_PIXELS:,}. Make it smaller.")
    if width * height > limit:
        raise UserError(f"{name} has {width:,} x {height:,} pixels; the {kind} limit is {limit:,}. Make it smaller.")
    if max(size) > MAX_SIDE:
        raise UserError(f"{name} has {width:,} x {height:,} pixels; the limit for a side is {MAX_SIDE:,}. Crop it.")


def _decode_file(data: bytes, frames: int, name: str) -> Frames:
    if format_of(data) == VIDEO:
        play = partial(video_shots, data, name, partial(_check_pixels, name=name, kind="video"))
        with _LARGE_PICTURE:
            return _choose(play, frames, MAX_VIDEO_PIXELS)
    image = _open(data, name)
    _check_pixels(image.size, name)
    factor = reduction(image.size, KEPT_PIXELS)
    with _LARGE_PICTURE if factor > 1 else nullcontext(), closing(image):
        if factor > 2:  # a JPEG can be decoded at half its size
            image.draft(None, (max(1, image.width // 2), max(1, image.height // 2)))
        return _decode(image, frames, name)


def _open(data: bytes, name: str) -> Image.Image:
    """Read the header only. `Image.open` would add Pillow's own pixel limit, which is global and warns below ours."""
    found = format_of(data)
    if found == "GIF":  # Pillow fills a GIF's canvas as it opens it
        _check_pixels(struct.unpack("<HH", data[6:10]), name)
    if found in _PILLOW_FORMATS:
        Image.init()
        return Image.OPEN[found][0](io.BytesIO(data), "")
    if found == "HEIC":
        try:
            from pillow_heif import HeifImageFile
        except ImportError as error:
            raise UserError(f"{name} is HEIC, which needs `pip install pillow-heif`.") from error
        return HeifImageFile(io.BytesIO(data))
    found = found or ("a web page or other markup" if data[:256].lstrip().startswith(b"<") else "something else")
    raise UserError(
        f"{name} is not an image that can be read: expected JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF, HEIC, MP4 or WebM, "
        f"but found {found}. Save the picture in one of those formats."
    )


def _decode_and_rewind(image: Image.Image, frames: int, name: str) -> Frames:
    position = image.tell()
    try:
        return _decode(image, frames, name)
    finally:
        if image.tell() != position:
            image.seek(0)  # an animated PNG can only be replayed from its start
            image.seek(position)


def _decode(image: Image.Image, frames: int, name: str) -> Frames:
    is_deep_tiff = sum(getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, ())) > 32
    _check_pixels(image.size, name, "deep TIFF" if is_deep_tiff else image.format)
    if image.format in _ANIMATED_FORMATS and _is_animated(image):
        return _choose(partial(_animation_shots, image, name), frames, MAX_ANIMATION_PIXELS)
    return Frames([as_shown(image, KEPT_PIXELS)])


def _is_animated(image: Image.Image) -> bool:
    try:
        return getattr(image, "is_animated", False)
    except ValueError:  # a still GIF that was loaded and whose file has since been closed
        return False


def _animation_shots(image: Image.Image, name: str) -> Iterator[Shot]:
    for index in range(getattr(image, "n_frames", 1)):
        image.seek(index)
        _check_pixels(image.size, name, "animation")  # a GIF's canvas can grow from one frame to the next
        image.load()  # only now does a WebP give the duration
        milliseconds = image.info.get("duration") or 0
        seconds = milliseconds / 1000 if milliseconds > 10 else 0.1  # as browsers play it
        yield Shot(seconds, image.width * image.height, partial(as_shown, image))


def _choose(play: Callable[[], Iterator[Shot]], count: int, max_pixels: int) -> Frames:
    """Play once to compare small sketches of all frames, and again to keep the chosen ones."""
    frames, seconds, pixels = Frames(), [], 0
    sketches: list[np.ndarray] = []
    for shot in play():
        pixels += shot.pixels
        if len(sketches) == MAX_ANIMATION_FRAMES or pixels > max_pixels:
            frames.cut_short = True
            break
        sketches.append(sketch(shot.picture(SKETCHED_PIXELS)))
        seconds.append(shot.seconds)
    chosen, frames.sampled = choose_frames(sketches, seconds, count)
    shots = enumerate(islice(play(), chosen[-1] + 1))
    frames.extend(shot.picture(KEPT_PIXELS_PER_FRAME) for index, shot in shots if index in chosen)
    return frames
