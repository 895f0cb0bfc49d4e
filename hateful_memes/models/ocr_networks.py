"""rapidocr's two networks: one finds lines of text, and one reads Latin, Chinese and Japanese.

Lines are found on a small copy of the picture, since memes are set in large type, and are then read one by one from
the full-size picture.
"""

import math
import os
import threading
from dataclasses import replace
from functools import cache
from itertools import groupby, product
from typing import Any

import numpy as np
from PIL import Image

from .errors import UserError
from .ocr_lines import Line

SEARCH_AREA = 384 * 384
SEARCH_SHORT_SIDE = 288  # at least, so that a long strip keeps its detail
MAX_SEARCH_AREA = 1536 * 1536
MAX_WHOLE_AREA = 800 * 800  # in a larger, mostly empty picture the network overlooks words, so it gets tiles
TILE, TILE_OVERLAP = 384, 32
PLAIN = 16  # in a tile whose levels differ by no more, it would imagine some
SMALL_PRINT = 16  # lines this low on the small copy are a sign that others were missed
LINE_HEIGHT = 48  # fixed by the network
MAX_LINE_WIDTH = 100 * LINE_HEIGHT  # memory grows with the square of the width
SQUEEZE = 0.85  # narrower lines are read faster, and down to here no worse
MIN_SPACE_PROBABILITY = 0.01  # the network underrates the narrow spaces of meme fonts, and runs words together

THREADS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)

_LOADING = threading.Lock()
_RUNNING = threading.Semaphore(THREADS)  # more runs at once would only take more memory


def find_lines(frame: Image.Image) -> list[Line]:
    """Where the lines are. They have no text yet."""
    closest = _closest_scale(frame)
    scale = min(2.0, math.sqrt(SEARCH_AREA / (frame.width * frame.height)))
    scale = max(scale, min(closest, SEARCH_SHORT_SIDE / min(frame.size)))
    lines = _search(frame, scale)
    if scale < closest and (not lines or np.median([line.size[1] for line in lines]) * scale < SMALL_PRINT):
        return _search(frame, min(closest, 2 * scale))
    return lines


def find_small_print(frame: Image.Image) -> list[Line]:
    """Lines that a large picture loses on a small copy. So close up, any speck passes for a letter, and is left out."""
    if frame.width * frame.height <= MAX_WHOLE_AREA:
        return []
    return [line for line in _search(frame, _closest_scale(frame)) if line.size[0] >= 3 * line.size[1]]


def read_line(frame: Image.Image, line: Line, flip: Image.Transpose | None = None, stretch: float = SQUEEZE) -> Line:
    """The line with its text. A tall one is tried as it stands and turned both ways."""
    strip = line.cut_from(frame) if flip is None else line.cut_from(frame).transpose(flip)
    readings = []
    for turn in (0, 90, 270) if strip.height > 1.5 * strip.width else (0,):
        text, confidence, passed_over = _recognise(strip.rotate(turn, expand=True), stretch)
        readings.append(replace(line, text=text, confidence=confidence, passed_over=passed_over, turn=turn, flip=flip))
    return max(readings, key=lambda reading: reading.confidence**4 * len(reading.text))


@cache
def _load() -> tuple[Any, Any]:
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
            # Lines are read side by side instead, so that no idle thread spins on a core that the model needs.
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
        }
    )
    blank = Image.new("RGB", (32, 32))
    engine(blank, use_det=True, use_cls=False)  # each network is loaded by its first use
    engine(blank, use_det=False, use_cls=False)
    return engine.text_det, engine.text_rec


def _networks() -> tuple[Any, Any]:
    """The line finder and the line reader."""
    with _LOADING:
        return _load()


def _run(network: Any, image: Image.Image) -> np.ndarray:
    pixels = np.asarray(image)[..., ::-1].astype(np.float32) / 127.5 - 1  # BGR
    with _RUNNING:
        return network.session(pixels.transpose(2, 0, 1)[None])


def _closest_scale(frame: Image.Image) -> float:
    return min(1.0, math.sqrt(MAX_SEARCH_AREA / (frame.width * frame.height)))


def _search(frame: Image.Image, scale: float) -> list[Line]:
    finder, _reader = _networks()
    width, height = (32 * max(1, round(side * scale / 32)) for side in frame.size)
    heat = _heat(finder, frame.resize((width, height), Image.Resampling.BILINEAR))
    boxes, scores = finder.postprocess_op(heat, (height, width))
    stretch = np.divide(frame.size, (width, height))
    return [Line(box * stretch, float(score)) for box, score in zip(boxes, scores, strict=True)]


def _heat(finder: Any, picture: Image.Image) -> np.ndarray:
    """How likely each pixel is to lie in a line: `[1, 1, height, width]`."""
    width, height = picture.size
    if width * height <= MAX_WHOLE_AREA:
        return _run(finder, picture)
    heat = np.zeros((1, 1, height, width), np.float32)
    for left, top in product(range(0, width, TILE), range(0, height, TILE)):
        part = heat[..., top : top + TILE + TILE_OVERLAP, left : left + TILE + TILE_OVERLAP]
        tile = picture.crop((left, top, left + part.shape[3], top + part.shape[2]))
        if np.ptp(np.asarray(tile), axis=(0, 1)).max() > PLAIN:
            np.maximum(part, _run(finder, tile), out=part)
    return heat


def _recognise(strip: Image.Image, stretch: float) -> tuple[str, float, float]:
    """The text of one upright line, the mean probability of its characters, and how much of it was passed over."""
    _finder, reader = _networks()
    width = min(MAX_LINE_WIDTH, max(16, round(stretch * LINE_HEIGHT * strip.width / strip.height)))
    strip = strip.resize((width, LINE_HEIGHT), Image.Resampling.BICUBIC)
    probabilities = _run(reader, strip)[0]  # [steps, blank + characters + space]
    best = probabilities.argmax(axis=1)
    written = (best > 0) & (best < probabilities.shape[1] - 1)
    if not written.any():
        return "", 0.0, 0.0
    confidence = float(probabilities[written, best[written]].mean())
    best[(best == 0) & (probabilities[:, -1] > MIN_SPACE_PROBABILITY)] = -1
    text = "".join(reader.postprocess_op.character[index] for index, _repeats in groupby(best) if index != 0)
    return " ".join(text.split()), confidence, _passed_over(strip, written) / stretch


def _passed_over(strip: Image.Image, written: np.ndarray) -> float:
    """The network says nothing, and is sure of it, where a line goes on in a script that it does not know."""
    grey = np.asarray(strip.convert("L"), np.float32)[LINE_HEIGHT // 4 : -LINE_HEIGHT // 4]
    edges = np.abs(np.diff(grey)).mean(axis=0)
    marks = np.flatnonzero(written) * strip.width // len(written)
    usual = edges[marks[0] : marks[-1] + LINE_HEIGHT // 4].mean()
    stretches = [each for each in np.split(edges, marks) if len(each) > LINE_HEIGHT and each.mean() > 0.6 * usual]
    return max(map(len, stretches), default=0) / LINE_HEIGHT
