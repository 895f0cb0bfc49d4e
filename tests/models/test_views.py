import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.views import PADDING_PER_BATCH, TOKENS_PER_BATCH, Encoded, view_batches


@pytest.mark.parametrize("lengths", [[3], [2000, 2000, 3], [7] * 400, np.random.default_rng(0).integers(3, 90, 300)])
def test_batches_hold_every_view_once_with_little_padding(tiny, lengths):
    processor = MemeProcessor(AutoTokenizer.from_pretrained(tiny["text_model"]))
    memes = [Encoded([{"input_ids": [2] * length, "attention_mask": [1] * length}]) for length in lengths]
    batches = list(view_batches(processor, memes, torch.device("cpu")))
    assert sorted(owner for owners, _ in batches for owner in owners) == list(range(len(memes)))
    assert len(batches) <= 3 + len(memes) / 5
    for owners, inputs in batches:
        mask = inputs["attention_mask"]
        assert mask.sum(1).tolist() == [lengths[owner] for owner in owners]
        assert (mask == 0).sum() <= PADDING_PER_BATCH
        assert mask.numel() <= TOKENS_PER_BATCH or len(owners) == 1
