"""The untrained classifiers and processors that several systems start from."""

from pathlib import Path
from typing import Any

from hateful_memes.models.captions import DEFAULT_CAPTIONER
from hateful_memes.models.modeling_imgbert import ImgBertModel
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.systems import pretrained
from hateful_memes.systems.context import BuildContext, TrainedSystem
from hateful_memes.systems.image_stage import fine_tuned_image_encoder
from hateful_memes.systems.settings import Settings


def new_processor(settings: Settings, *, images: bool = False, **options: Any) -> MemeProcessor:
    image = pretrained.image_settings(settings.image_model, settings.image_size) if images else {}
    text = {} if "tokenizer" in options else pretrained.text_settings(settings.text_model)
    return MemeProcessor(**text, **image, **options)


def untrained_text(context: BuildContext, system: str = "txtbert", **options: Any) -> TrainedSystem:
    name = context.settings.text_model
    context.seed()
    model = pretrained.text_classifier(name, system, context.tasks)
    return TrainedSystem(model, new_processor(context.settings, **options), [name])


def untrained_imgbert(context: BuildContext) -> TrainedSystem:
    settings, processor = context.settings, new_processor(context.settings, images=True)
    image = fine_tuned_image_encoder(context, processor)
    context.seed()
    model = ImgBertModel.from_encoders(context.tasks, pretrained.text_encoder(settings.text_model), image)
    return TrainedSystem(model, processor, [settings.text_model, settings.image_model])


def captioner_for(context: BuildContext) -> str | None:
    """The model that writes missing captions, or None if the run names none and its data supplies them all."""
    supplied = all(meme.caption is not None for split in (context.train, context.validation) for meme in split.given)
    captioner = context.settings.captioner or (None if supplied else DEFAULT_CAPTIONER)
    if captioner and Path(captioner).is_dir():  # A relative path would pass for a Hub id, and be uploaded as one.
        return str(Path(captioner).resolve())
    return captioner
