"""Building Fusion: embed each meme once, fit the head, and remember the memes."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer, TokenizersBackend

from hateful_memes.data.splits import groups_of
from hateful_memes.evaluation.scores import calibration_error, score_tasks
from hateful_memes.features.cached import embed_windows, encode
from hateful_memes.models.errors import UserError
from hateful_memes.models.fusion_towers import reads_padding
from hateful_memes.models.labels import Task
from hateful_memes.models.meme import Meme
from hateful_memes.models.modeling_fusion import FusionModel
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.views import all_views
from hateful_memes.runtime.processes import launched, on_main
from hateful_memes.systems import pretrained
from hateful_memes.systems.context import BuildContext, Split, TrainedSystem
from hateful_memes.systems.fusion_fit import Views, fit_head
from hateful_memes.systems.settings import Settings

log = logging.getLogger(__name__)

SENTENCE_LENGTH = 256
CLIP_LIKE = f"a CLIP-like model, such as {Settings.fusion_model}"


class TrainedFusion(TrainedSystem):
    def scores(self, split: Split) -> np.ndarray:
        return cached_scores(self.model, self.processor, split.memes)


def fusion(context: BuildContext) -> TrainedSystem:
    settings, tasks, memes, gold = context.settings, context.tasks, context.train.memes, context.train.gold
    if settings.epochs or settings.learning_rate or settings.batch_size:
        log.info("Fusion is fitted in closed form, so --epochs, --learning-rate and --batch-size do not apply to it.")
    model, processor = untrained_fusion(settings, tasks)
    views, thumbnails = embed_views(model, processor, memes)
    fitted = on_main(lambda: fit_head(views, model.head.widths, tasks, gold, groups_of(memes)))
    model.head, model.config.rank = fitted.head, fitted.head.components.shape[1]
    owners = views.owners.tolist()
    columns = {**model.keys_of(views.vectors, thumbnails), "labels": torch.from_numpy(gold[owners])}
    model.memory.fill([memes[index].id for index in owners], [memes[index].text for index in owners], columns)
    details = {
        "hyperparameters": {
            "rank": model.config.rank,
            **{f"{task} {name}": value for task, each in fitted.chosen.items() for name, value in each.items()},
        },
        "calibration": {
            "memes": len(memes),
            "prevalence": gold.mean(axis=0).tolist(),
            "calibration_error": calibration_error(fitted.probabilities, gold),
            "scores": score_tasks(tasks, fitted.probabilities, gold),
            "scores_without_memory": score_tasks(tasks, fitted.probabilities_without_memory, gold),
        },
    }
    base_models = [settings.fusion_model, settings.sentence_model]
    return TrainedFusion(model, processor, base_models, held_back=(fitted.probabilities, gold), details=details)


def untrained_fusion(settings: Settings, tasks: Sequence[Task]) -> tuple[FusionModel, MemeProcessor]:
    """The pretrained encoders under an empty head."""
    name = settings.fusion_model
    config = pretrained.load(AutoConfig, name, CLIP_LIKE)
    if not hasattr(config, "text_config") or not hasattr(getattr(config, "vision_config", None), "image_size"):
        raise _unsuitable(name, config)
    clip = pretrained.load_weights(AutoModel, name, CLIP_LIKE)
    if not hasattr(clip, "vision_model") or not hasattr(clip, "text_model") or not hasattr(clip, "get_text_features"):
        raise _unsuitable(name, config)
    images, sentences = (
        pretrained.load(AutoImageProcessor, name, CLIP_LIKE),
        pretrained.text_settings(settings.sentence_model),
    )
    processor = MemeProcessor(
        _tokenizer(name),
        max_length=min(config.text_config.max_position_embeddings, pretrained.LONGEST_WINDOW),
        pad_to_window=reads_padding(config),
        lowercase=True,
        image_size=[config.vision_config.image_size] * 2,
        image_mean=images.image_mean,
        image_std=images.image_std,
        resample=images.resample,
        sentence_length=min(sentences["max_length"], SENTENCE_LENGTH),
    )
    processor.sentence_tokenizer = sentences["tokenizer"]
    sentence = pretrained.text_encoder(settings.sentence_model)
    return FusionModel.from_encoders(tasks, clip, sentence), processor


def _tokenizer(name: str) -> Any:
    """The first SigLIP's own class needs SentencePiece and cannot make windows, but its `tokenizer.json` serves."""
    with suppress(ImportError):
        if isinstance(tokenizer := pretrained.load(AutoTokenizer, name, CLIP_LIKE), TokenizersBackend):
            return tokenizer
    return pretrained.load(TokenizersBackend, name, CLIP_LIKE)


def _unsuitable(name: str, config: Any) -> UserError:
    return UserError(
        f"Expected {CLIP_LIKE}, with a text tower and an image tower of fixed size, but {name} is a "
        f"{config.model_type} model. Name another, or choose another --system."
    )


@torch.no_grad()
def cached_scores(model: FusionModel, processor: MemeProcessor, memes: Sequence[Meme]) -> np.ndarray:
    """The pipeline's `[memes, labels]` probabilities, with no encoder run for a picture or text that is cached."""
    views, thumbnails = embed_views(model, processor, memes)
    model.to(device := launched().device).eval()
    batches = zip(views.vectors.to(device).split(256), thumbnails.to(device).split(256), strict=True)
    logits = torch.cat([model.judge(model.keys_of(*batch))["logits"] for batch in batches])
    return views.highest(logits.cpu()).sigmoid().numpy()


def embed_views(model: FusionModel, processor: MemeProcessor, memes: Sequence[Meme]) -> tuple[Views, Tensor]:
    """The vectors and the thumbnail of every view. Each encoder has its own cache, so replacing one keeps the rest."""
    owners, windows, frames = zip(*all_views(encode(model, processor, memes)), strict=True)
    for_tower = [{name: window[name] for name in ("input_ids", "attention_mask")} for window in windows]
    texts = embed_windows(model.text_encoder, processor, for_tower)
    for_sentences = [{"input_ids": w["sentence_ids"], "attention_mask": [1] * len(w["sentence_ids"])} for w in windows]
    sentences = embed_windows(model.sentence_encoder, MemeProcessor(processor.sentence_tokenizer), for_sentences)
    vectors, thumbnails = model.split(torch.stack(frames), texts, sentences)
    return Views(vectors, torch.tensor(owners)), thumbnails
