"""The ways in which a meme is posted again, and the ways in which its words are changed. Each takes a seeded `rng`."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont, ImageOps

CAPTIONS = ("Look what my uncle just sent me", "This is so true", "Share before they delete it", "Thoughts on this?")
NAMES = ("@daily.laughs", "funnypics.example", "MEME PAGE 42", "@the_repost_club")
WORDS = ("NOT", "never", "and pizza", "idiots", "LOL no", "them")

Repost = Callable[[Image.Image, Generator], bytes]


def saved(picture: Image.Image, quality: int = 80) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality)
    return file.getvalue()


def font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(max(10, round(size)))


def recompressed(picture: Image.Image, rng: Generator) -> bytes:
    return saved(picture, int(rng.integers(30, 61)))


def halved(picture: Image.Image, _rng: Generator) -> bytes:
    return saved(picture.resize((picture.width // 2, picture.height // 2)), 75)


def cropped(picture: Image.Image, rng: Generator) -> bytes:
    cuts = rng.uniform(0, 0.1, 4) * (picture.size * 2)
    return saved(ImageOps.crop(picture, tuple(map(round, cuts))))


def bordered(picture: Image.Image, rng: Generator) -> bytes:
    colour = str(rng.choice(["white", "black", "red", "navy"]))
    return saved(ImageOps.expand(picture, round(rng.uniform(0.03, 0.15) * picture.width), colour))


def captioned(picture: Image.Image, rng: Generator) -> bytes:
    bar = round(rng.uniform(0.12, 0.25) * picture.height)
    page = ImageOps.expand(picture, (0, bar, 0, 0), "white")
    ImageDraw.Draw(page).text((page.width / 2, bar / 2), rng.choice(CAPTIONS), "black", font(page.width / 18), "mm")
    return saved(page)


def screenshot(picture: Image.Image, rng: Generator) -> bytes:
    """A post on a phone's screen, light or dark, of which the meme fills a third or so."""
    paper, ink = ("white", "black") if rng.random() < 0.5 else ("#15202b", "white")
    page, meme = Image.new("RGB", (750, 1334), paper), ImageOps.contain(picture, (int(rng.integers(560, 711)), 820))
    page.paste(meme, ((750 - meme.width) // 2, 260))
    draw, below = ImageDraw.Draw(page), 290 + meme.height
    draw.ellipse((24, 90, 104, 170), "steelblue")
    lines = {
        (24, 16): "9:41",
        (640, 16): "87%",
        (124, 112): f"{rng.choice(NAMES)}   3h",
        (24, 195): rng.choice(CAPTIONS),
        (24, below): "214 likes     37 comments     Share",
        (24, below + 80): "I saw this one yesterday",
        (24, 1280): "Home        Search        Messages        Profile",
    }
    for place, line in lines.items():
        draw.text(place, line, ink, font(30))
    return saved(page)


def mirrored(picture: Image.Image, _rng: Generator) -> bytes:
    return saved(ImageOps.mirror(picture))


def watermarked(picture: Image.Image, rng: Generator) -> bytes:
    """A name anywhere on the picture, also across its words, from translucent to solid."""
    layer, alpha = Image.new("RGBA", picture.size), int(rng.integers(110, 256))
    place, size = rng.uniform((0.2, 0.05), (0.8, 0.95)) * picture.size, rng.uniform(0.04, 0.07) * picture.width
    outline: dict[str, Any] = {"stroke_width": 1, "stroke_fill": (0, 0, 0, alpha)}
    ImageDraw.Draw(layer).text(tuple(place), rng.choice(NAMES), (255, 255, 255, alpha), font(size), "mm", **outline)
    return saved(Image.alpha_composite(picture.convert("RGBA"), layer).convert("RGB"))


def word_added(picture: Image.Image, rng: Generator) -> bytes:
    """Anywhere, from small print to the size of a caption, in black or white, whichever shows better there."""
    edited, shares = picture.copy(), rng.uniform(0.1, 0.9, 2)
    place, shade = (
        tuple(shares * picture.size),
        np.asarray(picture.resize((20, 20)).getpixel(tuple(20 * shares))).mean(),
    )
    ink = "black" if shade > 128 else "white"
    ImageDraw.Draw(edited).text(place, rng.choice(WORDS), ink, font(rng.uniform(0.025, 0.08) * picture.width), "mm")
    return saved(edited)


def word_changed(picture: Image.Image, rng: Generator, line: np.ndarray) -> bytes:
    """Part of a `line` of text, given by its `[4, 2]` corners, is painted over and gets another word."""
    (left, top), (right, bottom) = line.min(axis=0), line.max(axis=0)
    text, size = str(rng.choice(WORDS)), 0.7 * min(bottom - top, right - left)
    width = min(font(size).getlength(text), right - left)
    start = rng.uniform(left, max(left, right - width))
    box, edited = (start, top, start + width, bottom), picture.copy()
    paper = tuple(np.median(np.asarray(picture.crop(box)), axis=(0, 1)).astype(int))
    draw = ImageDraw.Draw(edited)
    draw.rectangle(box, paper)
    draw.text((start, (top + bottom) / 2), text, "black" if np.mean(paper) > 128 else "white", font(size), "lm")
    return saved(edited)


REPOSTS: dict[str, Repost] = {
    "Recompressed, JPEG quality 30 to 60": recompressed,
    "Halved": halved,
    "Up to 10% cropped per side": cropped,
    "A border": bordered,
    "A caption bar": captioned,
    "A screenshot": screenshot,
    "Mirrored": mirrored,
    "A watermark": watermarked,
}
