"""Fusion's pretrained encoders under an empty head, and the processor that prepares memes for them."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch.nn.functional import interpolate
from transformers import AutoConfig, AutoImageProcessor, AutoModel, PreTrainedModel
from transformers.utils import cached_file

from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task
from hateful_memes.models.modeling_fusion import FusionModel
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.systems import pretrained
from hateful_memes.systems.settings import Settings

SENTENCE_LENGTH = 256
DEFAULT_SIZE = 160  # For the default encoder, which loses next to nothing there. Any other keeps its own size.
CLIP_LIKE = f"a CLIP-like model, such as {Settings.fusion_model}"


def untrained_fusion(settings: Settings, tasks: Sequence[Task]) -> tuple[FusionModel, MemeProcessor]:
    name = settings.fusion_model
    config = pretrained.load(AutoConfig, name, CLIP_LIKE)
    if not hasattr(config, "text_config") or not hasattr(getattr(config, "vision_config", None), "image_size"):
        raise _unsuitable(name, config)
    clip = pretrained.load_weights(AutoModel, name, CLIP_LIKE)
    if not hasattr(clip, "vision_model") or not hasattr(clip, "get_image_features"):
        raise _unsuitable(name, config)
    size = settings.fusion_size or (DEFAULT_SIZE if name == Settings.fusion_model else config.vision_config.image_size)
    if size != config.vision_config.image_size:
        _resize(clip, size)
    images = pretrained.load(AutoImageProcessor, name, CLIP_LIKE)
    text = pretrained.text_settings(settings.sentence_model)
    pooling, prefix = _conventions(settings.sentence_model)
    processor = MemeProcessor(
        text["tokenizer"],
        max_length=min(text["max_length"], SENTENCE_LENGTH),
        lowercase=True,
        prefix=prefix,
        image_size=[size, size],
        image_mean=images.image_mean,
        image_std=images.image_std,
        resample=Image.Resampling.BICUBIC,
    )
    return FusionModel.from_encoders(tasks, clip, pretrained.text_encoder(settings.sentence_model), pooling), processor


@torch.no_grad()
def _resize(clip: PreTrainedModel, size: int) -> None:
    """Make the image tower a stock one for pictures of another size, with a choice of its positions.

    The positions are chosen and not blended, which keeps the vectors nearer to those of the full size.
    """
    config, embeddings = clip.config.vision_config, clip.vision_model.embeddings
    if size % config.patch_size:
        raise UserError(f"Expected --fusion-size to be a multiple of {config.patch_size}, but found {size}.")
    side, table = config.image_size // config.patch_size, embeddings.position_embedding
    others, grid = table.weight.tensor_split([-(side**2)])  # CLIP's first position is no patch.
    grid = interpolate(grid.T.reshape(1, -1, side, side), [size // config.patch_size] * 2, mode="nearest-exact")
    table.weight.data = torch.cat([others, grid[0].flatten(1).T])
    embeddings.position_ids = torch.arange(len(table.weight))[None]
    config.image_size = clip.vision_model.config.image_size = embeddings.image_size = size


def _conventions(name: str) -> tuple[str, str]:
    """How a sentence encoder pools its tokens, and the prefix that it was trained with. E5 states no prefix."""

    def stated(file: str) -> dict[str, Any]:
        path = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
        return json.loads(Path(path).read_bytes()) if path else {}

    pooling, settings = stated("1_Pooling/config.json"), stated("config_sentence_transformers.json")
    is_cls = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"
    usual = "query: " if re.search(r"(^|[/-])e5-(small|base|large)", name) else ""
    return "cls" if is_cls else "mean", (settings.get("prompts") or {}).get(settings.get("default_prompt_name"), usual)


def _unsuitable(name: str, config: Any) -> UserError:
    return UserError(
        f"Expected {CLIP_LIKE}, with an image tower of fixed size, but {name} is a {config.model_type} model. "
        "Name another, or choose another --system."
    )
