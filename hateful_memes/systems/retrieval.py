"""Building the models that look memes up in a memory: MNN and RAC."""

from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from hateful_memes.memory.rows import fill_memory
from hateful_memes.models.meme import plain_text
from hateful_memes.models.modeling_mnn import MnnModel
from hateful_memes.models.modeling_rac import NO_TOKEN, RacModel
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.systems.context import BuildContext, TrainedSystem
from hateful_memes.systems.image_stage import fine_tuned_image_encoder


def nearest_neighbours(context: BuildContext, text: Any, processor: MemeProcessor, text_name: str) -> TrainedSystem:
    model = MnnModel.from_encoders(context.tasks, text, fine_tuned_image_encoder(context, processor))
    fill_memory(model, processor, context.train.memes, context.train.gold)
    return TrainedSystem(model, processor, [text_name, context.settings.image_model])


def retrieval_augmented(context: BuildContext, retriever: PreTrainedModel, trained: TrainedSystem) -> TrainedSystem:
    """Train a classifier to read a retrieved text too, which gets a quarter of the window and is cut to fit."""
    processor, tokenizer = trained.processor, trained.processor.tokenizer
    room = processor.max_length // 4
    processor.max_length -= room
    retrieved_type = tokenizer("a", "b").get("token_type_ids", [0])[-1]
    trained.model = model = RacModel.from_parts(
        context.tasks, retriever, trained.model, retrieved_type=retrieved_type, pad_token_id=tokenizer.pad_token_id
    )
    owners = torch.tensor(fill_memory(model, processor, context.train.memes, context.train.gold))
    model.memory.columns["tokens"] = _as_second_texts(tokenizer, model.memory.texts, room)
    return context.fine_tune(trained, nearest_others(model, owners))


def _as_second_texts(tokenizer: Any, texts: list[str], room: int) -> torch.Tensor:
    """`[texts, length]`: the tokens, separators included, that each text adds as the second of a pair."""
    first = len(tokenizer("").input_ids)
    pairs = tokenizer(
        [""] * len(texts),
        list(map(plain_text, texts)),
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
