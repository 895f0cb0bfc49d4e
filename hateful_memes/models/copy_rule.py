"""Decides whether an upload is a copy of a known meme, and whether it says anything more."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache, cached_property, lru_cache

import numpy as np

from .copy_pictures import Overlay, Picture, length, overlay, thickness
from .copy_words import overlap, quotes, words
from .images import image_bytes, read_frames
from .meme import ImageSource
from .ocr import read_lines
from .ocr_lines import Line

# Values of `Overlay.changes`. Up to the first it is noise, and from the second an edit. In between, the words decide.
NOISE, EDIT = 0.8, 1.5
UNTOUCHED, LIGHTLY_MARKED, MARKED = 0.9, 0.8, 0.4  # Values of `Overlay.kept`, for a line and a watermark on it.
MOST_COVERED = 0.25  # Of the original's strokes, and of its area, which a watermark may hide.
DEEPEST_CUT = 0.13  # How far into the picture a crop may take words.
FEWEST_WORDS_SHOWN = 0.25
SIMILAR_WORDS = 0.6


class Copy(IntEnum):
    NO = 0
    EDITED = 1  # The original is in the upload, which has more on it or around it, or has lost the edge of its words.
    SAME = 2  # The upload has the original's words, all of them and no others.


class Compared:
    """A meme whose picture is decoded when it is first needed.

    `text_was_read` says that `text` is only what OCR made of the picture, so the picture is the better witness.
    """

    def __init__(self, image: ImageSource, text: str, text_was_read: bool = False, unread: bool = False) -> None:
        self.image, self.text, self.text_was_read, self.unread = image, text, text_was_read, unread

    @cached_property
    def pictures(self) -> list[Picture]:
        return [Picture(frame) for frame in read_frames(self.image)]

    def lines(self, frame: int) -> Sequence[Line]:
        return _lines(image_bytes(self.image), frame)


@lru_cache(32)
def _lines(image: bytes, frame: int) -> Sequence[Line]:
    return read_lines(read_frames(image)[frame])


def kind_of_copy(original: Compared, upload: Compared) -> Copy:
    """Every frame of the original must be in the upload. To be the same, the upload must have no further frame."""
    compare = cache(lambda own, other: _by_picture(original, own, upload, other))
    own_frames, other_frames = range(len(original.pictures)), range(len(upload.pictures))
    if not all(any(compare(own, other) for other in _from(own, other_frames)) for own in own_frames):
        return Copy.NO
    is_same = all(any(compare(own, other) == Copy.SAME for own in _from(other, own_frames)) for other in other_frames)
    return min(Copy.SAME if is_same else Copy.EDITED, _by_given_text(original, upload))


def _from(start: int, frames: range) -> list[int]:
    return sorted(frames, key=lambda frame: abs(frame - start))


def _by_given_text(original: Compared, upload: Compared) -> Copy:
    """A text that came with the upload may say what its picture does not."""
    if upload.text_was_read or words(upload.text) == words(original.text):
        return Copy.SAME
    if quotes(upload.text, original.text):
        return Copy.EDITED
    if overlap(original.text, upload.text) < SIMILAR_WORDS:
        return Copy.NO
    # Two transcripts of one picture may differ. The pictures have agreed, which counts if the words are on them.
    written = " ".join(line.text for frame in range(len(original.pictures)) for line in original.lines(frame))
    return Copy.EDITED if overlap(original.text, written) >= SIMILAR_WORDS else Copy.NO


def _by_picture(original: Compared, frame: int, upload: Compared, other_frame: int) -> Copy:
    laid = overlay(original.pictures[frame], upload.pictures[other_frame])
    if laid is None or laid.other_shade > MOST_COVERED:
        return Copy.NO
    same_words = not upload.unread and words(upload.text) == words(original.text)
    tolerated = EDIT if same_words else NOISE
    is_changed = laid.changes.max() > tolerated
    if is_changed and not _is_under_marks(laid, original, frame, upload):
        return Copy.NO
    cut = _by_crop(laid, original.lines(frame)) if laid.shown.mean() < 0.98 else Copy.SAME
    return min(cut, Copy.EDITED if is_changed or laid.change_around > tolerated else Copy.SAME)


def _is_under_marks(laid: Overlay, original: Compared, frame: int, upload: Compared) -> bool:
    """Whether the differences are marks put on the original, and neither other words nor another subject."""
    if laid.lost.sum() > MOST_COVERED * laid.drawn.sum() and overlap(original.text, upload.text) < SIMILAR_WORDS:
        return False  # Most memes on the same template end here, which saves reading the original.
    subject = laid.drawn.copy()
    for line in original.lines(frame):
        area = laid.area_of(line.box)
        subject &= ~area
        if not _holds_line(laid, area, line, upload):
            return False
    return (laid.lost & subject).sum() <= MOST_COVERED * subject.sum() + 0.002 * subject.size


def _holds_line(laid: Overlay, area: np.ndarray, line: Line, upload: Compared) -> bool:
    kept = laid.kept(area)
    if not line.text or line.unread:
        return kept >= LIGHTLY_MARKED and not laid.lost[area].any()
    is_long_mark = length(laid.changes > EDIT) > 1.5 * thickness(area)  # A changed letter keeps many strokes too.
    return kept >= (MARKED if is_long_mark else UNTOUCHED) or quotes(upload.text, line.text)


def _by_crop(laid: Overlay, lines: Sequence[Line]) -> Copy:
    """A crop may clip the words, but a template whose caption was cut off is not the meme."""
    areas = [area for line in lines if (area := laid.area_of(line.box)).any()]
    if all(laid.shown[area].mean() > 0.95 for area in areas):
        return Copy.SAME
    written = np.any(areas, axis=0)
    top, left = (round(DEEPEST_CUT * side) for side in written.shape)
    cut_deep = (written & ~laid.shown)[top : -top or None, left : -left or None].any()
    return Copy.NO if cut_deep or laid.shown[written].mean() < FEWEST_WORDS_SHOWN else Copy.EDITED
