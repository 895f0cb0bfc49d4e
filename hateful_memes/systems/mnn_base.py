"""MNN:base: the labels of the nearest picture, and of the nearest text by the centroid of its word vectors."""

from typing import TYPE_CHECKING

from hateful_memes.models.meme import MAX_CHARACTERS
from hateful_memes.systems.declaration import IMAGE_OPTIONS, System

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem


def build(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.classifiers import new_processor
    from hateful_memes.systems.retrieval import nearest_neighbours
    from hateful_memes.systems.word_vectors import load_word_vectors, locate_word_vectors

    vectors, tokenizer = load_word_vectors(locate_word_vectors(context.settings.word_vectors))
    processor = new_processor(
        context.settings, images=True, tokenizer=tokenizer, max_length=MAX_CHARACTERS + 1, lowercase=True
    )
    return nearest_neighbours(context, vectors, processor, context.settings.word_vectors)


def go_on(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.retrieval import parent_with_more_neighbours

    return parent_with_more_neighbours(context)


MNN_BASE = System(
    "mnn-base",
    "MNN:base",
    ("text", "picture"),
    ("word_vectors", *IMAGE_OPTIONS),
    build,
    go_on=go_on,
    model_type="meme_mnn",
    has_memory=True,
    keeps_tasks=True,
)
