"""The memory, MNN's rule and RAC's retrieval."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import normalize

import hateful_memes
from hateful_memes.checkpoint.folder import load_checkpoint
from hateful_memes.models import memory as memory_module
from hateful_memes.models.labels import Task
from hateful_memes.models.memory import Memory
from hateful_memes.models.modeling_mnn import MnnModel
from hateful_memes.models.modeling_rac import RacModel
from hateful_memes.systems.pretrained import image_encoder


@pytest.fixture
def mnn(tiny):
    """Three memes in two dimensions. Each token is a word whose vector is the text's."""
    words = torch.tensor([[0.0, 0], [0.6, 0.8], [1, 0], [-0.6, -0.8]])
    model = MnnModel.from_encoders(
        [Task("fruit", ("apple", "pear", "plum", "fig"))],
        nn.Embedding.from_pretrained(words),
        image_encoder(tiny["image_model"]),
    )
    columns = {
        "image": torch.tensor([[1.0, 0], [0, 1], [0.6, -0.8]]),
        "text": torch.tensor([[1.0, 0], [0, 1], [0.96, -0.28]]),
        "labels": torch.tensor([[1.0, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]]),
    }
    model.memory.fill([1, 2, 3], ["a", "b", "c"], columns)
    return model.eval()


@pytest.mark.parametrize(
    ("image", "word", "neighbours", "expected"),
    [
        # The picture is meme 0's at 24/25 and the text meme 1's at 0.8: apple is on both, pear and plum on one each.
        ([24.0, 7], 1, [0, 1], [1, 0.96, 0.8, 0]),
        # Both neighbours are meme 0.
        ([24.0, 7], 2, [0, 0], [1, 1, 0, 0]),
        # The nearest text, meme 2's, has a cosine of -0.352, so its fig gets 0.
        ([5.0, 12], 3, [1, 2], [12 / 13, 0, 12 / 13, 0]),
        # A text with no known word has no neighbour, so it agrees with nothing.
        ([24.0, 7], 0, [0, 0], [0.96, 0.96, 0, 0]),
    ],
)
def test_mnn_rule_against_values_worked_out_by_hand(mnn, image, word, neighbours, expected):
    output = mnn(input_ids=torch.tensor([[word]]), image_embeds=torch.tensor([image]))
    assert output.neighbours.tolist() == [neighbours]
    np.testing.assert_allclose(output.logits.sigmoid()[0], expected, atol=1e-5)


@pytest.mark.parametrize("k", [1, 5])
def test_search_in_chunks_is_exact(monkeypatch, k):
    monkeypatch.setattr(memory_module, "SEARCH_CHUNK", 7)
    generator = torch.Generator().manual_seed(0)
    keys, queries = normalize(torch.randn(30, 8, generator=generator)), torch.randn(9, 8, generator=generator)
    memory = Memory()
    memory.fill(range(30), [""] * 30, {"text": keys})
    with torch.autocast("cpu", torch.bfloat16):
        cosines, rows = memory.search("text", queries, k)
    expected = (normalize(queries) @ keys.T).topk(k)
    assert torch.equal(rows, expected.indices)
    torch.testing.assert_close(cosines, expected.values)


def test_a_training_meme_retrieves_its_nearest_other_and_never_itself(demo_memes, tiny, tmp_path, monkeypatch):
    long = " ".join(demo_memes["train"]["text"])  # A meme with several windows has several rows to avoid.
    memes = {**demo_memes, "train": demo_memes["train"].map(lambda row: {"text": long} if row["id"] == 5 else {})}
    seen, classify = [], RacModel.classify

    def watched(model, tokens, image_embeds):
        output = classify(model, tokens, image_embeds)
        if model.training:
            query = model.text_encoder({name: value for name, value in tokens.items() if name != "neighbours"})
            seen.extend(
                zip(model.memory.similarities("text", query, slice(None)), output.neighbours[:, 0], strict=True)
            )
        return output

    monkeypatch.setattr(RacModel, "classify", watched)
    hateful_memes.train(memes, "txtrac", output_dir=tmp_path, **tiny)
    ids = np.array(load_checkpoint(tmp_path).model.memory.ids)
    assert len(set(demo_memes["train"]["text"])) == 42 < len(ids)
    assert len(seen) == 2 * 42
    for cosines, row in seen:
        others = ids != ids[cosines.argmax()]
        assert others[row]
        assert cosines[row] > cosines[others].max() - 0.01


def test_rac_in_training_mode_passes_over_the_meme_itself(checkpoint):
    rac = load_checkpoint(checkpoint("txtrac"))
    inputs = rac.processor(text=rac.model.memory.texts, return_tensors="pt")
    rows = torch.arange(len(rac.model.memory))
    assert torch.equal(rac.model(**inputs).neighbours[:, 0], rows)
    assert (rac.model.train()(**inputs).neighbours[:, 0] != rows).all()


def test_rac_reads_the_text_then_the_retrieved_text(checkpoint):
    rac = load_checkpoint(checkpoint("txtrac"))
    texts = ["jazz", "time for pizza all weekend long", ""]
    output = rac.model(**rac.processor(text=texts, return_tensors="pt"))
    retrieved = [rac.model.memory.texts[row] for row in output.neighbours[:, 0]]
    pairs = rac.processor.tokenizer(texts, retrieved, padding=True, return_tensors="pt")
    torch.testing.assert_close(output.logits, rac.model.classifier(**pairs).logits)
