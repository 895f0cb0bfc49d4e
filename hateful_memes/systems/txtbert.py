"""TxtBERT: a fine-tuned text encoder."""

from typing import TYPE_CHECKING

from hateful_memes.systems.declaration import TEXT_OPTIONS, System, fine_tune_parent

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem


def build(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.classifiers import untrained_text

    return context.fine_tune(untrained_text(context))


TXTBERT = System("txtbert", "TxtBERT", ("text",), TEXT_OPTIONS, build, go_on=fine_tune_parent)
