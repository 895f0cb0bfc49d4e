"""What makes two texts or two images the same."""

import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tqdm import tqdm

from hateful_memes.data.image_files import is_present
from hateful_memes.files import cache_dir
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import image_digest, read_frames
from hateful_memes.models.meme import ImageSource, plain_text

_CHUNK = 256


def text_key(text: str | None) -> str | None:
    """The text without its case and spacing. None for a meme without words."""
    return plain_text(text or "").casefold() or None


def image_keys(images: Sequence[ImageSource | None]) -> list[str | None]:
    """Perceptual hashes, cached by content. None for an image that is missing or unreadable."""
    keys: list[str | None] = [None] * len(images)
    present = [(index, image) for index, image in enumerate(images) if image is not None and is_present(image)]
    if not present:
        return keys
    with (
        closing(sqlite3.connect(cache_dir("hashes") / "phash.sqlite", timeout=600)) as cache,
        ThreadPoolExecutor() as pool,
        tqdm(total=len(present), desc="Comparing images", unit="image", delay=2, disable=None, leave=False) as progress,
    ):
        cache.execute("CREATE TABLE IF NOT EXISTS hashes (digest TEXT PRIMARY KEY, hash TEXT)")
        for start in range(0, len(present), _CHUNK):
            indices, chunk = zip(*present[start : start + _CHUNK], strict=True)
            digests = list(pool.map(_digest, chunk))
            query = f"SELECT digest, hash FROM hashes WHERE digest IN ({','.join('?' * len(digests))})"
            known = dict(cache.execute(query, digests))
            new = {digest: image for digest, image in zip(digests, chunk, strict=True) if digest not in known}
            hashes = zip(new, pool.map(_perceptual_hash, new.values()), strict=True)
            computed = {digest: key for digest, key in hashes if digest and key}
            with cache:
                cache.executemany("INSERT OR IGNORE INTO hashes VALUES (?, ?)", computed.items())
            for index, digest in zip(indices, digests, strict=True):
                keys[index] = known.get(digest) or computed.get(digest or "")
            progress.update(len(chunk))
    return keys


def _digest(image: ImageSource) -> str | None:
    try:
        return image_digest(image)
    except (UserError, OSError):
        return None


def _perceptual_hash(image: ImageSource) -> str | None:
    import imagehash

    try:
        return str(imagehash.phash(read_frames(image, frames=1)[0]))
    except (UserError, OSError):
        return None
