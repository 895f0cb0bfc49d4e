"""Format 1 kept added memes as the last rows of the memory, with their image files beside them."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from .added import AddedMeme, bare_picture, labels_in
from .copy_search import key_of
from .images import read_frames
from .labels import Task
from .memory import Memory


def added_rows(
    memory: Memory, tasks: Sequence[Task], image_vectors: Callable[[list[int]], Tensor] | None = None
) -> Iterator[AddedMeme]:
    """Those memes, oldest first. `image_vectors` gives the image encoder's vectors of some rows, for the keys."""
    rows: dict[str, list[int]] = {}
    for row in range(memory.first_added, len(memory)):
        rows.setdefault(str(memory.ids[row]), []).append(row)
    for id_, own in rows.items():
        if picture := memory.pictures[id_]:
            text, labels = memory.texts[own[0]], labels_in(memory.columns["labels"][own[0]], tasks)
            key = key_of(image_vectors(own) if image_vectors else torch.zeros(1, 1), text)
            yield AddedMeme(id_, text, labels, key, bare_picture(read_frames(picture)))
