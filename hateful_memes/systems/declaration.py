"""What the package knows of a system. Nothing here needs torch, so the command line starts at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem

TEXT_OPTIONS, IMAGE_OPTIONS = ("text_model",), ("image_model", "image_size")


@dataclass(frozen=True)
class System:
    """One way of scoring memes, which `train` and `benchmark` can build.

    Args:
        name: What `--system` takes.
        title: Its name in reports.
        reads: The parts of a meme that it needs.
        options: The fields of `Settings` that say what it starts from. They are checked before any work.
        build: Trains it.
        model_type: That of its model's class, or None for a stock Transformers classifier.
        has_memory: Whether its checkpoint holds training memes, which an upload must then treat as data.
        aliases: Where it is a run's only system, general options that stand for its own.
        cross_validates: Whether it makes its choices by cross-validation, and so needs no validation split.
    """

    name: str
    title: str
    reads: tuple[Literal["text", "picture", "caption"], ...]
    options: tuple[str, ...]
    build: Callable[["BuildContext"], "TrainedSystem"]
    model_type: str | None = None
    has_memory: bool = False
    aliases: Mapping[str, str] = field(default_factory=dict)
    cross_validates: bool = False
