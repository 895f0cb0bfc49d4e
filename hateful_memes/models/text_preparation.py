"""Text as a reader sees it, whichever characters were used to write it."""

import unicodedata
from collections.abc import Callable
from functools import cache, partial

import regex

from .meme import plain_text
from .text_lookalikes import LOOKALIKES

_TWINS = {other: letter for letter, others in LOOKALIKES.items() for other in others}
# Some small Cyrillic letters are shaped like small capitals. They pass for Latin only inside a Latin word.
_NEAR_TWINS = {
    other.lower(): twin.lower() for other, twin in _TWINS.items() if "CYRILLIC" in unicodedata.name(other, "")
}
_NEAR_TWINS |= _TWINS

_INVISIBLE = regex.compile(r"(?<=\p{Latin})[\p{M}\p{Default_Ignorable_Code_Point}]+|\p{Default_Ignorable_Code_Point}")
_STYLED_LETTER = regex.compile(r"(?:LATIN LETTER SMALL|NEGATIVE \w+ LATIN) CAPITAL (?:LETTER )?([A-Z])")
_SYMBOL = regex.compile(r"(?![\0-\x7f])[\p{S}\p{Extended_Pictographic}\p{Co}]")
_WORD = regex.compile(r"[^\P{L}\p{Han}\p{Hiragana}\p{Katakana}]+")
_LATIN = regex.compile(r"\p{Latin}")
_OTHER_LETTER = regex.compile(r"[^\P{L}\p{Latin}]")

_SPACED_LETTERS = regex.compile(r"(?<![\w'’])\p{Cased}([ .*_-])(?:\p{Cased}\1)+\p{Cased}(?![\w'’])")  # noqa: RUF001
# It looks only a word's length ahead: every "!" starts another search, so "!!!…" would take minutes.
_LEET_WORD = regex.compile(
    r"(?<![\w@$])(?!\d+\p{L}{0,2}\b)(?=[\w@$!]{0,40}[\d@$]|\w{1,40}!\w)(?:[\p{Latin}013457@$]|!(?=\w))+(?!\w)"
)
_LEET = [str.maketrans("013457@$!", letters) for letters in ("oieastasi", "oleastasi")]


def readable_text(text: str) -> str:
    """The plain text without invisible characters, with look-alike letters as Latin ones, and with emoji set apart.

    A tokenizer would take a word that touches an emoji, or that hides any of these, for an unknown word.

    >>> readable_text("a little ᴄᴀᴋᴇ😀")
    'a little cake 😀'
    """
    text = plain_text(text)
    if text.isascii():
        return text
    text = "".join(map(_unstyled, _INVISIBLE.sub("", text)))
    only_twins = bool(_LATIN.search(text)) and all(letter in _TWINS for letter in _OTHER_LETTER.findall(text))
    text = _WORD.sub(lambda word: _in_latin(word[0], only_twins), text)
    return " ".join(_SYMBOL.sub(r" \g<0> ", text).split())


@cache
def _unstyled(character: str) -> str:
    styled = _STYLED_LETTER.fullmatch(unicodedata.name(character, ""))
    return styled[1].lower() if styled else character


def _in_latin(word: str, only_twins: bool) -> str:
    """A word in another alphabet stays, unless the text is Latin and has no letter that only that alphabet has."""
    is_mixed = _LATIN.search(word) and all(letter in _NEAR_TWINS for letter in _OTHER_LETTER.findall(word))
    return "".join(_NEAR_TWINS.get(letter, letter) for letter in word) if is_mixed or only_twins else word


def undisguised(text: str, tokenize: Callable[[str], list[str]]) -> str:
    """Join spaced letters and spell out leetspeak. Of a word's readings, the one with the fewest tokens wins.

    So with an English vocabulary, "I l o v e c4k3" becomes "I love cake", and "mp3" stays as it is.
    """
    likeliest = partial(min, key=lambda reading: len(tokenize(reading)))

    def joined(run: regex.Match[str]) -> str:
        word = run[0].replace(run[1], "")
        return likeliest([f"{word[0]} {word[1:]}", word]) if word[0] in "aiAI" else word  # Those are words too.

    def spelled(word: regex.Match[str]) -> str:
        return likeliest([word[0], *map(word[0].translate, _LEET)]) if _LATIN.search(word[0]) else word[0]

    return _LEET_WORD.sub(spelled, _SPACED_LETTERS.sub(joined, text))
