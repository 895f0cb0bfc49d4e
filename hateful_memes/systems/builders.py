"""How each system is built, from the stages that it needs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from hateful_memes.memory.rows import fill_memory
from hateful_memes.models.captions import DEFAULT_CAPTIONER
from hateful_memes.models.meme import MAX_CHARACTERS, plain_text
from hateful_memes.models.modeling_imgbert import ImgBertModel
from hateful_memes.models.modeling_mnn import MnnModel
from hateful_memes.models.modeling_rac import NO_TOKEN, RacModel
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.systems import pretrained
from hateful_memes.systems.context import BuildContext, TrainedSystem
from hateful_memes.systems.fusion import fusion
from hateful_memes.systems.image_stage import fine_tuned_image_encoder
from hateful_memes.systems.settings import Settings
from hateful_memes.systems.word_vectors import load_word_vectors, locate_word_vectors
from hateful_memes.workflows.ensemble import combine


def _processor(settings: Settings, *, images: bool = False, **options: Any) -> MemeProcessor:
    image = pretrained.image_settings(settings.image_model, settings.image_size) if images else {}
    text = {} if "tokenizer" in options else pretrained.text_settings(settings.text_model)
    return MemeProcessor(**text, **image, **options)


def _untrained_text(context: BuildContext, system: str = "txtbert", **options: Any) -> TrainedSystem:
    name = context.settings.text_model
    context.seed()
    model = pretrained.text_classifier(name, system, context.tasks)
    return TrainedSystem(model, _processor(context.settings, **options), [name])


def _untrained_imgbert(context: BuildContext) -> TrainedSystem:
    settings, processor = context.settings, _processor(context.settings, images=True)
    image = fine_tuned_image_encoder(context, processor)
    context.seed()
    model = ImgBertModel.from_encoders(context.tasks, pretrained.text_encoder(settings.text_model), image)
    return TrainedSystem(model, processor, [settings.text_model, settings.image_model])


def txtbert(context: BuildContext) -> TrainedSystem:
    return context.fine_tune(_untrained_text(context))


def captionbert(context: BuildContext) -> TrainedSystem:
    supplied = all(meme.caption is not None for split in (context.train, context.validation) for meme in split.given)
    captioner = context.settings.captioner or (None if supplied else DEFAULT_CAPTIONER)
    if captioner and Path(captioner).is_dir():  # A relative path would pass for a Hub id, and be uploaded as one.
        captioner = str(Path(captioner).resolve())
    return context.fine_tune(_untrained_text(context, "captionbert", reads_caption=True, captioner=captioner))


def imgbert(context: BuildContext) -> TrainedSystem:
    return context.fine_tune(_untrained_imgbert(context))


def mnn_base(context: BuildContext) -> TrainedSystem:
    vectors, tokenizer = load_word_vectors(locate_word_vectors(context.settings.word_vectors))
    processor = _processor(
        context.settings, images=True, tokenizer=tokenizer, max_length=MAX_CHARACTERS + 1, lowercase=True
    )
    return _mnn(context, vectors, processor, context.settings.word_vectors)


def mnn_bert(context: BuildContext) -> TrainedSystem:
    processor = _processor(context.settings, images=True)
    return _mnn(context, txtbert(context).model.base_model, processor, context.settings.text_model)


def _mnn(context: BuildContext, text: Any, processor: MemeProcessor, text_name: str) -> TrainedSystem:
    model = MnnModel.from_encoders(context.tasks, text, fine_tuned_image_encoder(context, processor))
    fill_memory(model, processor, context.train.memes, context.train.gold)
    return TrainedSystem(model, processor, [text_name, context.settings.image_model])


def rac(untrained: Callable[[BuildContext], TrainedSystem], context: BuildContext) -> TrainedSystem:
    """A quarter of the classifier's window is kept for the retrieved text, which is cut to fit."""
    retriever, trained = txtbert(context).model.base_model, untrained(context)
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


def ensemble(context: BuildContext) -> TrainedSystem:
    text, image = txtbert(context), imgbert(context)
    model, processor = combine([(text.model, text.processor), (image.model, image.processor)])
    return TrainedSystem(model, processor, image.base_models)


BUILDERS: dict[str, Callable[[BuildContext], TrainedSystem]] = {
    "txtbert": txtbert,
    "captionbert": captionbert,
    "mnn-base": mnn_base,
    "mnn-bert": mnn_bert,
    "imgbert": imgbert,
    "txtrac": partial(rac, _untrained_text),
    "txtimgrac": partial(rac, _untrained_imgbert),
    "ensemble": ensemble,
    "fusion": fusion,
}
