"""Fine-tuning the image encoder on the task, from the pictures alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from hateful_memes.features.cached import in_threads
from hateful_memes.models.images import read_frames
from hateful_memes.models.meme import Meme
from hateful_memes.models.modeling_base import MemeOutput
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.runtime.devices import current_device
from hateful_memes.runtime.hardware import fast_math
from hateful_memes.runtime.processes import sharded
from hateful_memes.systems import pretrained
from hateful_memes.systems.context import BuildContext, decoding_workers


class _ImageClassifier(nn.Module):
    def __init__(self, encoder: PreTrainedModel, processor: MemeProcessor, labels: int) -> None:
        super().__init__()
        self.encoder, self.normalise = encoder, processor.normalise
        self.head = nn.Linear(encoder.timm_model.head_hidden_size, labels)

    def forward(self, pixels: Tensor) -> MemeOutput:
        pixel_values = self.normalise(pixels).contiguous(memory_format=torch.channels_last)
        return MemeOutput(logits=self.head(self.encoder(pixel_values).pooler_output))


@dataclass
class _Pictures:
    """Batches of resized first frames. It is a class so that worker processes can be handed it."""

    processor: MemeProcessor
    memes: Sequence[Meme]

    def __call__(self, indices: Sequence[int]) -> dict[str, Tensor]:
        images = [image for index in indices if (image := self.memes[index].image) is not None]
        return {"pixels": torch.cat(in_threads(lambda image: self.processor.resize(read_frames(image, 1)), images))}


def fine_tuned_image_encoder(context: BuildContext, processor: MemeProcessor) -> PreTrainedModel:
    context.seed()
    encoder = pretrained.image_encoder(context.settings.image_model)
    model, device = _ImageClassifier(encoder, processor, context.train.gold.shape[1]), current_device()
    recipe = replace(context.settings.loop, learning_rate=context.settings.loop.image_learning_rate)
    train, validation = _Pictures(processor, context.train.given), _Pictures(processor, context.validation.given)

    @torch.no_grad()
    def score(indices: Sequence[int]) -> list[np.ndarray]:
        batches = (indices[start : start + recipe.batch_size] for start in range(0, len(indices), recipe.batch_size))
        with fast_math(device):
            logits = torch.cat([model(validation(batch)["pixels"].to(device)).logits for batch in batches])
        return list(logits.float().sigmoid().cpu().numpy())

    def validate() -> np.ndarray:
        return np.stack(sharded(score, range(len(validation.memes))))

    context.fit("image-encoder", model, train, [1] * len(train.memes), validate, recipe, workers=decoding_workers())
    return encoder
