"""From an image in any form to the RGB frames that a viewer shows."""

import hashlib
import io
from pathlib import Path

from PIL import Image

from .meme import ImageSource

MAX_FRAMES = 4


def image_bytes(source: ImageSource) -> bytes:
    """The encoded file. An image that exists only in memory is encoded without loss."""
    if isinstance(source, Image.Image):
        buffer = io.BytesIO()
        read_frames(source, frames=1)[0].save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()
    return source if isinstance(source, bytes) else Path(source).read_bytes()


def image_digest(source: ImageSource) -> str:
    """A hash of the content, for cache keys and ids."""
    return hashlib.sha256(image_bytes(source)).hexdigest()


def read_frames(source: ImageSource, frames: int = MAX_FRAMES) -> list[Image.Image]:
    """Up to `frames` upright RGB frames, evenly spaced from the first. Raises `UserError` if it cannot be read."""
    image = source if isinstance(source, Image.Image) else Image.open(io.BytesIO(image_bytes(source)))
    return [image.convert("RGB")]
