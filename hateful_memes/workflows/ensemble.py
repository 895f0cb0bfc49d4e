"""Joining trained models into one Ensemble checkpoint."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from hateful_memes.checkpoint.folder import Checkpoint, load_checkpoint, save_checkpoint
from hateful_memes.memory.added_memes import memes_to_keep
from hateful_memes.models.errors import UserError
from hateful_memes.models.modeling_ensemble import EnsembleModel
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.workflows.output_folder import claimed

log = logging.getLogger(__name__)

_TEXT_SETTINGS = ("lowercase", "pad_to_window", "sentence_length")
_IMAGE_SETTINGS = ("image_size", "image_mean", "image_std", "resample")


def ensemble(
    models: Sequence[str | os.PathLike[str]], output_dir: str | os.PathLike[str], overwrite: bool = False
) -> None:
    """Save an Ensemble of checkpoints. It averages the tasks that they share, and joins the others.

    No memes are scored, so each threshold is the mean of the members' own.
    """
    if len(models) < 2:
        raise UserError(f"Expected two or more models to join, but found {len(models)}.")
    memes_to_keep(Path(output_dir), "ensemble", [])
    members = [load_checkpoint(model) for model in models]
    model, processor = combine([(member.model, member.processor) for member in members])
    runs = [getattr(member.model.config, "run", None) or {} for member in members]
    model.config.run = {
        **_shared_record(runs),
        "base_models": list(dict.fromkeys(name for run in runs for name in run.get("base_models", []))),
        "members": [member.model.config.system for member in members],
    }
    trained_on = set().union(*(member.trained_on for member in members))
    with claimed(Path(output_dir), None, overwrite):
        save_checkpoint(Checkpoint(model, processor, trained_on), Path(output_dir))
    log.info("Each threshold is the mean of the members' own. Check them with `hateful-memes evaluate`.")
    if any(run.get("max_fpr") for run in runs):
        log.warning("A member's --max-fpr bound does not hold for a task that it shares with another member.")


def _shared_record(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The recipe and the data, where the members have the same. Their label columns may differ."""
    shared = (
        {"recipe": runs[0]["recipe"]} if "recipe" in runs[0] and _all_same([run.get("recipe") for run in runs]) else {}
    )
    data = [run.get("data", {}) for run in runs]
    if not data[0] or not _all_same([[each.get(key) for key in ("name", "split", "split_seed")] for each in data]):
        log.warning("The members were trained on different data or splits, so give `evaluate` the --split to use.")
        return shared
    columns = list(dict.fromkeys(column for each in data for column in each["label_columns"]))
    return shared | {"data": data[0] | {"label_columns": columns}}


def combine(members: Sequence[tuple[PreTrainedModel, MemeProcessor]]) -> tuple[EnsembleModel, MemeProcessor]:
    """One processor has to serve all members, so they must agree on how text and pictures are prepared."""
    models, processors = zip(*members, strict=True)
    if not _all_same([[_tokenization(each), _pick(each, _TEXT_SETTINGS)] for each in processors]):
        raise UserError(
            f"The members ({', '.join(model.config.system for model in models)}) need different tokenizers, and an "
            "ensemble has one. Join models that were trained with the same --text-model."
        )
    images = [_pick(each, _IMAGE_SETTINGS) for each in processors if each.image_size]
    if not _all_same(images):
        raise UserError(
            f"The members need different image sizes or statistics ({images}), and an ensemble has one of each. "
            "Join models that were trained with the same --image-model and --image-size."
        )
    captioned = [each for each in processors if each.reads_caption]
    settings = processors[0].settings() | (images[0] if images else {})
    settings |= {
        "max_length": min(each.max_length for each in processors),
        "reads_caption": bool(captioned),
        "captioner": captioned[0].captioner
        if _all_same([each.captioner for each in captioned]) and captioned
        else None,
    }
    text_only = [index for index, each in enumerate(processors) if captioned and not each.reads_caption]
    tokenizer = processors[0].tokenizer
    processor = MemeProcessor(tokenizer, **settings)
    processor.sentence_tokenizer = processors[0].sentence_tokenizer
    return EnsembleModel.from_members(models, text_only, tokenizer.sep_token_id), processor


def _tokenization(processor: MemeProcessor) -> list[Any]:
    tokenizers = [each for each in (processor.tokenizer, processor.sentence_tokenizer) if each is not None]
    rules = [json.loads(each.backend_tokenizer.to_str()) for each in tokenizers]
    return [each[part] for each in rules for part in ("normalizer", "pre_tokenizer", "model", "post_processor")]


def _pick(processor: MemeProcessor, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(processor, name) for name in names}


def _all_same(values: Sequence[Any]) -> bool:
    return all(value == values[0] for value in values)
