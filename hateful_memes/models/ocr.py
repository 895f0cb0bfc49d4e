"""The words on an image, in reading order.

A network reads every line first, which is all that most memes need. Lines that it could not read are tried mirrored and
upside down, and then in other scripts. What is still left makes the picture `unread`.
"""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from PIL import Image

from .image_frames import Frames
from .ocr_doubts import LEGIBLE, is_doubtful, is_misread, lost_lines, share, suspect_lines, vietnamese_lines
from .ocr_lines import FLIPS, Line, in_reading_order
from .ocr_networks import THREADS, find_lines, find_small_print, read_line
from .ocr_tesseract import CONVINCING, TRUSTED, USABLE, VIETNAMESE, flip_of, installed, read_as, script_of

OCR_VERSION = "pp-ocrv6-small-3"  # part of cache keys: change it with anything that changes what is read

MIN_CONFIDENCE = 0.5  # below this, the network's reading is noise
WIDENED = 1.5  # very narrow type must be stretched to be read
MAX_SCRIPT_SEARCHES = 3  # in one frame

_ONLY_GREEK = re.compile("[ΣΩΞΘΨ]")  # Tesseract would find a Cyrillic twin for every other capital
_CYRILLIC_TWINS = re.compile(r"[ABCEHKMOPTXYaceopxy\W\d]+")


class Reading(NamedTuple):
    """`unread` says that the picture also holds text that could not be read."""

    text: str
    unread: bool = False


def ocr_identity() -> str:
    """For cache keys: what is read also depends on which of Tesseract's data are installed."""
    return " ".join([OCR_VERSION, *sorted(installed())])


def read_text(frames: Sequence[Image.Image]) -> str:
    """The words on RGB frames, joined by spaces, or "" if there are none. A line on several frames is given once."""
    return read_picture(frames).text


def read_picture(frames: Sequence[Image.Image]) -> Reading:
    """The words as `read_text` gives them, and whether others were left unread. Threads may call it at once."""
    texts: list[str] = []
    unread, with_news = False, 0
    for frame in frames:
        lines, earlier = read_lines(frame), set(map(_letters, texts))
        new = [line for line in lines if line.text and _letters(line.text) not in earlier]
        texts += [line.text for line in new]
        with_news += any(line.length >= 2 and not is_doubtful(line) for line in new)
        unread |= any(line.unread for line in lines)
    if isinstance(frames, Frames):  # where nearly every frame had new words, so had those that were left out
        unread |= frames.cut_short or (frames.sampled and with_news >= 0.75 * len(frames))
    return Reading(" ".join(texts), unread)


def read_lines(frame: Image.Image) -> list[Line]:
    """Every line that was found, in reading order and then those without text. Boxes are in the frame's pixels."""
    lines = _found_and_read(frame, find_lines)
    if any(line.text or line.unread for line in lines):
        return lines
    return _found_and_read(frame, find_small_print) or lines


def _found_and_read(frame: Image.Image, find: Callable[[Image.Image], list[Line]]) -> list[Line]:
    lines = _read_by_network(frame, find(frame))
    flipped = [line for line in lines if line.flip is not None]
    as_they_stand = [line for line in lines if line.flip is None and not is_doubtful(line)]
    if share(flipped, lines) > 2 * share(as_they_stand, lines):
        flip = flipped[0].flip
    else:
        lines = _finished(frame, lines)
        unread = [line for line in lines if line.unread]
        flip = flip_of(frame, max(unread, key=lambda line: line.size), [*FLIPS]) if share(unread, lines) > 0.5 else None
    if flip is None:
        return lines
    upright = frame.transpose(flip)  # read afresh, so that a mirrored copy gives the very words of its original
    lines = _finished(upright, _read_by_network(upright, find(upright)))
    return [line.flipped(flip, frame.size) for line in lines]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold())) or text


