"""CaptionBERT: a fine-tuned text encoder that reads the meme's words, then a caption of its picture."""

from pathlib import Path
from typing import TYPE_CHECKING

from hateful_memes.systems.declaration import TEXT_OPTIONS, System

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem


def build(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.models.captions import DEFAULT_CAPTIONER
    from hateful_memes.systems.classifiers import untrained_text

    supplied = all(meme.caption is not None for split in (context.train, context.validation) for meme in split.given)
    captioner = context.settings.captioner or (None if supplied else DEFAULT_CAPTIONER)
    if captioner and Path(captioner).is_dir():  # A relative path would pass for a Hub id, and be uploaded as one.
        captioner = str(Path(captioner).resolve())
    return context.fine_tune(untrained_text(context, CAPTIONBERT.name, reads_caption=True, captioner=captioner))


CAPTIONBERT = System("captionbert", "CaptionBERT", ("text", "caption"), (*TEXT_OPTIONS, "captioner"), build)
