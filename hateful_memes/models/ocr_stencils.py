"""A line of a meme as black type on white, which is all that Tesseract can read."""

import math

import numpy as np
from PIL import Image

from .ocr_lines import Line
from .opencv import opencv

HEIGHT = 128  # of a line with its margins
MAX_WIDTH = 60 * HEIGHT
MARGIN = 0.12  # in line heights
SPECK, ACCENT = 8, 120  # the largest areas of each, in pixels


def stencils_of(frame: Image.Image, line: Line) -> list[Image.Image]:
    """The line's light shapes and its dark shapes, each with and without those that are unlike the rest."""
    strip = line.cut_from(frame, MARGIN).rotate(line.turn, expand=True).convert("L")
    width = min(MAX_WIDTH, math.ceil(HEIGHT * strip.width / strip.height))
    grey = np.asarray(strip.resize((width, HEIGHT), Image.Resampling.BICUBIC), np.float32)
    darkest, lightest = np.percentile(grey[HEIGHT // 4 : -HEIGHT // 4], [3, 97])
    light = (grey - darkest) / max(1, lightest - darkest)
    inks = _letters(light, 0.75) + _letters(1 - light, 0.6)
    most = max((ink.sum() for ink in inks), default=0)
    return [Image.fromarray((255 - 255 * ink).astype(np.uint8)) for ink in inks if ink.sum() > most / 4]


def _letters(ink: np.ndarray, threshold: float) -> list[np.ndarray]:
    """Only shapes within the strip count, since the background and the neighbouring lines reach its edge."""
    cv2 = opencv()
    _count, shapes, boxes, centres = cv2.connectedComponentsWithStats((ink > threshold).view(np.uint8), connectivity=4)
    left, top, width, height, area = boxes.T
    inside = (left > 0) & (top > 0) & (left + width < ink.shape[1]) & (top + height < HEIGHT)
    enclosed = inside & (area > SPECK) & (abs(centres[:, 1] / HEIGHT - 0.5) < 0.4)
    enclosed[0] = False  # what lies between the shapes
    if not enclosed.any():
        return []
    alike = enclosed & _like_most(ink, shapes, enclosed, area)
    shades, square = (1.6 * ink - 0.3).clip(0, 1), np.ones((3, 3), np.uint8)
    choices = [alike] if (alike == enclosed).all() else [alike, enclosed]
    return [shades * cv2.dilate(kept[shapes].view(np.uint8), square) for kept in choices]


def _like_most(ink: np.ndarray, shapes: np.ndarray, enclosed: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Bits of the background get caught between letters, but they are duller and lack the letters' whole outline."""
    cv2, is_shape = opencv(), (shapes > 0).view(np.uint8)
    rim = is_shape > cv2.erode(is_shape, np.ones((3, 3), np.uint8))
    beside = cv2.erode(ink, np.ones((9, 9), np.uint8))
    outline = np.bincount(shapes[rim], beside[rim], len(area)) / np.bincount(shapes[rim], minlength=len(area)).clip(1)
    fill = np.bincount(shapes.ravel(), ink.ravel()) / area.clip(1)
    by_pixel = shapes[enclosed[shapes]]
    is_as_bright = (fill > np.median(fill[by_pixel]) - 0.05) | (area < ACCENT)
    return is_as_bright & (outline < np.median(outline[by_pixel]) + 0.06)
