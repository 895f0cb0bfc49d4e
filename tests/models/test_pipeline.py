import json
import shutil
from itertools import count, islice

import numpy as np
import pytest
import torch
from PIL import Image

import hateful_memes
from hateful_memes import UserError
from hateful_memes.checkpoint.folder import load_checkpoint
from hateful_memes.models.meme import Meme
from tests.tiny import WINDOW


def scores(result):
    return np.array([entry["score"] for entry in result])


@pytest.fixture(scope="module")
def imgbert(checkpoint):
    return hateful_memes.pipeline(checkpoint("imgbert"), precision="fp32")


@pytest.fixture(scope="module")
def txtbert(checkpoint):
    return hateful_memes.pipeline(checkpoint("txtbert"), precision="fp32")


def test_every_word_of_a_long_text_is_in_a_window_with_the_caption(checkpoint):
    processor = load_checkpoint(checkpoint("captionbert")).processor
    words = np.random.default_rng(0).choice(["jazz", "pizza", "time", "for", "all"], 700).tolist()
    windows = [
        processor.tokenizer.convert_ids_to_tokens(w["input_ids"]) for w in processor.windows(" ".join(words), "long")
    ]
    assert all(len(window) <= WINDOW and window[-3:] == ["[SEP]", "long", "[SEP]"] for window in windows)
    texts = [window[1:-3] for window in windows]
    assert texts[0] + [word for text in texts[1:] for word in text[WINDOW // 8 :]] == words


def test_each_label_keeps_its_highest_score_over_windows(txtbert):
    text = "pizza " * 150 + "jazz " * 150
    with pytest.raises(UserError, match="longer than the model's window"):
        txtbert.processor(text=text)
    assert txtbert.processor(text=text, truncation=True)["input_ids"].shape == (1, WINDOW)
    each = txtbert.model(**txtbert.processor.pad(txtbert.processor.windows(text))).logits.sigmoid().detach()
    assert not torch.equal(each.amax(0), each[0])
    np.testing.assert_allclose(scores(txtbert({"text": text})), each.amax(0), atol=1e-5)


def test_each_label_keeps_its_highest_score_over_frames(imgbert, tmp_path):
    frames = [Image.new("RGB", (40, 40), colour) for colour in ("red", "blue", "white")]
    frames[0].save(tmp_path / "moving.gif", save_all=True, append_images=frames[1:])
    each = np.array([scores(imgbert({"image": frame, "text": "jazz"})) for frame in frames])
    assert not np.array_equal(each.max(0), each[0])
    np.testing.assert_allclose(
        scores(imgbert({"image": tmp_path / "moving.gif", "text": "jazz"})), each.max(0), atol=1e-5
    )


def test_a_special_token_in_a_meme_is_text(txtbert):
    ids = txtbert.processor(text="jazz [SEP] pizza")["input_ids"][0].tolist()
    assert ids.count(txtbert.processor.tokenizer.sep_token_id) == 1


def test_a_picture_is_resized_whole(imgbert):
    image = Image.new("RGB", (320, 32), "white")
    image.paste("black", (0, 0, 30, 32))
    pixels = imgbert.processor.resize([image])[0]
    assert (pixels[:, :, 0].max(), pixels[:, :, -1].min()) == (0, 255)


def test_text_is_read_from_a_bare_image_and_given_text_wins(imgbert, test_memes):
    image, text = test_memes[0]["image"], test_memes[0]["text"]
    read = imgbert(image)
    assert read[0]["text"].split() == text.split()
    np.testing.assert_allclose(scores(read), scores(imgbert({"image": image, "text": text})), atol=1e-6)
    wordless = imgbert({"image": image, "text": ""})
    assert "text" not in wordless[0]
    assert not np.allclose(scores(wordless), scores(read))


def test_a_checkpoint_that_wrote_its_captions_writes_them_again(checkpoint, test_memes):
    classify = hateful_memes.pipeline(checkpoint("captionbert"), precision="fp32")
    (written,) = classify.score([Meme(test_memes[0]["text"], test_memes[0]["image"])])
    assert written.caption_was_written
    given = classify({"text": written.meme.text, "caption": written.meme.caption})
    np.testing.assert_allclose(scores(given), written.probabilities, atol=1e-6)


def test_a_checkpoint_trained_on_supplied_captions_needs_them_or_a_captioner(demo_memes, tiny, test_memes, tmp_path):
    captioned = demo_memes.map(lambda row: {"caption": row["word"]})
    hateful_memes.train(captioned, "captionbert", output_dir=tmp_path, **tiny | {"captioner": None})
    meme = {"image": test_memes[0]["image"], "text": "jazz"}
    with pytest.raises(UserError, match="--captioner"):
        hateful_memes.pipeline(tmp_path)(meme)
    assert len(hateful_memes.pipeline(tmp_path, captioner=tiny["captioner"])(meme)) == 7


def test_an_endless_stream_gives_results(txtbert):
    assert len(list(islice(txtbert({"text": f"jazz {number}"} for number in count()), 600))) == 600


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"text": "jazz"}, "needs an image"),
        ("time for jazz", "bare string"),
        ({"image": Image.new("RGB", (9, 9)), "text": float("nan")}, "as a string"),
        ({"image": b"<html>", "text": "jazz"}, "image"),
        ({"image": Image.new("RGB", (9, 9)), "text": "a" * 20_001}, "20,000"),
    ],
)
def test_bad_input_is_named(imgbert, given, message):
    with pytest.raises(UserError, match=message):
        imgbert(given)


def test_the_registered_pipeline_takes_the_installed_code(checkpoint, test_memes, imgbert, tmp_path):
    import transformers

    folder = shutil.copytree(checkpoint("imgbert"), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    del config["custom_pipelines"]
    (folder / "config.json").write_text(json.dumps(config))
    classify = transformers.pipeline("meme-classification", model=str(folder))
    assert type(classify) is type(imgbert)
    assert classify(test_memes) == imgbert(test_memes)
