"""What makes two texts or two images the same."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from hateful_memes.data.image_files import is_present
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import image_digest, read_frames
from hateful_memes.models.meme import ImageSource, plain_text
from hateful_memes.runtime.cache import recall, remember

_CHUNK = 256
_KIND = "phash of a readable image"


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
            present = {digest: image for digest, image in zip(digests, chunk, strict=True) if digest and image}
            known = recall(_KIND, list(present)) if present else {}
            new = [digest for digest in present if digest not in known]
            found = pool.map(_perceptual_hash, [present[digest] for digest in new])
            # A failure is not kept: its cause, such as a decoder that is not installed, may go away.
            if hashes := {digest: key for digest, key in zip(new, found, strict=True) if key}:
                remember(_KIND, hashes)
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

    try:  # Every frame that a model would see is decoded, so that half an animation counts as unreadable.
        return str(imagehash.phash(read_frames(image)[0])).encode()
    except (UserError, OSError):
        return b""
