"""Lays one picture over another, however it was cropped, framed, scaled or mirrored, and finds where they differ.

Pictures are compared by their strokes: detail a few pixels wide, which outlasts compression and is what letters are
made of in any script.
"""

import math
from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np
from PIL import Image

from .opencv import opencv

LANDMARK_SIDE = 384  # Sizes are the side of a square with the same area, so that a long strip keeps its detail.
COMPARED_SIDE = 640
LARGEST_SIDE = 1280
SMALLEST_SIDE = 48  # Reduced further, one meme looks like any other on its template.
LONGEST = 32_000  # OpenCV warps no longer side.
FEWEST_LANDMARKS = 8
LEAST_SHOWN = 0.5  # Of the original's area.
WELL_ALIGNED = 0.9  # Correlations of the two pictures' strokes.
ALIGNED = 0.5
WINDOW = 3.0  # Strokes are compared within about this many pixels: half a letter of small print.
# What compression and scaling do to the energy of strokes, which is in squared levels, in brightness and in the two
# directions of colour: this much on a plain surface, and this share of the strokes that are there.
NOISE, NOISE_SHARE = np.array([[9, 40, 40], [0.1, 0.55, 0.55]], np.float32)
CLEAR = 64  # The energy of strokes that one sees at a glance.
KEPT = 0.4  # A stroke is still there while it has this much of its contrast.
OTHER_SHADE = 48  # Levels of brightness.
RIM = 3  # Pixels along an edge, into which scaling and compression blend what lies beyond it.

Landmarks = tuple[np.ndarray, np.ndarray]


def reduced(frame: Image.Image, side: int = LARGEST_SIDE) -> Image.Image:
    scale = side / math.sqrt(frame.width * frame.height)
    if scale >= 1 and max(frame.size) <= LONGEST:
        return frame
    return frame.resize(_scaled(frame.size, min(scale, 1)), Image.Resampling.BICUBIC)


