"""Which frames stand for an animation: those that fill most of its time, and those that show what no other does."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops

MAX_FRAMES = 16
MAX_MOVING_FRAMES = 8  # the others must stay on screen long enough to be read, as slides do
HELD_SECONDS = 0.15

SKETCHED_PIXELS = 400 * 400
SKETCH_SIZE = (160, 160)
CELL = 4
SAME = 1.0  # frames at most this far apart differ only by noise; one small word makes several times as much
MOMENTS = 24


class Shot(NamedTuple):
    """The frame that a player is at. Until the next one, `picture(pixels)` gives it in RGB, reduced to that size."""

    seconds: float
    pixels: int
    picture: Callable[[int], Image.Image]


class Frames(list[Image.Image]):
    """Frames in order of time. `sampled`: there were more that differ. `cut_short`: the end lies past a limit."""

    sampled = False
    cut_short = False


def sketch(frame: Image.Image) -> np.ndarray:
    """For each cell of a grid over an RGB frame, the strength of its edges and its colour: [4, cells] bytes."""
    small = frame.resize(SKETCH_SIZE, Image.Resampling.BOX)
    steps = (ImageChops.difference(small, ImageChops.offset(small, *shift)) for shift in ((1, 0), (0, 1)))
    edges = reduce(ImageChops.lighter, ImageChops.lighter(*steps).split())
    return np.dstack([np.asarray(edges.reduce(CELL)), np.asarray(small.reduce(CELL))]).reshape(-1, 4).T


def choose_frames(sketches: Sequence[np.ndarray], seconds: Sequence[float], count: int) -> tuple[list[int], bool]:
    """The numbers of up to `count` frames, and whether frames that differ from all of them are left."""
    cells, time = np.array(sketches, np.int16, order="C"), np.array(seconds)
    moments = np.unique(np.searchsorted(time.cumsum(), (np.arange(MOMENTS) + 0.5) * time.sum() / MOMENTS))
    from_moments = np.array([_novelty(cells, moment) for moment in moments])
    chosen: list[int] = []
    unseen = np.full(len(cells), np.inf)
    while len(chosen) < count:
        wanted = unseen * (time >= HELD_SECONDS) if len(chosen) >= MAX_MOVING_FRAMES else unseen
        if wanted.max() <= SAME:
            break
        typical = moments[(np.minimum(unseen, from_moments) @ time).argmin()]
        chosen.append(int(typical if len(chosen) % 2 == 0 and wanted[typical] > SAME else wanted.argmax()))
        unseen = np.minimum(unseen, _novelty(cells, chosen[-1]))
    return sorted(chosen), bool(unseen.max() > SAME)


def _novelty(cells: np.ndarray, shown: int) -> np.ndarray:
    """How much each frame has that the shown one lacks. Text is all sharp edges, so those count for most."""
    edges = (cells[:, 0] - cells[shown, 0] - 8).clip(0).astype(np.float32)
    colours = abs(cells[:, 1:, ::7] - cells[shown, 1:, ::7]).mean(axis=(1, 2))
    return np.linalg.norm(edges, axis=1) / 10 + colours / 8
