"""Keeping the model's memory in line with the decisions, so that it recognises copies of decided memes."""

import json

from hateful_memes.app.review.model_runner import ModelRunner
from hateful_memes.app.store import memes, scores
from hateful_memes.app.store.database import Store
from hateful_memes.app.store.memes import Labels, StoredMeme
from hateful_memes.memory.edits import add_to_memory, added_labels, remove_from_memory
from hateful_memes.models.added import added_id
from hateful_memes.models.pipeline import MemeClassificationPipeline


def teach(store: Store, runner: ModelRunner, meme: StoredMeme) -> None:
    """Make the memory say what the decision in force says, or what it said before if there is none.

    A corrected meme is taught under both its texts, since a copy will be misread in the same way. Any step can be
    repeated, so after a kill it is enough to call this again.
    """
    picture = memes.as_input(store, meme).image
    if isinstance(picture, bytes) and meme.can_be_remembered:
        labels = runner.model.known(meme.labels or {})
        texts = {meme.first_text or "", meme.text or ""} if labels else set()
        with runner.changing():
            classify, changed = runner.model.classify, []
            for text in texts:
                earlier = json.dumps(added_labels(classify, picture, text))
                store.run("INSERT OR IGNORE INTO lessons VALUES (?, ?, ?)", meme.id, text, earlier)
            for text, replaced in store.run("SELECT text, replaced FROM lessons WHERE meme = ?", meme.id):
                if text not in texts:
                    changed.append(_put(classify, picture, text, json.loads(replaced)))
                    store.run("DELETE FROM lessons WHERE meme = ? AND text = ?", meme.id, text)
            changed += [_put(classify, picture, text, labels) for text in texts]
        for id_ in changed:
            scores.forget(store, "match = ? AND id != ?", id_, meme.id)
    store.run("UPDATE memes SET taught = 1 WHERE id = ?", meme.id)


def _put(classify: MemeClassificationPipeline, picture: bytes, text: str, labels: Labels | None) -> str:
    """Give an added meme these labels, or with None remove it, and return its id."""
    if labels:
        add_to_memory(classify, [{"image": picture, "text": text, "labels": labels}])
    elif added_labels(classify, picture, text) is not None:
        remove_from_memory(classify, added_id(picture, text))
    return added_id(picture, text)