class Picture:
    """An RGB frame, with what has been worked out about it so far."""

    def __init__(self, frame: Image.Image) -> None:
        self.frame = frame

    def pixels(self, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """`[height, width, 3]` bytes at about that scale, and the `[3, 3]` map from the frame's coordinates to them."""
        size = _scaled(self.frame.size, scale)
        return np.asarray(self.frame.resize(size, Image.Resampling.BICUBIC)), _stretch(self.frame.size, size)

    def scale_for(self, side: int) -> float:
        return side / math.sqrt(self.frame.width * self.frame.height)

    @cached_property
    def thumbnail(self) -> np.ndarray:
        return _grey(np.asarray(self.frame.resize((32, 32), Image.Resampling.BOX)))

    @cached_property
    def landmarks(self) -> Landmarks:
        """SIFT's `[landmarks, 2]` points, in the frame's coordinates, and their `[landmarks, 128]` descriptions."""
        pixels, to_pixels = self.pixels(self.scale_for(LANDMARK_SIDE))
        sift = opencv().SIFT_create(800, enable_precise_upscale=True)
        found, descriptions = sift.detectAndCompute(np.ascontiguousarray(pixels), None)
        points = np.array([each.pt for each in found]).reshape(-1, 2)
        return _moved(points, np.linalg.inv(to_pixels)), descriptions

    @cached_property
    def mirrored_landmarks(self) -> Landmarks:
        """Those of the mirror image. A description is a 4 x 4 grid of 8 directions, which only change places."""
        points, descriptions = self.landmarks
        mirrored = descriptions.reshape(-1, 4, 4, 8)[:, ::-1, :, -np.arange(8)].reshape(-1, 128)
        return _moved(points, _mirror(self.frame.width)), mirrored


class Overlay:
    """An upload laid over an original. The masks are `[height, width]`, over the original at the scale compared.

    `placement` is the `[3, 3]` map from the original's coordinates to the upload's.
    """

    def __init__(self, original: Picture, upload: Picture, placement: np.ndarray) -> None:
        zoom = _zoom(placement)
        self._scale = min(1, zoom, original.scale_for(COMPARED_SIDE))  # Neither has detail that the other cannot have.
        self._original, from_original = original.pixels(self._scale)
        self._whole_upload, from_upload = upload.pixels(self._scale / zoom)
        self._placement = from_upload @ placement @ np.linalg.inv(from_original)
        self.shown = _footprint(self._whole_upload, self._placement, self._original)  # What is not cropped away.
        self._inside = ~_grown(~self.shown, beyond=True)
        moved = _warped(self._whole_upload, self._placement, self._original)
        self._upload = np.where(self._inside[..., None], moved, self._original)
        self._own, self._other = _strokes(self._original), _strokes(self._upload)

    @cached_property
    def agreement(self) -> float:
        """The correlation of all strokes. Two plain surfaces agree."""
        own, other = (strokes[..., 0][self._inside] for strokes in (self._own, self._other))
        floor = 0.1 * max(1, len(own))
        return float((own @ other + floor) / math.sqrt((own @ own + floor) * (other @ other + floor)))

    @cached_property
    def drawn(self) -> np.ndarray:
        """Where the original has clear strokes."""
        return self._inside & (_blur(self._own[..., 0] ** 2) > CLEAR)

    @cached_property
    def lost(self) -> np.ndarray:
        """Where those strokes are gone from the upload. Under a translucent watermark they are still there."""
        own, other = self._own[..., 0], self._other[..., 0]
        return self.drawn & (_blur(own * (other - KEPT * own)) < 0)

    @cached_property
    def other_shade(self) -> float:
        """The share of the picture that is much lighter or darker in the upload."""
        return float((np.abs(_blur(_grey(self._original) - _grey(self._upload))) > OTHER_SHADE).mean())

    @cached_property
    def changes(self) -> np.ndarray:
        """How much the strokes differ, in multiples of what compression may do to them."""
        return _difference(self._own, self._other)

    @cached_property
    def change_around(self) -> float:
        """The greatest such change in what the upload has around the original, against a plain border."""
        around = ~_grown(_footprint(self._original, np.linalg.inv(self._placement), self._whole_upload))
        if not around.any():
            return 0.0
        plain = np.median(self._whole_upload[around][::7], axis=0).astype(np.uint8)
        strokes = _strokes(np.where(around[..., None], self._whole_upload, plain))
        return float(_difference(np.zeros_like(strokes), strokes).max())

    def kept(self, line: np.ndarray) -> float:
        """The share of its strokes that the upload keeps of a line of text, where it keeps the least.

        `line` is a mask. It is gone through in stretches about two letters long.
        """
        if not line.any():
            return 1.0
        window = np.ix_(line.any(axis=1), line.any(axis=0))
        own, other = self._own[window] * line[window][..., None], self._other[window]
        across = (0, 2) if own.shape[1] >= own.shape[0] else (1, 2)
        stretch = np.ones(max(1, round(0.8 * thickness(line))))
        had, has = (np.convolve((own * strokes).sum(axis=across), stretch) for strokes in (own, other))
        written = had > 0.2 * had.max()
        return float((has[written] / had[written]).min(initial=1))

    def area_of(self, box: np.ndarray) -> np.ndarray:
        """The mask of `[4, 2]` corners in the original's own coordinates."""
        corners = (box * self._scale).round().astype(np.int32)
        return opencv().fillConvexPoly(np.zeros(self.shown.shape, np.uint8), corners, 1).astype(bool)


def overlay(original: Picture, upload: Picture) -> Overlay | None:
    """The best way to lay the upload over the original, or None if they are different pictures."""
    if min(original.frame.size) < SMALLEST_SIDE and not _alike_in_full(original, upload):
        return None
    best = None
    for placement in _placements(original, upload):
        if _zoom(placement) < min(0.9, original.scale_for(SMALLEST_SIDE)):
            continue
        tried = Overlay(original, upload, placement)
        if tried.shown.mean() >= LEAST_SHOWN and tried.agreement > (best.agreement if best else ALIGNED):
            best = tried
        if best and best.agreement > WELL_ALIGNED:
            break
    return best


def thickness(mask: np.ndarray) -> int:
    return int(min(mask.sum(axis=0).max(), mask.sum(axis=1).max()))


def length(mask: np.ndarray) -> int:
    return int(max(mask.any(axis=0).sum(), mask.any(axis=1).sum()))


def _placements(original: Picture, upload: Picture) -> Iterator[np.ndarray]:
    """Edge on edge, which needs no landmarks, and then wherever the landmarks put it. Each is tried mirrored too."""
    whole, mirror = _stretch(original.frame.size, upload.frame.size), _mirror(upload.frame.width)
    for placement in (whole, mirror @ whole):
        if _roughly_alike(original, upload, mirrored=placement is not whole):
            yield placement
    if min(len(original.landmarks[0]), len(upload.landmarks[0])) >= FEWEST_LANDMARKS:
        yield from _fitted(original.landmarks, upload.landmarks)
        yield from (mirror @ placement for placement in _fitted(original.landmarks, upload.mirrored_landmarks))


def _alike_in_full(original: Picture, upload: Picture) -> bool:
    """A tiny original has too few strokes to compare, and a larger upload would lose its words at that scale."""
    is_as_small = all(other <= 2 * own for own, other in zip(original.frame.size, upload.frame.size, strict=True))
    return is_as_small and bool(np.abs(original.thumbnail - upload.thumbnail).max() < OTHER_SHADE / 2)


def _roughly_alike(original: Picture, upload: Picture, mirrored: bool) -> bool:
    other = upload.thumbnail[:, ::-1] if mirrored else upload.thumbnail
    return bool(np.abs(original.thumbnail - other).mean() < OTHER_SHADE / 2)


def _fitted(own: Landmarks, other: Landmarks) -> Iterator[np.ndarray]:
    """The shift, turn and zoom that take most landmarks to their likes, if there is one."""
    cv2 = opencv()
    likes = cv2.BFMatcher().knnMatch(own[1], other[1], k=2)
    pairs = {best.trainIdx: best.queryIdx for best, second in likes if best.distance < 0.8 * second.distance}
    if len(pairs) < FEWEST_LANDMARKS:
        return
    starts, ends = own[0][list(pairs.values())], other[0][list(pairs)]
    tolerance = 0.005 * np.ptp(ends, axis=0).max()
    fit, fitting = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=tolerance)
    if fit is not None and fitting.sum() >= FEWEST_LANDMARKS and 1 / 16 < np.hypot(*fit[0, :2]) < 16:
        yield np.vstack([fit, [0, 0, 1]])


