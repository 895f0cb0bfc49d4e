"""Which lines the network may have misread, and which of those matter.

Stars, logos and blurred signs are found as lines too, in about one meme of five. So a doubtful line counts only if it
looks like text, and is either long or a fair share of all the text.
"""

import re
import unicodedata
from collections.abc import Iterable

from .ocr_lines import Line

SURE = 0.94
LEGIBLE = 0.87

# The network has too few Greek letters, and takes Hebrew's square ones for noughts.
_HALF_KNOWN = re.compile(r"[\u0391-\u03c9].*[\u0391-\u03c9]|^[0 ]{7,}$")
_ORNAMENT = re.compile("[★☆⭐]")
# It also drops most of the Vietnamese vowels that have two marks, and is sure of what is left.
_SYLLABLE = re.compile(r"(ngh?|nh|ch|gh|kh|ph|qu|th|tr|[bcdđghklmnprstvx])?[aeiouy]{0,3}(ch|ng|nh|[cmnpt])?")
_VIETNAMESE = re.compile(r"[đơư]|\b(ng|nh|kh|ph|th)[a-z]?[à-ỹ]|[à-ỹ](ng|nh)\b|\b(ph|th|tr|nh|ng)[cmnpt]?\b")


def share(some: Iterable[Line], lines: list[Line]) -> float:
    """How much of the picture's text those lines are, by length."""
    return sum(max(line.size) for line in some) / max(1, sum(max(line.size) for line in lines))


def is_doubtful(line: Line) -> bool:
    return line.confidence < SURE or is_misread(line)


def is_misread(line: Line) -> bool:
    return line.confidence < LEGIBLE or line.passed_over > 3 or bool(_HALF_KNOWN.search(line.text))


def lost_lines(lines: list[Line]) -> list[Line]:
    """The lines without which the picture cannot be said to have been read, longest first."""
    misread = [line for line in _like_text(lines, 0.7) if is_misread(line) and not _is_blurred_latin(line)]
    has_letters_enough = sum(line.length for line in misread) >= 0.1 * sum(line.length for line in lines)
    if share(misread, lines) >= 0.2 and has_letters_enough:
        return misread
    return [line for line in misread if line.length >= (4 if line.confidence < 0.75 else 6) and line.likeness >= 0.75]


def suspect_lines(lines: list[Line]) -> list[Line]:
    """The lines that are worth the time of a second reading, longest first."""
    doubtful = [line for line in _like_text(lines, 0.75) if is_doubtful(line)]
    return lost_lines(lines) or (doubtful if share(doubtful, lines) >= 0.4 else [])


def vietnamese_lines(lines: list[Line]) -> list[Line]:
    """The lines that consist of Vietnamese syllables, if their spelling fits no other language."""
    fitting = [line for line in lines if (words := _bare_words(line.text)) and all(map(_SYLLABLE.fullmatch, words))]
    text = " ".join(line.text for line in fitting).lower()
    is_vietnamese = len(text.split()) >= 3 and re.search("[à-ư]", text) and _VIETNAMESE.search(text)
    return fitting if is_vietnamese else []


def _is_blurred_latin(line: Line) -> bool:
    """The network is never sure of tiny type, but gives a letter for each shape. In other scripts it gives few."""
    return min(line.size) < 16 and len(line.text) >= 1.5 * line.length


def _bare_words(text: str) -> list[str]:
    letters = (letter for letter in unicodedata.normalize("NFD", text.lower()) if not unicodedata.combining(letter))
    return re.findall(r"[^\W\d]+", "".join(letters))


def _like_text(lines: list[Line], likeness: float) -> list[Line]:
    alike = [line for line in lines if line.likeness >= likeness and (line.turn or line.size[0] >= 1.4 * line.size[1])]
    return sorted((line for line in alike if not _ORNAMENT.search(line.text)), key=lambda line: -max(line.size))
