"""The two recipes by which the loop trains."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """How the loop trains. The defaults here are the paper's: plain Adam, and early stopping on validation loss."""

    epochs: int = 30
    learning_rate: float = 2e-5
    narrow_learning_rate: float = 2e-5  # For a text encoder that is narrower than BERT-base.
    image_learning_rate: float = 2e-5
    batch_size: int = 32
    patience: int = 3
    select_by: str = "loss"
    min_steps: int = 0  # Small data sets get more epochs, up to three times as many, to reach this.
    warmup: float | None = None  # The share of the steps that warm up; the rest decay to zero. None is constant.
    weight_decay: float = 0.0
    max_grad_norm: float | None = None
    head_speed: float = 1.0  # The head's learning rate over the encoder's.
    frozen_share: float = 0.0  # The share of the encoder's tensors, from the input up, that do not train.
    start_at_priors: bool = False

    def epochs_for(self, memes: int) -> int:
        wanted = math.ceil(self.min_steps / math.ceil(memes / self.batch_size))
        return min(max(self.epochs, wanted), 3 * self.epochs)


RECIPES = {
    "default": Recipe(
        epochs=3,
        learning_rate=6e-5,
        narrow_learning_rate=1.5e-4,
        image_learning_rate=2e-4,
        select_by="macro_roc_auc",
        min_steps=200,
        warmup=0.1,
        weight_decay=0.01,
        max_grad_norm=1.0,
        head_speed=10,
        frozen_share=0.35,
        start_at_priors=True,
    ),
    "paper": Recipe(),
}
