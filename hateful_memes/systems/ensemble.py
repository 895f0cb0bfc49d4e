"""The Ensemble: the mean of TxtBERT and ImgBERT."""

from dataclasses import replace
from typing import TYPE_CHECKING

from hateful_memes.systems.declaration import System
from hateful_memes.systems.imgbert import IMGBERT
from hateful_memes.systems.txtbert import TXTBERT

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem


def build(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.combining import combine

    text, image = TXTBERT.build(context), IMGBERT.build(context)
    model, processor = combine([(text.model, text.processor), (image.model, image.processor)])
    return replace(image, model=model, processor=processor, history=[])


def go_on(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.combining import members_gone_on

    return members_gone_on(context)


ENSEMBLE = System(
    "ensemble", "Ensemble", IMGBERT.reads, IMGBERT.options, build, go_on=go_on, model_type="meme_ensemble"
)
