"""ImgBERT: a fine-tuned text encoder joined to the picture's embedding."""

from typing import TYPE_CHECKING

from hateful_memes.systems.declaration import IMAGE_OPTIONS, TEXT_OPTIONS, System, fine_tune_parent

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem


def build(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.classifiers import untrained_imgbert

    return context.fine_tune(untrained_imgbert(context))


IMGBERT = System(
    "imgbert",
    "ImgBERT",
    ("text", "picture"),
    TEXT_OPTIONS + IMAGE_OPTIONS,
    build,
    go_on=fine_tune_parent,
    shows_picture_gain=True,
    model_type="meme_imgbert",
)
