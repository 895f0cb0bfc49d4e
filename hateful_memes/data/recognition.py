"""Short hashes by which a checkpoint recognises its training memes, without revealing them."""

import hashlib
import json

from datasets import Dataset

from hateful_memes.data.columns import column_of, memes_of, origin_of
from hateful_memes.data.fingerprints import content_digest, text_key
from hateful_memes.data.ids import canonical_id
from hateful_memes.data.origin import SOURCE_ID_COLUMN


def meme_keys(dataset: Dataset) -> list[set[str]]:
    """For each meme: its text with its image file, and its text with its id. With neither, its text alone.

    The text alone is not enough, since twins share it. An id that is only a row number says nothing.
    """
    has_ids, memes, keys = origin_of(dataset).has_ids and "id" in dataset.column_names, memes_of(dataset), []
    ids = [str(meme.id) if has_ids else "" for meme in memes]
    if SOURCE_ID_COLUMN in dataset.column_names:
        ids = column_of(dataset, SOURCE_ID_COLUMN)
    for meme, id in zip(memes, ids, strict=True):
        marks = [digest] if (digest := content_digest(meme.image)) else []
        if id and (meme.text is not None or not marks):
            marks.append(canonical_id(id))
        keys.append({_hash(mark, text_key(meme.text)) for mark in marks or [""]})
    return keys


def _hash(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]
