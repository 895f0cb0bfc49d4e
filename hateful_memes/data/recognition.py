"""Short hashes by which a checkpoint recognises its training memes, without revealing them."""

import hashlib
import json

from datasets import Dataset

from hateful_memes.data.columns import memes_of, origin_of
from hateful_memes.data.fingerprints import content_digest, text_key
from hateful_memes.data.ids import canonical_id


def meme_keys(dataset: Dataset) -> list[set[str]]:
    """For each meme: its text with its image file, and its text with its id. With neither, its text alone.

    The text alone is not enough, since twins share it. An id that is only a row number says nothing.
    """
    has_ids, keys = origin_of(dataset).has_ids and "id" in dataset.column_names, []
    for meme in memes_of(dataset):
        marks = [digest] if (digest := content_digest(meme.image)) else []
        if has_ids and (meme.text is not None or not marks):
            marks.append(canonical_id(meme.id))
        keys.append({_hash(mark, text_key(meme.text)) for mark in marks or [""]})
    return keys


def picture_keys(picture: bytes, text: str) -> set[str]:
    """The keys that an image file has among `meme_keys`, with this text or with text that is left to OCR."""
    return {_hash(content_digest(picture), key) for key in (text_key(text), None)}


def _hash(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]
