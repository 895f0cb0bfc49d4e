import base64
import io

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import Dataset
from PIL import Image
from transformers.pipelines.pt_utils import KeyDataset

import hateful_memes
from hateful_memes import UserError
from hateful_memes.models.images import image_bytes
from hateful_memes.models.meme import Meme
from tests.results import scores

PIXELS = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
FILE = image_bytes(Image.fromarray(PIXELS))
COLUMNS = {"image": [FILE, FILE], "text": ["we love cake", "time for jazz"]}


@pytest.fixture(scope="module")
def classify(checkpoint):
    return hateful_memes.pipeline(checkpoint("fusion"), precision="fp32")


@pytest.mark.parametrize(
    "form",
    [
        lambda: PIXELS,
        lambda: torch.from_numpy(PIXELS).permute(2, 0, 1) / 255,
        lambda: io.BytesIO(FILE),
        lambda: base64.b64encode(FILE).decode(),
        lambda: f"data:image/png;base64,{base64.b64encode(FILE).decode()}",
    ],
    ids=["array", "tensor", "file object", "base64", "data URL"],
)
def test_an_image_in_any_form_is_one_meme(form, classify):
    assert classify({"image": form(), "text": "cake"}) == classify({"image": FILE, "text": "cake"})
    assert classify(form()) == classify(FILE)


def test_tables_of_memes_give_a_result_for_each_row(classify):
    expected = classify([{"image": FILE, "text": text} for text in COLUMNS["text"]])
    assert classify(COLUMNS) == classify(pd.DataFrame(COLUMNS)) == expected
    mapped = Dataset.from_dict(COLUMNS).map(
        lambda batch: {"scores": scores(classify(batch))}, batched=True, new_fingerprint="scored"
    )
    np.testing.assert_allclose(mapped["scores"], scores(expected))
    assert list(classify(KeyDataset(Dataset.from_dict(COLUMNS), "image"))) == classify([FILE, FILE])


def test_a_key_dataset_of_texts_is_not_taken_for_paths(checkpoint):
    classify = hateful_memes.pipeline(checkpoint("txtbert"), precision="fp32")
    assert list(classify(KeyDataset(Dataset.from_dict(COLUMNS), "text"))) == classify({"text": COLUMNS["text"]})


def test_top_k_keeps_the_highest_labels(classify):
    meme = {"image": FILE, "text": "cake"}
    assert classify(meme, top_k=None) == classify(meme)
    assert list(scores(classify(meme, top_k=2))) == sorted(scores(classify(meme)), reverse=True)[:2]


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (PIXELS / 127.5 - 1, {}, "before it is normalised"),
        ({"image": FILE, "text": ["a", "b"]}, {}, "lists of one length"),
        ("a" * 80, {}, "bare string"),
        (FILE, {"top_k": 0}, "top_k"),
    ],
    ids=["normalised", "ragged", "no base64", "top_k"],
)
def test_mistakes_are_named(given, options, message, classify):
    with pytest.raises(UserError, match=message):
        classify(given, **options)


def test_a_picture_that_cannot_be_resized_costs_only_its_row(classify, monkeypatch):
    def resize(frames, usual=classify.processor.resize):
        if frames[0].height == 1:
            raise MemoryError
        return usual(frames)

    monkeypatch.setattr(classify.processor, "resize", resize)
    thin, usual = classify.score([Meme("cake", Image.new("RGB", (70, 1))), Meme("cake", FILE)])
    assert ("more usual shape" in thin.meme.error, usual.meme.error) == (True, None)
