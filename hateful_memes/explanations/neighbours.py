"""The labelled memes that a model's memory found for a prediction."""

from dataclasses import dataclass
from itertools import compress

from hateful_memes.models.added import added_to, names_of
from hateful_memes.models.config import tasks_in
from hateful_memes.models.labels import label_names
from hateful_memes.models.modeling_base import memories
from hateful_memes.models.pipeline import MemeClassificationPipeline, Prediction

MOST_NEIGHBOURS = 5


@dataclass(frozen=True)
class Neighbour:
    """`similarity` is a cosine, of what `by` names: `picture`, `text` or `both`. `added` memes came after training."""

    id: str | int
    text: str
    labels: list[str]
    similarity: float
    by: str
    added: bool


def neighbours_of(classify: MemeClassificationPipeline, prediction: Prediction) -> list[Neighbour]:
    """The added meme that it is a copy of, if any, and then the nearest training memes."""
    meme = added_to(classify.model).get(prediction.match) if prediction.match else None
    match = [Neighbour(meme.id, meme.text, names_of(meme.labels, classify.tasks), 1.0, "both", True)] if meme else []
    nearest = _nearest(classify, prediction) if prediction.neighbours else []
    return [*match, *(each for each in nearest if each.id != prediction.match)][:MOST_NEIGHBOURS]


def _nearest(classify: MemeClassificationPipeline, prediction: Prediction) -> list[Neighbour]:
    path, memory = next((path, memory) for path, memory in memories(classify.model).items() if len(memory))
    owner = classify.model.get_submodule(path.rpartition(".")[0])  # In an ensemble, it has labels of its own.
    names = label_names(tasks_in(owner.config))
    searches = [by for column, by in (("image", "picture"), ("text", "text")) if column in memory.columns]
    found: dict[tuple, Neighbour] = {}
    for rank, (row, cosine) in enumerate(prediction.neighbours):
        id_, by = memory.ids[row], searches[rank] if searches else "both"
        labels = list(compress(names, (memory.columns["labels"][row] == 1).tolist()))
        # A meme has a row for each frame and window, of which the nearest comes first.
        found.setdefault((id_, by), Neighbour(id_, memory.texts[row], labels, cosine, by, row >= memory.first_added))
    return list(found.values())
