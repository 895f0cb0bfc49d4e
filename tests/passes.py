"""Counting the pictures and texts that a model really encodes."""

from collections import Counter

from hateful_memes.models.encoders import is_encoder


def count_passes(model):
    """A counter that grows by the rows of each batch, under the name of the pretrained encoder that ran it."""
    passes = Counter()
    for name, encoder in model.named_modules():
        if is_encoder(encoder):
            first_layer = next(layer for layer in encoder.modules() if list(layer.parameters(recurse=False)))
            first_layer.register_forward_hook(lambda _, __, output, name=name: passes.update({name: len(output)}))
    return passes
