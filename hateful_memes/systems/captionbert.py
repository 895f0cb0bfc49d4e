"""CaptionBERT: a fine-tuned text encoder that reads the meme's words, then a caption of its picture."""

from typing import TYPE_CHECKING

from hateful_memes.systems.declaration import TEXT_OPTIONS, System, fine_tune_parent

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem


def build(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.classifiers import captioner_for, untrained_text

    captioner = captioner_for(context)
    return context.fine_tune(untrained_text(context, CAPTIONBERT.name, reads_caption=True, captioner=captioner))


CAPTIONBERT = System(
    "captionbert",
    "CaptionBERT",
    ("text", "caption"),
    (*TEXT_OPTIONS, "captioner"),
    build,
    go_on=fine_tune_parent,
    shows_picture_gain=True,
)
