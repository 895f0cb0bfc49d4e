"""A line of text on a picture, and the order in which lines are read."""

import math
import unicodedata
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

# Whether each flip reverses x and y, and where it takes a box's corners.
FLIPS = {
    Image.Transpose.FLIP_LEFT_RIGHT: ((True, False), [1, 0, 3, 2]),
    Image.Transpose.ROTATE_180: ((True, True), [2, 3, 0, 1]),
    Image.Transpose.FLIP_TOP_BOTTOM: ((False, True), [3, 2, 1, 0]),
}


@dataclass(eq=False)
class Line:
    """`box` is four corners, clockwise from the top left: [4, 2]. `text` is "" where nothing could be made out."""

    box: np.ndarray
    likeness: float  # how much the box looks like text, from 0 to 1
    text: str = ""
    confidence: float = 0.0
    passed_over: float = 0.0  # the longest stretch with ink and no characters, in line heights
    turn: int = 0  # the degrees anticlockwise that lay the line flat
    flip: Image.Transpose | None = None  # what made it readable, if it is mirrored or upside down
    unread: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return _size(self.box)

    @property
    def length(self) -> float:
        """In line heights, which is about one Chinese character or two Latin letters."""
        return max(self.size) / min(self.size)

    def cut_from(self, frame: Image.Image, margin: float = 0.0) -> Image.Image:
        """The line's own pixels, straightened, with a margin given in line heights."""
        width, height = self.size
        along = (self.box[1] - self.box[0]) * margin * min(width, height) / width
        down = (self.box[3] - self.box[0]) * margin * min(width, height) / height
        box = self.box + np.array([-along - down, along - down, along + down, down - along])
        corners = box[[0, 3, 2, 1]].ravel().tolist()
        return frame.transform(_size(box), Image.Transform.QUAD, corners, Image.Resampling.BILINEAR)

    def flipped(self, flip: Image.Transpose, frame_size: tuple[int, int]) -> "Line":
        """The same line, where it lies once the picture is flipped."""
        axes, corners = FLIPS[flip]
        return replace(self, box=np.where(axes, frame_size - self.box, self.box)[corners])

    def core(self, axis: int) -> tuple[float, float]:
        """The span in x (0) or y (1) that places the line. Whole boxes have margins, and overlap their neighbours."""
        values, margin = self.box[:, axis], self.size[0 if self.turn else 1] / 4
        if axis == bool(self.turn):
            return values.min() + margin, values.max()
        return values.mean() - margin, values.mean() + margin


def _size(box: np.ndarray) -> tuple[int, int]:
    return max(1, round(math.dist(box[0], box[1]))), max(1, round(math.dist(box[0], box[3])))


def in_reading_order(lines: list[Line]) -> list[Line]:
    """Cut the page into rows of panels, else into columns, else at its widest gaps, and so on within each part."""
    if len(lines) < 2:
        return lines
    line_height = float(np.median([line.size[0 if line.turn else 1] for line in lines]))
    columns, rows = (_gaps([line.core(axis) for line in lines]) for axis in (0, 1))
    panels = [end for end, gap in rows.items() if gap > 1.5 * line_height]
    widest = [end for end, gap in rows.items() if gap > 0.9 * max(rows.values())]
    direction = -1 if 2 * sum(map(_runs_leftwards, lines)) > len(lines) else 1
    if columns and not panels:
        parts = direction * np.digitize([line.core(0)[0] for line in lines], list(columns))
    elif rows:
        parts = np.digitize([line.core(1)[0] for line in lines], panels or widest)
    else:
        return sorted(lines, key=lambda line: direction * line.core(0)[0])
    groups = ([line for line, home in zip(lines, parts, strict=True) if home == part] for part in np.unique(parts))
    return [line for group in groups for line in in_reading_order(group)]


def _runs_leftwards(line: Line) -> bool:
    """Whether the next line lies to the left: after a column that is read downwards, and in Arabic and Hebrew."""
    return line.turn == 90 or any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in line.text)


def _gaps(spans: list[tuple[float, float]]) -> dict[float, float]:
    """Where each stretch that no span covers ends, and how wide it is."""
    gaps, reach = {}, min(spans)[0]
    for start, end in sorted(spans):
        if start > reach:
            gaps[start] = start - reach
        reach = max(reach, start, end)
    return gaps
