"""From a decoded frame, in any size and colour mode, to the upright sRGB picture that a viewer shows."""

import io
import math
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFilter, ImageOps

BAND_PIXELS = 2**22


def reduction(size: tuple[int, int], pixels: int) -> int:
    """The whole number by which both sides are divided to leave about that many pixels at most."""
    return math.ceil(math.sqrt(size[0] * size[1] / pixels))


def as_shown(frame: Image.Image, pixels: int) -> Image.Image:
    """A new RGB image, reduced first if it has more than `pixels`."""
    frame.load()
    factor = reduction(frame.size, pixels)
    return _in_rgb(ImageOps.exif_transpose(_reduced(frame, factor) if factor > 1 else frame))


def _reduced(frame: Image.Image, factor: int) -> Image.Image:
    """Band by band, since most modes must be converted first, and a whole copy would double the memory."""
    if frame.mode.startswith(("I", "F")):
        mode = "F"
    else:
        mode = "RGBA" if frame.has_transparency_data else {"1": "L", "L": "L", "CMYK": "CMYK"}.get(frame.mode, "RGB")
    small = Image.new(mode, (math.ceil(frame.width / factor), math.ceil(frame.height / factor)))
    rows = factor * math.ceil(BAND_PIXELS / frame.width / factor)
    for top in range(0, frame.height, rows):
        band = frame.crop((0, top, frame.width, min(top + rows, frame.height)))
        small.paste(band.convert(mode).reduce(factor), (0, top // factor))
    small.info = {"icc_profile": frame.info.get("icc_profile")}
    small.getexif()[ExifTags.Base.Orientation] = frame.getexif().get(ExifTags.Base.Orientation, 1)
    return small


def _in_rgb(frame: Image.Image) -> Image.Image:
    profile = frame.info.get("icc_profile")
    if frame.mode.startswith(("I", "F")):
        frame = _to_eight_bits(frame)
    alpha = None
    if frame.has_transparency_data:
        frame = frame.convert("RGBA")
        alpha = frame.getchannel("A")
    shown = _to_srgb(frame, profile)
    if alpha is not None and alpha.getextrema() != (255, 255):
        shown = Image.composite(shown, Image.new("RGB", shown.size, _ground(shown, alpha)), alpha)
    shown.info = {}
    return shown


def _to_eight_bits(frame: Image.Image) -> Image.Image:
    """Scale deep grey, which `convert` would clip. 32-bit modes do not state their range, so it is inferred."""
    values = np.nan_to_num(np.asarray(frame, dtype=np.float32))
    peak = float(values.max())
    white = 65535 if frame.mode.startswith("I;16") else next((top for top in (1, 255, 65535) if peak <= top), peak)
    grey = Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if "transparency" in frame.info:
        grey.putalpha(Image.fromarray(values != frame.info["transparency"]))
    return grey


def _to_srgb(frame: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        with suppress(OSError, ImageCms.PyCMSError):  # viewers too ignore a profile that is broken or does not fit
            embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(embedded):
                colours = frame if frame.mode in ("CMYK", "L") else frame.convert("RGB")
                transform = ImageCms.buildTransform(embedded, ImageCms.createProfile("sRGB"), colours.mode, "RGB")
                return transform.apply(colours)
    return frame if frame.mode == "RGB" else frame.convert("RGB")


def _ground(colours: Image.Image, alpha: Image.Image) -> str:
    """White, unless that would swallow light shapes: then black, or grey where there are dark shapes too."""
    steps = alpha.filter(ImageFilter.FIND_EDGES).point(lambda step: 255 * (step >= 32))
    inside = (1, 1, max(1, alpha.width - 1), max(1, alpha.height - 1))  # the filter leaves the border as it was
    brightness = colours.convert("L").crop(inside).histogram(steps.crop(inside))  # of the shapes' outlines
    negligible = 0.05 * sum(brightness)
    if sum(brightness[208:]) <= negligible:
        return "white"
    return "black" if sum(brightness[:64]) <= negligible else "grey"
