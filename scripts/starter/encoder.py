"""Teaching a sentence encoder what is hateful, through a low-rank update and the package's own training loop."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hateful_memes.models.fusion_towers import SentenceEncoder
from hateful_memes.models.modeling_base import MemeOutput
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.views import Encoded, view_batches
from hateful_memes.runtime.hardware import fast_math, has_bf16
from hateful_memes.runtime.processes import launched
from hateful_memes.training.loop import Stage, fit
from hateful_memes.training.recipes import RECIPES
from scripts.starter import sources, variations
from scripts.starter.sources import TASKS, Example

RANK = 32
FIXED_LAYERS = 3  # The lowest stay as they are, which saves time and keeps the languages aligned.
RECIPE = replace(
    RECIPES["default"], epochs=1, min_steps=0, frozen_share=0, warmup=0.04, head_speed=3, start_at_priors=False
)
HATE_WEIGHT = 6  # Against each of the twelve other labels.

Foreign = dict[str, list[str]]


class LowRank(nn.Module):
    """A fixed linear layer plus the product of two thin matrices, which starts at zero."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.down = nn.Parameter(torch.randn(RANK, layer.in_features) / layer.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(layer.out_features, RANK))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layer(inputs) + inputs @ self.down.T @ self.up.T


class Student(nn.Module):
    """Logits for `hateful`, then for each other label given that the text is hateful."""

    def __init__(self, encoder: SentenceEncoder) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.width, sum(len(task.labels) for task in TASKS))
        for layer in encoder.modules():
            if isinstance(layer, nn.Linear) and has_bf16(launched().device):  # Once, and not in every step.
                layer.bfloat16()
        for block in list(encoder.get_submodule("encoder.encoder.layer").children())[FIXED_LAYERS:]:
            for name, layer in list(block.named_modules()):
                if isinstance(layer, nn.Linear):
                    block.set_submodule(name, LowRank(layer))

    def forward(self, **tokens: Tensor) -> MemeOutput:
        logits = self.head(self.encoder(tokens))
        if self.training:  # The same values, and a steeper gradient for `hateful`.
            extra = (HATE_WEIGHT - 1) * (logits - logits.detach())
            logits = logits + extra * (torch.arange(logits.shape[1], device=logits.device) == 0)
        return MemeOutput(logits=logits)

    def update(self) -> dict[str, Tensor]:
        layers = [(name, each) for name, each in self.encoder.named_modules() if isinstance(each, LowRank)]
        return {f"{name}.{part}": getattr(each, part).detach() for name, each in layers for part in ("down", "up")}


def first_round(folder: Path, memes: list[Example], foreign_words: Callable[[list[str]], Foreign]) -> list[Example]:
    """Every source once and the memes twice, with contrasts, and some again, garbled or partly in other languages."""
    rng = random.Random(0)
    written = sources.written_examples(folder)
    clean = [*written, *memes, *memes, *sources.posted_examples(folder, rng), *variations.contrasts(written, rng)]
    clean = list(map(variations.with_category, clean))
    foreign = foreign_words([each.text for each in clean])
    short = [each for each in clean if 0 < len(each.text.split()) <= 18]
    garbled = [each._replace(text=variations.misspelled(each.text, rng)) for each in rng.sample(short, 8000)]
    mixed = [each._replace(text=variations.code_switched(each.text, foreign, rng)) for each in rng.sample(short, 11000)]
    return clean + garbled + mixed


def second_round(folder: Path, memes: list[Example], foreign_words: Callable[[list[str]], Foreign]) -> list[Example]:
    """Short texts again, with new contrasts and with denials. Nearly half are garbled or partly in other languages."""
    rng = random.Random(1)
    written = sources.written_examples(folder)
    foreign = foreign_words([each.text for each in written + memes])
    short = [each for each in written + sources.posted_examples(folder, rng) if len(each.text.split()) <= 14]
    derived = [*rng.sample(list(variations.contrasts(written, rng)), 6000), *variations.denials(written, rng)]
    clean = [*rng.sample(short, 16_000), *rng.sample([each for each in memes if each.text.strip()], 4000), *derived]
    switched = partial(variations.code_switched, foreign=foreign)
    changes: list[Callable[..., str]] = [variations.misspelled, variations.run_together, switched]

    def varied(example: Example) -> Example:
        return example._replace(text=rng.choice(changes)(example.text, rng=rng)) if rng.random() < 0.45 else example

    return [varied(variations.with_category(each)) for each in clean]


@torch.no_grad()
def vectors_of(encoder: SentenceEncoder, processor: MemeProcessor, texts: Sequence[str]) -> Tensor:
    """`[texts, width]`, each from its first window."""
    device, vectors = launched().device, torch.empty(len(texts), encoder.width)
    for rows, tokens in view_batches(processor, [Encoded(processor.windows(text)[:1]) for text in texts], device):
        with fast_math(device):
            vectors[rows] = encoder(tokens).float().cpu()
    return vectors


def teach(
    student: Student,
    processor: MemeProcessor,
    examples: list[Example],
    validation: list[Example],
    rate: float,
    state: Path,
) -> None:
    """Train the student, going on from the file `state` if it is there."""
    for name, parameter in student.named_parameters():
        parameter.requires_grad_(name.startswith("head.") or name.endswith((".up", ".down")))
    windows = [processor.windows(each.text)[0] for each in examples]

    @torch.no_grad()
    def validate() -> np.ndarray:
        vectors = vectors_of(student.encoder, processor, [each.text for each in validation])
        return student.head(vectors.to(launched().device)).sigmoid().cpu().numpy()[:, :1]

    stage = Stage(
        name="starter",
        model=student,
        tasks=TASKS[:1],
        inputs=lambda rows: processor.pad([windows[row] for row in rows]),
        lengths=[len(window["input_ids"]) for window in windows],
        targets=np.array([(each.hate, *each.details) for each in examples], np.float32),
        validate=validate,
        validation_gold=np.array([[each.hate] for each in validation], np.float32),
    )
    fit(stage, replace(RECIPE, learning_rate=rate, narrow_learning_rate=rate), 0, state)
