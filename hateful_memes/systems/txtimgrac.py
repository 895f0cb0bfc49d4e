"""Txt+Img RAC: ImgBERT on the meme and the most similar training text."""

from dataclasses import replace
from typing import TYPE_CHECKING

from hateful_memes.systems.declaration import IMAGE_OPTIONS, TEXT_OPTIONS
from hateful_memes.systems.txtbert import TXTBERT
from hateful_memes.systems.txtrac import TXTRAC

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem


def build(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.classifiers import untrained_imgbert
    from hateful_memes.systems.retrieval import retrieval_augmented

    return retrieval_augmented(context, TXTBERT.build(context).model.base_model, untrained_imgbert(context))


TXTIMGRAC = replace(
    TXTRAC,
    name="txtimgrac",
    title="Txt+Img RAC",
    reads=("text", "picture"),
    options=TEXT_OPTIONS + IMAGE_OPTIONS,
    build=build,
)
