"""Joining trained models and their processors into one Ensemble."""

import json
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from transformers import PreTrainedModel

from hateful_memes.checkpoint.folder import Checkpoint
from hateful_memes.models.config import tasks_in
from hateful_memes.models.errors import UserError
from hateful_memes.models.modeling_base import image_encoders
from hateful_memes.models.modeling_ensemble import EnsembleModel
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.systems.context import BuildContext, TrainedSystem
from hateful_memes.systems.registry import system_named

_TEXT_SETTINGS = ("lowercase", "pad_to_window", "sentence_length", "undisguise", "prefix")
_IMAGE_SETTINGS = ("image_size", "image_mean", "image_std", "resample")


def combine(members: Sequence[tuple[PreTrainedModel, MemeProcessor]]) -> tuple[EnsembleModel, MemeProcessor]:
    """One processor has to serve all members, so they must agree on how text and pictures are prepared."""
    models, processors = zip(*members, strict=True)
    if not all_same([[_tokenization(each), _pick(each, _TEXT_SETTINGS)] for each in processors]):
        raise UserError(
            f"The members ({', '.join(model.config.system for model in models)}) need different tokenizers, and an "
            "ensemble has one. Join models that were trained with the same --text-model."
        )
    images = [_pick(each, _IMAGE_SETTINGS) for each in processors if each.image_size]
    if not all_same(images):
        raise UserError(
            f"The members need different image sizes or statistics ({images}), and an ensemble has one of each. "
            "Join models that were trained with the same --image-model and --image-size."
        )
    captioned = [each for each in processors if each.reads_caption]
    settings = processors[0].settings() | (images[0] if images else {})
    settings |= {
        "max_length": min(each.max_length for each in processors),
        "picture_optional": False,
        "reads_caption": bool(captioned),
        "captioner": captioned[0].captioner if all_same([each.captioner for each in captioned]) and captioned else None,
    }
    text_only = [index for index, each in enumerate(processors) if captioned and not each.reads_caption]
    tokenizer = processors[0].tokenizer
    processor = MemeProcessor(tokenizer, **settings)
    processor.sentence_tokenizer = processors[0].sentence_tokenizer
    return EnsembleModel.from_members(models, text_only, tokenizer.sep_token_id), processor


def members_gone_on(context: BuildContext) -> TrainedSystem:
    """Each member of the parent goes on as its own system does, with all of the run's tasks, and they are joined."""
    assert context.parent
    ensemble, shared, members = context.parent.model, context.parent.processor, []
    systems = [system_named(member.config.system) for member in ensemble.members]
    for system, member in zip(systems, ensemble.members, strict=True):
        lacking = {task.name for task in tasks_in(member.config)} - {task.name for task in context.tasks}
        if not system.go_on or (system.keeps_tasks and lacking):
            raise UserError(
                f"The ensemble's {system.title} cannot go on inside it without losing tasks. "
                "Go on from each member by itself, and join them again with `hateful-memes ensemble`."
            )
    for index, (system, member) in enumerate(zip(systems, ensemble.members, strict=True)):
        processor = copy(shared)
        if not image_encoders(member):
            processor.image_size = None
        if index in ensemble.config.text_only:
            processor.reads_caption, processor.captioner = False, None
        own = replace(context, parent=Checkpoint(member, processor), folder=context.folder / f"member-{index}")
        assert system.go_on
        members.append(system.go_on(own))
    return TrainedSystem(*combine([(member.model, member.processor) for member in members]), [])


def _tokenization(processor: MemeProcessor) -> list[Any]:
    tokenizers = [each for each in (processor.tokenizer, processor.sentence_tokenizer) if each is not None]
    rules = [json.loads(each.backend_tokenizer.to_str()) for each in tokenizers]
    return [each[part] for each in rules for part in ("normalizer", "pre_tokenizer", "model", "post_processor")]


def _pick(processor: MemeProcessor, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(processor, name) for name in names}


def all_same(values: Sequence[Any]) -> bool:
    return all(value == values[0] for value in values)
