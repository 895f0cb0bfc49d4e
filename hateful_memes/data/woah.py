"""The WOAH 2021 annotations, and the versions of the Hateful Memes labels."""

import hashlib
import logging
from pathlib import Path

from hateful_memes.data.archives import file_digest
from hateful_memes.models.errors import UserError
from hateful_memes.runtime.files import cache_dir, replacing

log = logging.getLogger(__name__)

URL = (
    "https://raw.githubusercontent.com/facebookresearch/fine_grained_hateful_memes/"
    "845c5f8628209ae6f8d2f391aeb6eea2bb007a07/data/annotations"
)
SHA256 = {
    "train.json": "e6ec9a072e4d0b918fd3a5004fcd718f73d79af9a36df97ffff4e0d25f9f0ab1",
    "dev_seen.json": "33384e35da9c30a12d41044188a18fc2acf19ede6bb9acb6ae5ee44d5ed8d465",
    "dev_unseen.json": "a59755c85c2bb2878f51c4ede794c5b8375ebcb03a67aca0230adea0622a7e7d",
    "test.jsonl": "b046ec2e68ea8c5c48596d95f68767ab1148159cc33ffe8272b7c18e6a176510",
}

WOAH_VERSION = "WOAH 2021 (3,007 hateful training memes)"
_VERSIONS = {
    (8500, 3050): "Phase 1 (3,050 hateful training memes)",
    (8500, 3019): "Final release (3,019 hateful training memes)",
    (8500, 3007): WOAH_VERSION,
}


def label_version(training_memes: int, hateful: int) -> str | None:
    """No release states its version, but each has another count of hateful training memes."""
    return _VERSIONS.get((training_memes, hateful))


def download() -> Path:
    """The cached folder of annotations. Files that are absent or damaged are fetched."""
    folder = cache_dir("woah")
    for name, checksum in SHA256.items():
        path = folder / name
        if not path.exists() or file_digest(path) != checksum:
            content = _fetch(f"{URL}/{name}", checksum)
            with replacing(path) as temporary:
                temporary.write_bytes(content)
    return folder


def _fetch(url: str, checksum: str) -> bytes:
    import httpx
    from huggingface_hub import is_offline_mode

    advice = f"Try again, or put {', '.join(SHA256)} from {URL} in a folder and give that folder."
    if is_offline_mode():
        raise UserError(f"The WOAH annotations are not cached, and HF_HUB_OFFLINE is set. {advice}")
    log.info("Downloading %s", url)
    try:
        content = httpx.get(url, follow_redirects=True, timeout=60).raise_for_status().content
    except httpx.HTTPError as error:
        raise UserError(f"Cannot download {url}: {str(error).partition(chr(10))[0]}. {advice}") from None
    if (found := hashlib.sha256(content).hexdigest()) != checksum:
        raise UserError(f"Expected {url} to have the SHA-256 sum {checksum}, but found {found}. {advice}")
    return content
