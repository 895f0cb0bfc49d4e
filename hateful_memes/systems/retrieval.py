"""Building the models that look memes up in a memory: MNN and RAC."""

from collections import defaultdict
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from hateful_memes.memory.rows import fill_memory
from hateful_memes.models.config import tasks_in
from hateful_memes.models.memory import Memory
from hateful_memes.models.modeling_mnn import MnnModel
from hateful_memes.models.modeling_rac import NO_TOKEN, RacModel
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.text_preparation import readable_text
from hateful_memes.systems.context import BuildContext, TrainedSystem
from hateful_memes.systems.image_stage import fine_tuned_image_encoder
from hateful_memes.systems.inheritance import carried_over, parent_for_tasks

SAME_VECTOR = 0.9999  # A cosine.


def nearest_neighbours(context: BuildContext, text: Any, processor: MemeProcessor, text_name: str) -> TrainedSystem:
    model = MnnModel.from_encoders(context.tasks, text, fine_tuned_image_encoder(context, processor))
    fill_memory(model, processor, context.train.memes, context.train.gold)
    return TrainedSystem(model, processor, [text_name, context.settings.image_model])


def retrieval_augmented(context: BuildContext, retriever: PreTrainedModel, trained: TrainedSystem) -> TrainedSystem:
    """Train a classifier to read a retrieved text too, which gets a quarter of the window and is cut to fit."""
    processor, tokenizer, train = trained.processor, trained.processor.tokenizer, context.train
    room = processor.max_length // 4
    processor.max_length -= room
    retrieved_type = tokenizer("a", "b").get("token_type_ids", [0])[-1]
    trained.model = model = RacModel.from_parts(
        context.tasks, retriever, trained.model, retrieved_type=retrieved_type, pad_token_id=tokenizer.pad_token_id
    )
    return _fine_tune_with_memory(context, trained, room, fill_memory(model, processor, train.memes, train.gold))


def parent_with_more_neighbours(context: BuildContext) -> TrainedSystem:
    """The encoders stay as they are, since the pictures of the parent's memory cannot be embedded again."""
    return _parent_with_larger_memory(context)[0]


def parent_with_more_texts(context: BuildContext) -> TrainedSystem:
    """The retriever stays as it is, and the classifier trains on."""
    trained, owners = _parent_with_larger_memory(context)
    room = (trained.processor.max_length - 1) // 3  # Never more than the quarter that the window was cut by.
    return _fine_tune_with_memory(context, trained, room, owners)


def _parent_with_larger_memory(context: BuildContext) -> tuple[TrainedSystem, list[int]]:
    """The run's memes come first, so that they win ties, and replace the parent's rows for them."""
    assert context.parent
    model, train = context.parent.model, context.train
    earlier, tasks = model.memory, tasks_in(model.config)
    trained = parent_for_tasks(context)
    owners, memory = fill_memory(model, trained.processor, train.memes, train.gold), model.memory
    repeats, known = _repeated_rows(earlier, memory), carried_over(earlier.columns["labels"], tasks, context.tasks)
    for old, new in repeats.items():  # The parent's labels fill the gaps in the new ones.
        labels = memory.columns["labels"][new]
        memory.columns["labels"][new] = known[old].where(labels.isnan(), labels)
    rows = [row for row in range(earlier.first_added) if row not in repeats]  # Added memes are kept apart.
    columns = {name: column[rows] for name, column in (earlier.columns | {"labels": known}).items()}
    memory.fill(
        memory.ids + [earlier.ids[row] for row in rows],
        memory.texts + [earlier.texts[row] for row in rows],
        {name: torch.cat([column, columns[name]]) for name, column in memory.columns.items()},
    )
    return trained, owners


def _repeated_rows(earlier: Memory, memory: Memory) -> dict[int, int]:
    """The rows of `earlier` that `memory` has too, and where. An id may be only a row number, so vectors count too."""
    rows = defaultdict(list)
    for row, meme in enumerate(zip(memory.ids, memory.texts, strict=True)):
        rows[meme].append(row)
    vectors = [(earlier.columns[name], column) for name, column in memory.columns.items() if name != "labels"]
    return {
        old: new
        for old, meme in enumerate(zip(earlier.ids, earlier.texts, strict=True))
        for new in rows.get(meme, ())
        if all(before[old] @ now[new] > SAME_VECTOR for before, now in vectors)
    }


def _fine_tune_with_memory(
    context: BuildContext, trained: TrainedSystem, room: int, owners: list[int]
) -> TrainedSystem:
    memory = trained.model.memory
    memory.columns["tokens"] = _as_second_texts(trained.processor.tokenizer, memory.texts, room)
    return context.fine_tune(trained, nearest_others(trained.model, torch.tensor(owners)))


def _as_second_texts(tokenizer: Any, texts: list[str], room: int) -> torch.Tensor:
    """`[texts, length]`: the tokens, separators included, that each text adds as the second of a pair."""
    first = len(tokenizer("").input_ids)
    pairs = tokenizer(
        [""] * len(texts),
        list(map(readable_text, texts)),
        truncation="only_second",
        max_length=first + room,
        split_special_tokens=True,
    )
    tokens = [torch.tensor(ids[first:], dtype=torch.int32) for ids in pairs.input_ids]
    return pad_sequence(tokens, batch_first=True, padding_value=NO_TOKEN)


def nearest_others(model: RacModel, owners: torch.Tensor) -> torch.Tensor:
    """`[memes, 1]`: for each meme in the memory, the nearest row that is another meme's."""
    memes = torch.arange(int(owners[-1]) + 1)
    own_rows = torch.stack([torch.searchsorted(owners, memes), torch.searchsorted(owners, memes, right=True)], dim=1)
    queries = model.memory.column("text", owners.device)[own_rows[:, 0]]
    chunks = zip(queries.split(1024), own_rows.split(1024), strict=True)
    return torch.cat([model.memory.search("text", chunk, exclude=own)[1] for chunk, own in chunks])
