"""Which uploads are copies of a meme whose words are drawn on its picture."""

import io
import shutil

import numpy as np
import pytest
from numpy.random import default_rng
from PIL import Image, ImageDraw

import hateful_memes
from hateful_memes import add_to_memory
from hateful_memes.models.copy_rule import Compared, Copy, kind_of_copy
from hateful_memes.models.copy_search import CopySearch
from hateful_memes.models.copy_words import quotes, words
from hateful_memes.models.meme import Meme
from scripts.benchmarks import reposts

TOP, BOTTOM = "we all love cake", "on a sunny monday"
TEXT = f"{TOP} {BOTTOM}"


def photo(seed=0):
    rng = default_rng(seed)
    picture = Image.fromarray(rng.integers(40, 140, (4, 4, 3), np.uint8)).resize((400, 400), Image.Resampling.BICUBIC)
    for x, y, size in rng.integers((20, 100, 8), (340, 240, 50), (40, 3)):
        ImageDraw.Draw(picture).ellipse((x, y, x + size, y + size), tuple(rng.integers(256, size=3)))
    return picture


def drawn(top=TOP, bottom=BOTTOM, seed=0, ink="white"):
    picture = photo(seed)
    for height, line in (40, top), (350, bottom):
        ImageDraw.Draw(picture).text((200, height), line, ink, reposts.font(34), "mm")
    return picture


def animation(*frames):
    file = io.BytesIO()
    frames[0].save(file, "PNG", save_all=True, append_images=frames[1:], duration=500)
    return file.getvalue()


def kind(upload, original=None, text=TEXT):
    """With text that OCR could not read, so that the pictures alone decide."""
    unread = Compared(upload, "", text_was_read=True, unread=True)
    return kind_of_copy(Compared(original or reposts.saved(drawn(), 92), text), unread)


@pytest.fixture
def classify(checkpoint, tmp_path):
    return hateful_memes.pipeline(shutil.copytree(checkpoint("fusion"), tmp_path / "model"), precision="fp32")


def matches(classify, *memes):
    return [result[0].get("match") for result in classify(list(memes))]


@pytest.mark.parametrize("repost", [reposts.recompressed, reposts.halved, reposts.bordered, reposts.mirrored])
def test_a_repost_with_nothing_new_is_the_same(repost):
    assert kind(repost(drawn(), default_rng(0))) == Copy.SAME


@pytest.mark.parametrize("repost", [reposts.captioned, reposts.screenshot, reposts.watermarked, reposts.word_added])
def test_a_repost_with_more_words_is_an_edited_copy(repost):
    assert kind(repost(drawn(), default_rng(2))) == Copy.EDITED


@pytest.mark.parametrize(
    ("box", "expected"),
    [((12, 10, 390, 390), Copy.SAME), ((0, 38, 400, 400), Copy.EDITED), ((0, 80, 400, 400), Copy.NO)],
)
def test_a_crop_may_clip_the_words_but_not_cut_them_off(box, expected):
    assert kind(drawn().crop(box)) == expected


@pytest.mark.parametrize(
    "other",
    [drawn(top="we all hate cake"), drawn(bottom="during the winter"), drawn(bottom=""), photo(), drawn(seed=1)],
    ids=["a word changed", "a line changed", "a line dropped", "the template", "another picture"],
)
def test_another_meme_is_no_copy_even_where_its_text_is_unread(other):
    assert kind(other, text="") == Copy.NO


def test_one_other_letter_is_an_edit_even_where_ocr_misses_it():
    upload = Compared(drawn(top="we all love coke"), TEXT, text_was_read=True)
    assert kind_of_copy(Compared(drawn(), TEXT), upload) == Copy.EDITED


def test_a_small_word_on_a_busy_picture_is_an_edit_even_where_ocr_misses_it():
    busy = drawn()
    noise = default_rng(0).integers(256, size=(25, 50, 3), dtype=np.uint8)
    busy.paste(Image.fromarray(noise).resize((200, 100)), (100, 150))
    marked = busy.copy()
    ImageDraw.Draw(marked).text((170, 190), "not", "white", reposts.font(14))
    assert kind_of_copy(Compared(busy, TEXT), Compared(marked, TEXT, text_was_read=True)) == Copy.EDITED


def test_a_speck_is_a_copy_of_nothing():
    assert kind(drawn(top="we all hate cake").resize((6, 6))) == Copy.NO


def test_faint_words_count_too():
    assert kind(drawn(top="we all hate cake", ink="#999"), reposts.saved(drawn(ink="#999")), text="") == Copy.NO
    marked = drawn()
    ImageDraw.Draw(marked).text((8, 380), "not", tuple(np.add(marked.getpixel((16, 388)), 30)), reposts.font(14))
    assert kind(marked) == Copy.EDITED


def test_every_frame_counts():
    first, second, third = drawn(), drawn(seed=1), drawn(seed=2)
    assert kind(animation(second, first)) == Copy.EDITED
    assert kind(animation(first, second), animation(first, second)) == Copy.SAME
    assert kind(animation(first, third), animation(first, second)) == Copy.NO


