"""Compares two memes' words as words: by their letters, allowing for OCR's mistakes, and never by their meaning."""

import re
import unicodedata
from difflib import SequenceMatcher
from itertools import accumulate

from .meme import plain_text

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, where each character counts as a word.
LONG_WORD = 6  # From this many letters, one may be misread. In a shorter word, another letter makes another word.

WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_LOOKALIKES = str.maketrans("01l|5", "oiiis", "'\u2019")
_PUNCTUATION = re.compile('[-.,:;!?"\u201c\u201d\u3001\u3002]')  # Brackets and emoji can change what a text says.


def words(text: str) -> list[str]:
    """The words, without case, punctuation and the differences that OCR cannot see, as between `l`, `I` and `1`."""
    return WORD.findall(_PUNCTUATION.sub(" ", plain_text(text).casefold().translate(_LOOKALIKES)))


def trigrams(text: str) -> set[str]:
    """Every three letters in a row. Spaces and accents are left out, since OCR often loses them."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFD", "".join(words(text)))))
    return {letters[start : start + 3] for start in range(max(len(letters) - 2, bool(letters)))}


def overlap(part: str, whole: str) -> float:
    """Roughly the share of `part` that is in `whole`, in any order. All of an empty text is."""
    wanted = trigrams(part)
    return len(wanted & trigrams(whole)) / len(wanted) if wanted else 1.0


def quotes(whole: str, part: str) -> bool:
    """Whether `whole` has the words of `part` in a row, with none changed, dropped or put between them."""
    found = words(whole)
    letters, boundaries = "".join(found), {0, *accumulate(map(len, found))}
    ends = boundaries
    for word in words(part):
        lengths = range(len(word) - 1, len(word) + 2) if len(word) >= LONG_WORD else [len(word)]
        ends = {end + length for end in ends for length in lengths if _reads_as(letters[end : end + length], word)}
    return not ends.isdisjoint(boundaries)


def _reads_as(letters: str, word: str) -> bool:
    if letters == word or len(word) < LONG_WORD or len(set(word) - set(letters)) > 1:
        return letters == word
    shared = sum(block.size for block in SequenceMatcher(None, letters, word, autojunk=False).get_matching_blocks())
    return shared >= max(len(letters), len(word)) - 1
