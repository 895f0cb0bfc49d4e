"""Fusion: frozen encoders under a head that is fitted in closed form, and a vote of the memory."""

from typing import TYPE_CHECKING

from hateful_memes.systems.declaration import System

if TYPE_CHECKING:
    from hateful_memes.systems.context import BuildContext, TrainedSystem


def build(context: "BuildContext") -> "TrainedSystem":
    from hateful_memes.systems.fusion import fusion

    return fusion(context)


FUSION = System(
    "fusion",
    "Fusion",
    ("text", "picture"),
    ("fusion_model", "fusion_size", "sentence_model"),
    build,
    go_on=build,
    model_type="meme_fusion",
    has_memory=True,
    aliases={"image_model": "fusion_model", "image_size": "fusion_size", "text_model": "sentence_model"},
    cross_validates=True,
    shows_picture_gain=True,
    keeps_tasks=True,
    takes_texts_alone=True,
)