@pytest.mark.parametrize("size", [(1, 1), (3, 700), (60_000, 2)])
def test_a_picture_of_any_shape_is_the_same_as_itself(size, classify):
    meme = {"image": Image.new("RGB", size, "teal"), "text": "cake"}
    ids = add_to_memory(classify, [{**meme, "labels": []}])
    assert matches(classify, meme, {**meme, "image": drawn()}) == [*ids, None]
    assert kind_of_copy(Compared(meme["image"], "cake"), Compared(drawn(), "cake")) == Copy.NO


@pytest.mark.parametrize(
    ("whole", "expected"),
    [
        ("Look: WE  L0VE pancakes! 3 likes", True),
        ("welove pancokes", True),
        ("we live pancakes", False),
        ("we never love pancakes", False),
        ("we love", False),
        ("awe love pancakes", False),
    ],
)
def test_words_are_compared_as_words(whole, expected):
    assert quotes(whole, "we love pancakes") == expected


def test_signs_that_change_a_meaning_are_words():
    assert len({tuple(words(text)) for text in ("we can", "We can!", "we can't", "(((we))) can", "we can 🍰")}) == 4


def test_a_hateful_label_follows_into_a_screenshot_and_a_harmless_one_does_not(classify):
    uploads = [
        reposts.halved(drawn(), None),
        reposts.screenshot(drawn(), default_rng(0)),
        drawn(top="we all love soup"),
    ]
    own = classify(uploads[1])
    (id_,) = add_to_memory(classify, [{"image": drawn(), "labels": ["picnic"]}])
    assert matches(classify, *uploads) == [id_, id_, None]
    for before, after in zip(own, classify(uploads[1]), strict=True):  # More words may deserve more labels.
        assert after["score"] == pytest.approx(1 if after["label"] == "picnic" else before["score"], abs=1e-5)
    assert add_to_memory(classify, [{"image": drawn(), "labels": []}]) == [id_]
    assert matches(classify, *uploads) == [id_, None, None]


def test_a_harmless_label_covers_no_word_that_comes_beside_the_picture(classify):
    (id_,) = add_to_memory(classify, [{"image": drawn(), "text": TEXT, "labels": []}])
    texts = TEXT.upper(), f"{TEXT} and pizza", TEXT.replace("sunny", "funny"), TOP
    assert matches(classify, *({"image": drawn(), "text": text} for text in texts)) == [id_, None, None, None]

    opened = classify.preprocess(Meme(image=drawn()))
    opened.prediction.meme = Meme(f"{opened.prediction.meme.text} and pizza", drawn())
    assert classify.forward([opened])[0].match is None


def test_a_meme_with_corrected_text_matches_its_own_file(classify):
    ids = add_to_memory(classify, [{"image": drawn(), "text": "what OCR should have read", "labels": []}])
    assert matches(classify, drawn()) == ids


def test_a_meme_is_found_among_many_that_look_almost_the_same(classify):
    memes = [{"image": drawn(top=f"we all love {food}"), "text": ""} for food in ("jam", "tea", "pie", "ham", "figs")]
    ids = add_to_memory(classify, [{**meme, "labels": []} for meme in memes])
    assert matches(classify, *memes) == ids


def test_a_decision_holds_at_any_threshold(classify):
    """The best F1 of a weak MNN can lie below its lowest score, and a promised rate above its highest."""
    add_to_memory(classify, [{"image": drawn(), "text": TEXT, "labels": ["picnic"]}])
    classify.model.config.thresholds = [1 - 5e-7, *[5e-7] * (classify.model.config.num_labels - 1)]
    assert hateful_memes.explain(classify, {"image": drawn(), "text": TEXT}).flags == ["picnic"]


def test_a_cleared_screenshot_outranks_the_meme_in_it(classify):
    quoted = reposts.captioned(drawn(), default_rng(0))
    cleared, flagged = add_to_memory(
        classify, [{"image": quoted, "labels": []}, {"image": drawn(), "labels": ["picnic"]}]
    )
    assert matches(classify, quoted, drawn()) == [cleared, flagged]


def test_an_explanation_names_its_match_first(classify):
    (id_,) = add_to_memory(classify, [{"image": drawn(), "text": TEXT, "labels": ["picnic"]}])
    found = hateful_memes.explain(classify, {"image": drawn(), "text": TEXT})
    assert list(found.to_json().items())[1] == ("match", id_)
    assert (found.neighbours[0].id, found.neighbours[0].labels, found.neighbours[0].added) == (id_, ["picnic"], True)


def test_only_copies_with_the_same_words_are_grouped(classify):
    memes = [Meme(TEXT, drawn(seed=seed)) for seed in range(3)]
    search = CopySearch(lambda name: (memes[name].image, TEXT))
    for name, prediction in enumerate(classify.score(memes)):
        assert search.original_of(prediction) is None
        search.add(name, prediction.key)
    small, captioned = classify.score(
        Meme(TEXT, repost(drawn(seed=1), default_rng(0))) for repost in (reposts.halved, reposts.captioned)
    )
    assert (search.original_of(small), search.original_of(captioned)) == (1, None)
    search.remove(1)
    assert search.original_of(small) is None
