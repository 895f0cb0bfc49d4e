import json
import shutil

import pytest
import torch
import transformers
from PIL import Image

from hateful_memes.models import captions
from hateful_memes.models.captions import MAX_NEW_TOKENS, Captioner
from hateful_memes.models.errors import UserError
from tests.tiny_captioner import WORDS, save_tiny_captioner

IMAGES = [Image.new("RGB", (50, 90), "red"), Image.new("RGB", (200, 40), "blue"), Image.new("RGB", (8, 8), "white")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_captioner(tmp_path_factory.mktemp("captioner"))


@pytest.fixture(scope="module")
def captioner(folder):
    return Captioner(str(folder))


def test_a_caption_depends_on_its_picture_and_not_on_its_batch(captioner, monkeypatch):
    together = captioner(IMAGES)
    assert len(set(together)) == 3
    monkeypatch.setattr(captions, "BATCH_SIZE", 1)
    assert captioner(IMAGES) == together
    assert captioner([]) == []


def test_a_caption_holds_only_the_new_words(captioner):
    words = captioner(IMAGES[:1])[0].split()
    assert len(words) == MAX_NEW_TOKENS
    assert set(words) <= set(WORDS)


def test_pictures_are_not_split_into_tiles(captioner):
    assert captioner._inputs(IMAGES)["pixel_values"].shape[:2] == (3, 1)


@pytest.mark.parametrize(
    ("generated", "caption"),
    [(" A red\nboat. It is on a", "A red boat."), ("Mr. Sun at 3.5 miles", "Mr. Sun at 3.5 miles"), ("", "")],
)
def test_only_the_first_sentence_is_kept(generated, caption):
    assert captions._first_sentence(generated) == caption


def test_a_model_without_a_chat_template_captions_unprompted(tmp_path):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    images = transformers.BlipImageProcessor(size={"height": 16, "width": 16})
    transformers.BlipProcessor(images, tokenizer).save_pretrained(tmp_path)
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BlipConfig(
        text_config={**small, "vocab_size": len(tokens), "bos_token_id": 2, "sep_token_id": 3},
        vision_config={**small, "image_size": 16, "patch_size": 8},
    )
    model = transformers.BlipForConditionalGeneration(config)
    model.text_decoder.cls.predictions.bias.data[tokens.index("boat")] = 100
    model.to(torch.bfloat16).save_pretrained(tmp_path)

    captioner = Captioner(str(tmp_path))
    assert captioner.model.dtype == torch.float32
    assert [set(caption.split()) for caption in captioner(IMAGES)] == [{"boat"}] * 3


def test_another_kind_of_model_is_refused(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="Expected an image-text-to-text model"):
        Captioner(str(tmp_path))


def test_a_captioners_own_code_is_never_run(folder, tmp_path):
    custom = shutil.copytree(folder, tmp_path / "custom")
    (custom / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    auto_map = {"AutoConfig": "own.Config", "AutoModelForImageTextToText": "own.Model"}
    (custom / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": auto_map}))
    with pytest.raises(UserError, match="custom code"):
        Captioner(str(custom), trust_remote_code=True)
    assert not (tmp_path / "ran").exists()
