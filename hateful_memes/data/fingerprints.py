"""What makes two texts or two images the same."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from hateful_memes.cache import recall, remember
from hateful_memes.data.image_files import is_present
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import image_digest, read_frames
from hateful_memes.models.meme import ImageSource, plain_text

_CHUNK = 256


def text_key(text: str | None) -> str | None:
    """The text without its case and spacing. None for a meme without words."""
    return plain_text(text or "").casefold() or None


def image_keys(images: Sequence[ImageSource | None]) -> list[str | None]:
    """Perceptual hashes, cached by content. None for an image that is missing or unreadable."""
    keys: list[str | None] = []
    with (
        ThreadPoolExecutor() as pool,
        tqdm(total=len(images), desc="Comparing images", unit="image", delay=2, disable=None, leave=False) as progress,
    ):
        for start in range(0, len(images), _CHUNK):
            chunk = images[start : start + _CHUNK]
            digests = list(pool.map(content_digest, chunk))
            readable = {digest: image for digest, image in zip(digests, chunk, strict=True) if digest and image}
            known = recall("phash", list(readable)) if readable else {}
            new = [digest for digest in readable if digest not in known]
            if hashes := dict(zip(new, pool.map(_perceptual_hash, [readable[digest] for digest in new]), strict=True)):
                remember("phash", hashes)
            known |= hashes
            keys += [known.get(digest, b"").decode() or None for digest in digests]
            progress.update(len(chunk))
    return keys


def content_digest(image: ImageSource | None) -> str:
    """A hash of the image's file, or "" if it cannot be had."""
    try:
        return image_digest(image) if image is not None and is_present(image) else ""
    except (UserError, OSError):
        return ""


def _perceptual_hash(image: ImageSource) -> bytes:
    import imagehash

    try:
        return str(imagehash.phash(read_frames(image, frames=1)[0])).encode()
    except (UserError, OSError):
        return b""
