"""What the package knows of a system. Nothing here needs torch, so the command line starts at once."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem

Builder = Callable[["BuildContext"], "TrainedSystem"]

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
        go_on: Trains it from `context.parent`, a checkpoint of the same system. None refuses `--init-from`.
        model_type: That of its model's class, or None for a stock Transformers classifier.
        card: A template for its model card, if the package has none under its name.
        has_memory: Whether its checkpoint holds training memes, which an upload must then treat as data.
        aliases: Where it is a run's only system, general options that stand for its own.
        cross_validates: Whether it makes its choices by cross-validation, and so needs no validation split.
        shows_picture_gain: Whether a report sets it against TxtBERT, to show what the picture adds.
        keeps_tasks: Whether `go_on` leaves intact the parent's tasks that the new data lacks.
        takes_texts_alone: Whether it takes a DATA without pictures, beside one that has them or after a parent.
    """

    name: str
    title: str
    reads: tuple[Literal["text", "picture", "caption"], ...]
    options: tuple[str, ...]
    build: Builder
    _: KW_ONLY
    go_on: Builder | None = None
    model_type: str | None = None
    card: str | Path | None = None
    has_memory: bool = False
    aliases: Mapping[str, str] = field(default_factory=dict)
    cross_validates: bool = False
    shows_picture_gain: bool = False
    keeps_tasks: bool = False
    takes_texts_alone: bool = False

    def with_aliases(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options that are not None, under this system's names for them. Its own name wins over an alias."""
        given = {name: value for name, value in options.items() if value is not None}
        return {own: given.pop(general) for general, own in self.aliases.items() if general in given} | given


def fine_tune_parent(context: "BuildContext") -> "TrainedSystem":
    """The `go_on` of any classifier that `context.fine_tune` trains and that ends in a linear layer."""
    from hateful_memes.systems.classifiers import captioner_for
    from hateful_memes.systems.inheritance import parent_for_tasks

    trained = parent_for_tasks(context)
    if trained.processor.reads_caption:
        trained.processor.captioner = captioner_for(context)
    return context.fine_tune(trained)
