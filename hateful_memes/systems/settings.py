"""What a user chooses for a run."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from hateful_memes.models.errors import UserError
from hateful_memes.systems.declaration import System
from hateful_memes.systems.registry import all_systems, system_named
from hateful_memes.training.recipes import RECIPES, Recipe

PAPER_TEXT_MODEL = "google-bert/bert-base-uncased"  # The default under the paper's recipe.


@dataclass(frozen=True)
class Settings:
    """The options of `train` and `benchmark`. `epochs`, `learning_rate` and `batch_size` override the recipe's."""

    recipe: str = "default"
    text_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    image_model: str = "timm/densenet121.tv_in1k"
    fusion_model: str = "google/siglip2-base-patch16-224"
    sentence_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    image_size: int | None = None
    fusion_size: int | None = None
    captioner: str | None = None
    word_vectors: str = "https://dl.fbaipublicfiles.com/fasttext/vectors-crawl/cc.en.300.vec.gz"
    epochs: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    max_fpr: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.recipe not in RECIPES:
            raise UserError(f"Expected the recipe to be one of {', '.join(RECIPES)}, but found {self.recipe!r}.")
        for name in ("epochs", "learning_rate", "batch_size", "image_size", "fusion_size"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise UserError(f"Expected --{name.replace('_', '-')} to be above 0, but found {value}.")
        if not 0 <= self.seed < 2**32:
            raise UserError(f"Expected a seed from 0 to {2**32 - 1}, but found {self.seed}.")

    @classmethod
    def from_options(cls, systems: list[str], options: dict[str, Any]) -> "Settings":
        """None means the default. A system that is alone in the run has its `aliases` applied."""
        first, *others = map(system_named, systems)
        given = {name: value for name, value in options.items() if value is not None}
        given = given if others else first.with_aliases(given)
        given |= {name: str(value) for name, value in given.items() if isinstance(value, Path)}
        if given.get("recipe") == "paper":
            given.setdefault("text_model", PAPER_TEXT_MODEL)
        return cls(**given)

    @property
    def loop(self) -> Recipe:
        recipe = RECIPES[self.recipe]
        if self.epochs:
            recipe = replace(recipe, epochs=self.epochs, min_steps=0)
        if rate := self.learning_rate:
            recipe = replace(recipe, learning_rate=rate, narrow_learning_rate=rate, image_learning_rate=rate)
        return replace(recipe, batch_size=self.batch_size or recipe.batch_size)

    def used_by(self, systems: Iterable[System]) -> dict[str, Any]:
        """The settings, less those of other systems."""
        unused = {name for system in all_systems().values() for name in system.options}
        unused -= {name for system in systems for name in system.options}
        return {name: value for name, value in asdict(self).items() if name not in unused}


def public_name(model: str) -> str:
    """A Hub id as it is; of a local path or a URL, which may be private, only the last part."""
    if "://" in model:
        return model.partition("?")[0].rpartition("/")[2]
    return Path(model).resolve().name if Path(model).exists() else model
