"""What a user chooses for a run."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from hateful_memes.models.errors import UserError
from hateful_memes.systems.declaration import IMAGE_OPTIONS, System
from hateful_memes.systems.registry import all_systems, system_named
from hateful_memes.training.recipes import RECIPES, Recipe

PAPER_TEXT_MODEL = "google-bert/bert-base-uncased"  # The default under the paper's recipe.
ENCODERS = ("text_model", "image_model", "fusion_model", "sentence_model")  # A benchmark takes several of each.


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
        given = _given(systems, options)
        given |= {name: str(value) for name, value in given.items() if isinstance(value, Path)}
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

    def stage_file(self, stage: str) -> str:
        """The name of a stage's state, which runs share as long as they agree on the encoders that it reads."""
        reads = {"image-encoder": IMAGE_OPTIONS} | {name: system.options for name, system in all_systems().items()}
        encoders = [getattr(self, name) for name in ENCODERS if name in reads.get(stage, ENCODERS)]
        return f"{stage}-{short_hash(encoders)}.safetensors"


def encoder_choices(systems: list[str], options: Mapping[str, Any]) -> dict[str, list[str]]:
    """The values of each encoder option that one of the systems reads. An option may be one value or several."""
    given, choices = _given(systems, options), {}
    for name in ENCODERS:
        value = given.get(name) or getattr(Settings, name)
        values = list(dict.fromkeys(map(str, value if isinstance(value, list | tuple) else [value])))
        if any(name in system_named(system).options for system in systems):
            choices[name] = values
        elif len(values) > 1:
            raise UserError(
                f"Expected a system that reads --{name.replace('_', '-')}, since it is given {len(values)} times, but "
                f"found only {', '.join(systems)}. Add such a system, or leave the option out."
            )
    return choices


def _given(systems: list[str], options: Mapping[str, Any]) -> dict[str, Any]:
    first, *others = map(system_named, systems)
    given = {name: value for name, value in options.items() if value is not None}
    given = given if others else first.with_aliases(given)
    if given.get("recipe") == "paper":
        given.setdefault("text_model", PAPER_TEXT_MODEL)
    return given


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def public_name(model: str) -> str:
    """A Hub id as it is; of a local path or a URL, which may be private, only the last part."""
    if "://" in model:
        return model.partition("?")[0].rpartition("/")[2]
    return Path(model).resolve().name if Path(model).exists() else model
