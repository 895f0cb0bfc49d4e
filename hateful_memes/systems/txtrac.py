"""TxtRAC: TxtBERT on the meme's words, then the most similar training text."""

from typing import TYPE_CHECKING

from hateful_memes.systems.declaration import TEXT_OPTIONS, System
from hateful_memes.systems.txtbert import TXTBERT

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem


def build(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.classifiers import untrained_text
    from hateful_memes.systems.retrieval import retrieval_augmented

    return retrieval_augmented(context, TXTBERT.build(context).model.base_model, untrained_text(context))


def go_on(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.retrieval import parent_with_more_texts

    return parent_with_more_texts(context)


TXTRAC = System("txtrac", "TxtRAC", ("text",), TEXT_OPTIONS, build, go_on=go_on, model_type="meme_rac", has_memory=True)
