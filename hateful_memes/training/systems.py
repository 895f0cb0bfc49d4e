"""How each system is built, from the stages that it needs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from hateful_memes.models.captions import DEFAULT_CAPTIONER
from hateful_memes.models.imgbert import ImgBertModel
from hateful_memes.models.meme import MAX_CHARACTERS, plain_text
from hateful_memes.models.mnn import MnnModel
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.rac import NO_TOKEN, RacModel
from hateful_memes.training import pretrained
from hateful_memes.training.combine import combine
from hateful_memes.training.fusion import fusion
from hateful_memes.training.image_stage import fine_tuned_image_encoder
from hateful_memes.training.memory_rows import fill_memory
from hateful_memes.training.settings import Settings
from hateful_memes.training.word_vectors import load_word_vectors, locate_word_vectors
from hateful_memes.training.workshop import Trained, Workshop


def _processor(settings: Settings, *, images: bool = False, **options: Any) -> MemeProcessor:
    image = pretrained.image_settings(settings.image_model, settings.image_size) if images else {}
    text = {} if "tokenizer" in options else pretrained.text_settings(settings.text_model)
    return MemeProcessor(**text, **image, **options)


def _untrained_text(workshop: Workshop, system: str = "txtbert", **options: Any) -> Trained:
    name = workshop.settings.text_model
    workshop.seed()
    model = pretrained.text_classifier(name, system, workshop.tasks)
    return Trained(model, _processor(workshop.settings, **options), [name])


def _untrained_imgbert(workshop: Workshop) -> Trained:
    settings, processor = workshop.settings, _processor(workshop.settings, images=True)
    image = fine_tuned_image_encoder(workshop, processor)
    workshop.seed()
    model = ImgBertModel.from_encoders(workshop.tasks, pretrained.text_encoder(settings.text_model), image)
    return Trained(model, processor, [settings.text_model, settings.image_model])


def txtbert(workshop: Workshop) -> Trained:
    return workshop.fine_tune(_untrained_text(workshop))


def captionbert(workshop: Workshop) -> Trained:
    supplied = all(meme.caption is not None for split in (workshop.train, workshop.validation) for meme in split.given)
    captioner = workshop.settings.captioner or (None if supplied else DEFAULT_CAPTIONER)
    if captioner and Path(captioner).is_dir():  # A relative path would pass for a Hub id, and be uploaded as one.
        captioner = str(Path(captioner).resolve())
    return workshop.fine_tune(_untrained_text(workshop, "captionbert", reads_caption=True, captioner=captioner))


def imgbert(workshop: Workshop) -> Trained:
    return workshop.fine_tune(_untrained_imgbert(workshop))


def mnn_base(workshop: Workshop) -> Trained:
    vectors, tokenizer = load_word_vectors(locate_word_vectors(workshop.settings.word_vectors))
    processor = _processor(
        workshop.settings, images=True, tokenizer=tokenizer, max_length=MAX_CHARACTERS + 1, lowercase=True
    )
    return _mnn(workshop, vectors, processor, workshop.settings.word_vectors)


def mnn_bert(workshop: Workshop) -> Trained:
    processor = _processor(workshop.settings, images=True)
    return _mnn(workshop, txtbert(workshop).model.base_model, processor, workshop.settings.text_model)


def _mnn(workshop: Workshop, text: Any, processor: MemeProcessor, text_name: str) -> Trained:
    model = MnnModel.from_encoders(workshop.tasks, text, fine_tuned_image_encoder(workshop, processor))
    fill_memory(model, processor, workshop.train.memes, workshop.train.gold)
    return Trained(model, processor, [text_name, workshop.settings.image_model])


def rac(untrained: Callable[[Workshop], Trained], workshop: Workshop) -> Trained:
    """A quarter of the classifier's window is kept for the retrieved text, which is cut to fit."""
    retriever, trained = txtbert(workshop).model.base_model, untrained(workshop)
    processor, tokenizer = trained.processor, trained.processor.tokenizer
    room = processor.max_length // 4
    processor.max_length -= room
    retrieved_type = tokenizer("a", "b").get("token_type_ids", [0])[-1]
    trained.model = model = RacModel.from_parts(
        workshop.tasks, retriever, trained.model, retrieved_type=retrieved_type, pad_token_id=tokenizer.pad_token_id
    )
    owners = torch.tensor(fill_memory(model, processor, workshop.train.memes, workshop.train.gold))
    model.memory.columns["tokens"] = _as_second_texts(tokenizer, model.memory.texts, room)
    return workshop.fine_tune(trained, nearest_others(model, owners))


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


def ensemble(workshop: Workshop) -> Trained:
    text, image = txtbert(workshop), imgbert(workshop)
    model, processor = combine([(text.model, text.processor), (image.model, image.processor)])
    return Trained(model, processor, image.base_models)


BUILDERS: dict[str, Callable[[Workshop], Trained]] = {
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
