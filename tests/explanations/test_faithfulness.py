"""Explanations of a model whose rule is known point at that rule. A trained one would learn what its seed allows."""

import json

import pytest
import torch

import hateful_memes
from hateful_memes.data.demo import FOOD, draw_demo_set
from hateful_memes.models.modeling_base import MemeOutput
from scripts.benchmarks.explain_faithfulness import measure

pytestmark = pytest.mark.parametrize(("label", "side"), [("tasty", "text"), ("leafy", "picture")])


@pytest.fixture(scope="module")
def ruled(checkpoint, tmp_path_factory):
    """An ImgBERT that gives `tasty` to a word for food, and `leafy` to green pixels."""
    classify = hateful_memes.pipeline(checkpoint("imgbert"), precision="fp32")
    model, processor = classify.model, classify.processor
    food = torch.tensor(processor.tokenizer.convert_tokens_to_ids(FOOD))
    mean, std = torch.tensor([processor.image_mean, processor.image_std])[..., None, None]

    def green_share(pixel_values):
        red, green, blue = (pixel_values * std + mean).unbind(1)
        return (green - torch.maximum(red, blue) > 0.2).float().mean((1, 2))[:, None]

    def by_rule(tokens, image_embeds):
        logits = torch.full((len(image_embeds), model.config.num_labels), -3.0)
        logits[:, model.config.label2id["tasty"]] += 6 * torch.isin(tokens["input_ids"], food).any(1)
        logits[:, model.config.label2id["leafy"]] += 50 * image_embeds[:, 0]
        return MemeOutput(logits=logits)

    model.image_encoder.forward, model.classify = green_share, by_rule
    return classify, draw_demo_set(tmp_path_factory.mktemp("ruled"), memes=160)


def test_the_top_parts_matter_most_and_are_those_that_decide_the_label(ruled, label, side):
    found = measure(*ruled, label, most=8)
    assert found["score"] > 0.8 and found["without_top"] < found["without_random"] - 0.3
    assert found["top_decides"] >= 0.75 > 2 * found["by_chance"]


def test_the_score_comes_from_the_side_that_decides_the_label(ruled, label, side):
    classify, folder = ruled
    rows = map(json.loads, (folder / "test.jsonl").read_text().splitlines())
    memes = [{"image": folder / row["img"], "text": row["text"]} for row in rows if label in row["theme"]][:3]
    for found in hateful_memes.explain(classify, memes, label=label):
        assert found.sources == pytest.approx({"text": 0, "picture": 0, side: found.score - found.baseline}, abs=1e-6)
        assert found.sources[side] > 0.5
