"""Explanations of a model that has learnt the demo set point at what it learnt."""

import json

import pytest
import torch
from transformers import BertConfig, BertModel

import hateful_memes
from hateful_memes.data.demo import draw_demo_set
from scripts.benchmarks.explain_faithfulness import WORD_LABELS, measure
from tests.tiny import save_image_encoder, save_text_encoder, words_of


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    root = tmp_path_factory.mktemp("learnt")
    folder = draw_demo_set(root / "memes", memes=240)
    torch.manual_seed(0)
    text_model = save_text_encoder(root / "bert", words_of(folder))
    # The usual tiny encoder starts from large weights, so that untrained scores differ, and then hardly learns.
    config = BertConfig.from_pretrained(text_model, initializer_range=0.02, num_hidden_layers=1, hidden_size=32)
    BertModel(config).save_pretrained(text_model)
    encoders = {"text_model": text_model, "image_model": save_image_encoder(root / "densenet")}
    loop = {"recipe": "paper", "seed": 1, "epochs": 8, "batch_size": 16, "learning_rate": 4e-3}
    memes = hateful_memes.load_memes(folder, label_columns=["theme"])
    hateful_memes.train(memes, "imgbert", output_dir=root / "model", **encoders, **loop)
    return hateful_memes.pipeline(root / "model", precision="fp32"), folder


@pytest.fixture(params=["text", "picture"])
def side(request):
    return request.param


@pytest.fixture
def label(learnt, side):
    """A label that this side decides. A tiny model may give one word label to any text that lacks the other's words."""
    classify, folder = learnt
    wordless = {entry["label"]: entry["score"] for entry in classify({"image": folder / "img/00001.png", "text": ""})}
    return min(WORD_LABELS, key=wordless.get) if side == "text" else "leafy"


def test_the_top_parts_matter_most_and_are_those_that_decide_the_label(learnt, label):
    found = measure(*learnt, label, most=12)
    assert found["score"] > 0.6, "the model has not learnt the label"
    assert found["without_top"] < found["without_random"] - 0.05
    assert found["top_decides"] >= 0.75 > 2 * found["by_chance"]


def test_the_score_comes_from_the_side_that_decides_the_label(learnt, label, side):
    classify, folder = learnt
    rows = map(json.loads, (folder / "test.jsonl").read_text().splitlines())
    memes = [{"image": folder / row["img"], "text": row["text"]} for row in rows if label in row["theme"]][:6]
    sources = [found.sources for found in hateful_memes.explain(classify, memes, label=label)]
    deciding = sum(each.pop(side) for each in sources)
    assert deciding > 2 * abs(sum(sum(each.values()) for each in sources))
