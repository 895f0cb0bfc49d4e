"""The words on an image, in reading order.

Both networks are rapidocr's. Lines are found on a small copy of the image, since memes are set in large type, and
are then read one by one from the full-size image.
"""

import math
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .errors import UserError

OCR_VERSION = "pp-ocrv6-small-1"  # part of cache keys: change it with anything that changes what is read

SEARCH_AREA = 384 * 384
SEARCH_SHORT_SIDE = 288  # at least, so that a long strip keeps its detail
SEARCH_LONG_SIDE = 4096  # at most
SMALL_PRINT = 16  # lines this low on the small copy are a sign that others were missed
LINE_HEIGHT = 48  # fixed by the network
SQUEEZE = 0.85  # narrower lines are read faster, and down to here no worse
MIN_CONFIDENCE = 0.5
MIN_SPACE_PROBABILITY = 0.03  # the network underrates the narrow spaces of meme fonts, and runs words together

_LOADING = threading.Lock()


class _Line(NamedTuple):
    text: str
    x: tuple[float, float]
    y: tuple[float, float]


class Reading(NamedTuple):
    """`unread` says that the picture also holds text that could not be read."""

    text: str
    unread: bool = False


def read_picture(frames: Sequence[Image.Image]) -> Reading:
    return Reading(read_text(frames))


def read_text(frames: Sequence[Image.Image]) -> str:
    """The words on RGB frames, joined by spaces, or "" if there are none. A line on several frames is given once."""
    texts: list[str] = []
    for frame in frames:
        earlier = set(map(_letters, texts))
        texts += [line.text for line in _in_reading_order(_read_lines(frame)) if _letters(line.text) not in earlier]
    return " ".join(texts)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold())) or text


@cache
def _networks() -> tuple[Any, Any]:
    """The line finder and the line reader."""
    try:
        import onnxruntime  # noqa: F401  (rapidocr does not install it)
        from rapidocr import RapidOCR
    except ImportError as error:
        raise UserError(
            f"Reading the text from an image needs `pip install rapidocr onnxruntime` ({error}). Or give the text."
        ) from error
    engine = RapidOCR(
        params={
            "Global.log_level": "error",
            "Det.box_thresh": 0.3,  # thin type scores low here, and the reader drops what is not text
            "Det.limit_type": "max",
            "Det.limit_side_len": SEARCH_LONG_SIDE,
            # Lines are read side by side instead, so that no idle thread spins on a core that the model needs.
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
        }
    )
    blank = Image.new("RGB", (32, 32))
    engine(blank, use_det=True, use_cls=False)  # each network is loaded by its first use
    engine(blank, use_det=False, use_cls=False)
    return engine.text_det, engine.text_rec


def _read_lines(frame: Image.Image) -> list[_Line]:
    with _LOADING:
        finder, reader = _networks()
    boxes = _find_lines(finder, frame)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        texts = list(pool.map(partial(_read_line, reader, frame), boxes))
    lines = []
    for text, box in zip(texts, boxes, strict=True):
        # Boxes have margins and overlap their neighbours', so a line is placed by its core.
        middle, margin = box[:, 1].mean(), _size(box)[1] / 4
        if text:
            lines.append(_Line(text, (box[:, 0].min() + margin, box[:, 0].max()), (middle - margin, middle + margin)))
    return lines


def _find_lines(finder: Any, frame: Image.Image) -> list[np.ndarray]:
    """Each line's four corners, clockwise from the top left: [4, 2]."""
    largest = min(2.0, SEARCH_LONG_SIDE / max(frame.size))
    scale = math.sqrt(SEARCH_AREA / (frame.width * frame.height))
    scale = min(largest, max(scale, min(1.0, SEARCH_SHORT_SIDE / min(frame.size))))
    boxes = _search(finder, frame, scale)
    closer = min(1.0, largest, 2 * scale)
    if closer > scale and (not boxes or np.median([_size(box)[1] for box in boxes]) * scale < SMALL_PRINT):
        return _search(finder, frame, closer)
    return boxes


def _search(finder: Any, frame: Image.Image, scale: float) -> list[np.ndarray]:
    width, height = (32 * max(1, round(side * scale / 32)) for side in frame.size)
    boxes = finder(_bgr(frame.resize((width, height), Image.Resampling.BILINEAR))).boxes
    return [] if boxes is None else list(boxes * np.divide(frame.size, (width, height)))


def _size(box: np.ndarray) -> tuple[int, int]:
    return max(1, round(math.dist(box[0], box[1]))), max(1, round(math.dist(box[0], box[3])))


def _bgr(image: Image.Image) -> np.ndarray:
    return np.asarray(image)[..., ::-1]


def _read_line(reader: Any, frame: Image.Image, box: np.ndarray) -> str:
    corners = box[[0, 3, 2, 1]].ravel().tolist()
    strip = frame.transform(_size(box), Image.Transform.QUAD, corners, Image.Resampling.BILINEAR)
    turns = (0, 90, 270) if strip.height > 2 * strip.width else (0,)
    readings = [_recognise(reader, strip.rotate(turn, expand=True)) for turn in turns]
    return max(readings, key=lambda reading: reading[1] * len(reading[0]))[0]


def _recognise(reader: Any, strip: Image.Image) -> tuple[str, float]:
    """The text of one upright line, and the mean probability of its characters."""
    width = max(16, round(SQUEEZE * LINE_HEIGHT * strip.width / strip.height))
    pixels = _bgr(strip.resize((width, LINE_HEIGHT), Image.Resampling.BICUBIC)).astype(np.float32) / 127.5 - 1
    probabilities = reader.session(pixels.transpose(2, 0, 1)[None])[0]  # [steps, blank + characters + space]
    best = probabilities.argmax(axis=1)
    confidence = float(probabilities[best > 0, best[best > 0]].mean()) if best.any() else 0.0
    if confidence < MIN_CONFIDENCE:
        return "", 0.0
    best[(best == 0) & (probabilities[:, -1] > MIN_SPACE_PROBABILITY)] = -1
    text = "".join(reader.postprocess_op.character[index] for index, _repeats in groupby(best) if index != 0)
    return " ".join(text.split()), confidence


def _in_reading_order(lines: list[_Line]) -> list[_Line]:
    """Cut the page into rows of panels, else into columns, else at its widest gaps, and so on within each part."""
    if len(lines) < 2:
        return lines
    line_height = 2 * float(np.median([line.y[1] - line.y[0] for line in lines]))
    rows, columns = _gaps([line.y for line in lines]), _gaps([line.x for line in lines])
    panels = [end for end, gap in rows.items() if gap > 1.5 * line_height]
    widest = [end for end, gap in rows.items() if gap > 0.9 * max(rows.values())]
    if columns and not panels:
        parts = np.digitize([line.x[0] for line in lines], list(columns))
    elif rows:
        parts = np.digitize([line.y[0] for line in lines], panels or widest)
    else:
        return sorted(lines, key=lambda line: line.x[0])
    groups = ([line for line, home in zip(lines, parts, strict=True) if home == part] for part in np.unique(parts))
    return [line for group in groups for line in _in_reading_order(group)]


def _gaps(spans: list[tuple[float, float]]) -> dict[float, float]:
    """Where each stretch that no span covers ends, and how wide it is."""
    gaps, reach = {}, min(spans)[0]
    for start, end in sorted(spans):
        if start > reach:
            gaps[start] = start - reach
        reach = max(reach, start, end)
    return gaps