def _read_by_network(frame: Image.Image, found: list[Line]) -> list[Line]:
    lines = _read_all(frame, found)
    widened = {line: read_line(frame, line, stretch=WIDENED) for line in suspect_lines(lines)[:4] if line.text}
    narrow = {line: wide for line, wide in widened.items() if len(wide.text) >= 2.5 * line.length}
    better = {line: wide for line, wide in narrow.items() if not is_doubtful(wide)}
    return _unflipped(frame, [better.get(line, line) for line in lines])


def _read_all(frame: Image.Image, lines: list[Line], flip: Image.Transpose | None = None) -> list[Line]:
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(partial(read_line, frame, flip=flip), lines))


def _unflipped(frame: Image.Image, lines: list[Line]) -> list[Line]:
    """If a flip makes one of the longest suspect lines readable, it is tried on all."""
    for suspect in suspect_lines(lines)[:2]:
        best = max((read_line(frame, suspect, flip) for flip in FLIPS), key=lambda line: line.confidence)
        if _reads_better(best, suspect) and not is_doubtful(best):
            pairs = zip(lines, _read_all(frame, lines, best.flip), strict=True)
            return [flipped if _reads_better(flipped, line) else line for line, flipped in pairs]
    return lines


def _reads_better(flipped: Line, line: Line) -> bool:
    is_a_word = sum(map(str.isalpha, flipped.text)) >= max(2, flipped.length / 2)
    return is_a_word and not is_misread(flipped) and flipped.confidence > line.confidence + 0.03


def _finished(frame: Image.Image, lines: list[Line]) -> list[Line]:
    """The lines in order, with other scripts read, noise dropped and what is left marked as unread."""
    vietnamese = vietnamese_lines(lines)
    read = _read_in(VIETNAMESE, frame, vietnamese) | _in_other_scripts(frame, lines)
    lost = [line for line in lost_lines(lines) + vietnamese if _confidence(read, line) < TRUSTED]
    needed = LEGIBLE if read or lost else MIN_CONFIDENCE  # beside another script, a poor reading is of that script
    silenced = {line: replace(line, text="") for line in lines if line.confidence < needed}
    lines = [replace((silenced | read).get(line, line), unread=line in lost) for line in lines]
    return in_reading_order([line for line in lines if line.text]) + [line for line in lines if not line.text]


def _in_other_scripts(frame: Image.Image, lines: list[Line]) -> dict[Line, Line]:
    """The longest suspect line tells the script, and every doubtful line is then tried in that."""
    read: dict[Line, Line] = {}
    suspects = suspect_lines(lines) if installed() else []
    for search in range(MAX_SCRIPT_SEARCHES):
        if not (suspects := [line for line in suspects if _confidence(read, line) < CONVINCING]):
            break
        suspect = suspects.pop(0)
        is_greek = suspect.confidence >= LEGIBLE and _ONLY_GREEK.search(suspect.text)
        script = "Greek" if is_greek else script_of(frame, suspect)
        if not script and search == 0 and suspect.length >= 5:
            script = script_of(frame, suspect, mixed=True)
        if script:
            twins = [line for line in lines if script == "Cyrillic" and _CYRILLIC_TWINS.fullmatch(line.text)]
            left = [line for line in lines if _confidence(read, line) < CONVINCING]
            again = _read_in(script, frame, [line for line in left if is_doubtful(line) or line in twins])
            read |= {line: new for line, new in again.items() if new.confidence > _confidence(read, line)}
    return read


def _confidence(read: dict[Line, Line], line: Line) -> float:
    return read[line].confidence if line in read else 0.0


def _read_in(script: str, frame: Image.Image, lines: list[Line]) -> dict[Line, Line]:
    """The new reading of each line that reads well in the script."""
    return {
        line: replace(line, text=text, confidence=confidence)
        for line, (confidence, text) in zip(lines, read_as(script, frame, lines), strict=True)
        if confidence >= (USABLE if is_misread(line) and line.length >= 2 else CONVINCING)
    }
