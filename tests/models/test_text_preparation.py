# ruff: noqa: RUF001
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hateful_memes
from hateful_memes.models.text_preparation import readable_text, undisguised
from tests.results import scores

DISGUISED = {
    "full width": "ｃａｋｅ",
    "zero-width space": "ca\u200bke",
    "soft hyphen and joiners": "c\xada\u200dk\u2060e",
    "small capitals": "ᴄᴀᴋᴇ",
    "Cyrillic vowels": "cаkе",
    "Cyrillic consonants": "сaкe",
    "Greek": "cαke",
    "struck through": "c\u0336a\u0336k\u0336e\u0336",
    "struck through after a joiner": "c\u200d\u0336ake",
    "squares": "🅲🅰\ufe0f🅺🅴",
    "mathematical": "𝓬𝓪𝓴𝓮",
}


@pytest.mark.parametrize("word", DISGUISED.values(), ids=DISGUISED)
def test_a_disguised_word_is_the_plain_word(word):
    assert readable_text(f"a little {word} as usual") == "a little cake as usual"


def test_a_word_made_wholly_of_lookalikes_is_latin_in_a_latin_text():
    assert readable_text("hot сосоа and САКЕ") == "hot cocoa and CAKE"


@pytest.mark.parametrize(
    "text",
    [
        "оса и сор на окне",
        "сор",
        "I said нет",
        "мой iPhone у окна",
        "ο καφές μου",
        "यह केक है",
        "bánh ngọt",
        "ışık",
        "蛋糕",
    ],
)
def test_other_alphabets_stay(text):
    assert readable_text(text) == text


def test_symbols_are_set_apart_from_words():
    assert readable_text("😂cake😀👍🏽pie★tea❤\ufe0f") == "😂 cake 😀 👍 🏽 pie ★ tea ❤"


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(st.text())
def test_any_text_gives_single_spaced_text(text):
    prepared = readable_text(text)
    assert prepared.encode() == " ".join(prepared.split()).encode()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("i l o v e c4k3", "i love cake"),
        ("c.a.k.e and p!zza!", "cake and pizza!"),
        ("he110 there", "hello there"),
        ("my 1st mp3 cost $20 in 2015", "my 1st mp3 cost $20 in 2015"),
        ("it's a b plan", "it's a b plan"),
    ],
)
def test_spaced_letters_and_leetspeak(text, meant):
    def tokenize(words):
        known = {"i", "love", "cake", "pizza", "hello", "mp3", "ist"}
        return [piece for word in words.split() for piece in ([word] if word in known else word)]

    assert undisguised(text, tokenize) == meant


@pytest.mark.parametrize("unit", ["я!", "!", "\u0336", "a!", "1", "a "])
def test_the_longest_repetitive_text_is_prepared(unit):
    """A pattern that searches the rest of the text from each character would keep this test from ending."""
    text = "a " + unit * (19_990 // len(unit)) + " c4k3"
    assert undisguised(readable_text(text), lambda word: word.replace("cake", "")).endswith(" cake")


def test_the_limit_holds_for_the_text_that_ligatures_stand_for():
    assert readable_text("ﬃ" * 6666) == "ffi" * 6666
    with pytest.raises(hateful_memes.UserError, match="20,001 characters"):
        readable_text("ﬃ" * 6667)


@pytest.mark.parametrize("system", ["txtbert", "fusion"])
def test_every_system_scores_the_word_behind_the_disguise(system, checkpoint, test_memes):
    classify, image = hateful_memes.pipeline(checkpoint(system), precision="fp32"), test_memes[0]["image"]
    texts = ["cake 😀", "cake😀", *(f"{word} 😀" for word in DISGUISED.values()), "jazz 😀"]
    plain, *disguised, other = scores(classify([{"image": image, "text": text} for text in texts]))
    np.testing.assert_allclose(disguised, [plain] * len(disguised), atol=1e-5)
    assert np.abs(other - plain).max() > 1e-4
