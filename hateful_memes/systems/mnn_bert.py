"""MNN:BERT: the labels of the nearest picture, and of the nearest text by a fine-tuned TxtBERT."""

from dataclasses import replace
from typing import TYPE_CHECKING

from hateful_memes.systems.declaration import IMAGE_OPTIONS, TEXT_OPTIONS
from hateful_memes.systems.mnn_base import MNN_BASE
from hateful_memes.systems.txtbert import TXTBERT

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem


def build(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.classifiers import new_processor
    from hateful_memes.systems.retrieval import nearest_neighbours

    processor = new_processor(context.settings, images=True)
    return nearest_neighbours(context, TXTBERT.build(context).model.base_model, processor, context.settings.text_model)


MNN_BERT = replace(MNN_BASE, name="mnn-bert", title="MNN:BERT", options=TEXT_OPTIONS + IMAGE_OPTIONS, build=build)