def _difference(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    by_channel = _blur((own - other) ** 2) / (NOISE + NOISE_SHARE * _blur(own**2 + other**2))
    return reduce(np.maximum, np.moveaxis(by_channel, 2, 0))


def _strokes(pixels: np.ndarray) -> np.ndarray:
    """RGB bytes to `[height, width, 3]` detail: in brightness, and in the two directions of colour."""
    channels = opencv().cvtColor(pixels, opencv().COLOR_RGB2YCrCb).astype(np.float32)
    return _blur(channels, 1) - _blur(channels, 2.5)


def _blur(pixels: np.ndarray, radius: float = WINDOW) -> np.ndarray:
    side = 2 * round(2.5 * radius) + 1
    return opencv().GaussianBlur(pixels.astype(np.float32, copy=False), (side, side), radius)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return opencv().cvtColor(pixels.astype(np.float32, copy=False), opencv().COLOR_RGB2GRAY)


def _grown(mask: np.ndarray, beyond: bool = False) -> np.ndarray:
    """`beyond` is what the mask is taken to be outside its edges."""
    square = np.ones((2 * RIM + 1,) * 2, np.uint8)
    return opencv().dilate(mask.astype(np.uint8), square, borderValue=int(beyond)).astype(bool)


def _warped(source: np.ndarray, to_source: np.ndarray, target: np.ndarray) -> np.ndarray:
    cv2 = opencv()
    return cv2.warpAffine(source, to_source[:2], target.shape[1::-1], flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)


def _footprint(source: np.ndarray, to_source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The mask of where `source` lies in `target`."""
    return _warped(np.ones(source.shape[:2], np.uint8), to_source, target).astype(bool)


def _scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    width, height = (min(max(1, round(side * scale)), LONGEST) for side in size)
    return width, height


def _stretch(size: tuple[int, int], to_size: tuple[int, int]) -> np.ndarray:
    """Coordinates are those of pixels' centres, so scaling shifts them a little."""
    x, y = np.divide(to_size, size)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def _zoom(placement: np.ndarray) -> float:
    return math.sqrt(abs(np.linalg.det(placement)))


def _mirror(width: int) -> np.ndarray:
    return np.array([[-1, 0, width - 1], [0, 1, 0], [0, 0, 1]])


def _moved(points: np.ndarray, by: np.ndarray) -> np.ndarray:
    return points @ by[:2, :2].T + by[:2, 2]
