"""Loading the pretrained encoders that a run starts from."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from PIL import Image
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer, PreTrainedModel

from hateful_memes.models.config import config_fields
from hateful_memes.models.encoders import WEIGHTS_ONLY, compute_only_cls, without_side_files
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task
from hateful_memes.models.modeling_base import require_all_weights
from hateful_memes.runtime.messages import first_line, quiet_transformers
from hateful_memes.systems.word_vectors import locate_word_vectors

LONGEST_WINDOW = 512


def load(auto_class: Any, name: str, expected: str, **options: Any) -> Any:
    """`from_pretrained`, with no remote code, and with a plain message if `name` is not the `expected` kind."""
    try:
        with quiet_transformers():
            return auto_class.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise UserError(f"Expected {expected}, but cannot load {name} as one ({first_line(error)}).") from error


def load_weights(auto_class: Any, name: str, expected: str, **options: Any) -> PreTrainedModel:
    """Only a head or a pooler may start from random weights."""
    options |= {"dtype": torch.float32, "output_loading_info": True, **WEIGHTS_ONLY}
    model, report = load(auto_class, name, expected, **options)
    encoder = "" if auto_class is AutoModel else f"{model.base_model_prefix}."
    unloaded = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
    require_all_weights(
        name, {"missing_keys": [key for key in unloaded if key.startswith(encoder) and "pooler" not in key]}
    )
    return model


def check(settings: Mapping[str, Any]) -> None:
    """Find a mistake in any of these settings now, and not after another stage has trained."""
    if "text_model" in settings:
        text_settings(settings["text_model"])
    if "image_model" in settings:
        image_settings(settings["image_model"], settings["image_size"])
        if size := settings["image_size"]:
            try:
                image_encoder(settings["image_model"])(torch.zeros(1, 3, size, size))
            except RuntimeError as error:
                raise UserError(f"{settings['image_model']} cannot read {size} pixels. Raise --image-size.") from error
    if "word_vectors" in settings:
        locate_word_vectors(settings["word_vectors"])
    for name in ("captioner", "fusion_model", "sentence_model"):
        if settings.get(name):
            load(AutoConfig, settings[name], f"a model for --{name.replace('_', '-')}")


def text_encoder(name: str) -> PreTrainedModel:
    return load_weights(AutoModel, name, "a Transformers text encoder")


def text_classifier(name: str, system: str, tasks: Sequence[Task]) -> PreTrainedModel:
    config = load(AutoConfig, name, "a Transformers text encoder")
    config.update(config_fields(system, tasks))
    classifier = load_weights(
        AutoModelForSequenceClassification,
        name,
        "a Transformers text encoder",
        config=config,
        ignore_mismatched_sizes=True,  # It may have a head for other labels.
    )
    compute_only_cls(classifier.base_model)
    return classifier


def text_settings(name: str) -> dict[str, Any]:
    """A processor's `tokenizer` and `max_length` for a text encoder."""
    tokenizer = load(AutoTokenizer, name, "a Transformers text encoder")
    config = load(AutoConfig, name, "a Transformers text encoder")
    faults = {
        f"is a {config.model_type} model": not hasattr(config, "hidden_size"),
        "has no tokenizer files": len(tokenizer) <= len(tokenizer.all_special_ids),
        "has no fast tokenizer": not tokenizer.is_fast,
        "has a tokenizer that cannot pad": tokenizer.pad_token_id is None,
    }
    if fault := next((fault for fault, applies in faults.items() if applies), None):
        raise UserError(f"Expected a text encoder such as BERT, but {name} {fault}. Name another.")
    positions = getattr(config, "max_position_embeddings", None)
    limits = [LONGEST_WINDOW, tokenizer.model_max_length, positions or LONGEST_WINDOW]
    return {"tokenizer": tokenizer, "max_length": min(limits)}


def image_encoder(name: str) -> PreTrainedModel:
    _timm_config(name)
    return load_weights(AutoModel, name, "a timm model")


def image_settings(name: str, size: int | None) -> dict[str, Any]:
    """A processor's image arguments for a timm model."""
    stated = _timm_config(name).pretrained_cfg
    if size and stated.get("fixed_input_size") and [size, size] != list(stated["input_size"][1:]):
        raise UserError(f"{name} reads only {stated['input_size'][1]} pixels, not {size}. Leave out --image-size.")
    return {
        "image_size": [size, size] if size else stated["input_size"][1:],
        "image_mean": stated["mean"],
        "image_std": stated["std"],
        "resample": Image.Resampling[stated["interpolation"].upper()],
    }


def _timm_config(name: str) -> Any:
    config = load(AutoConfig, name, "a timm model")
    if config.model_type != "timm_wrapper":
        raise UserError(
            f"Expected a timm model, such as timm/densenet121.tv_in1k, but {name} is a {config.model_type} model. "
            "CLIP-like encoders are for Fusion: give --system fusion, or --fusion-model in a benchmark."
        )
    return without_side_files(config)
