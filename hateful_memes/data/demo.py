"""A small, harmless meme set, drawn on the spot: one object, and a sentence in which one word matters."""

import json
import math
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

LABEL_COLUMNS = ("picnic", "theme", "sticker")

SIZE = 256
TEXT_BAND = 40  # kept free of the object, at the top and at the bottom

FOOD = ("pizza", "cake", "pasta", "soup", "cheese", "pancakes", "noodles", "cookies", "salad", "waffles")
MUSIC = ("jazz", "piano", "guitar", "opera", "violin", "drums", "singing", "songs")
PASTIMES = ("chess", "tennis", "puzzles", "knitting", "maths", "yoga")
OPENINGS = (
    "dreaming of {}",
    "time for {}",
    "all about {}",
    "just add {}",
    "never enough {}",
    "thinking of {}",
    "yes to {}",
    "ready for {}",
    "here for the {}",
    "a little {}",
    "nothing beats {}",
    "we love {}",
)
ENDINGS = (
    "every single day",
    "on a monday",
    "with my best friend",
    "all weekend long",
    "right after work",
    "once again",
    "as usual",
    "with the family",
    "this afternoon",
    "and proud of it",
    "since last tuesday",
    "like everyone else",
    "until further notice",
    "no matter what",
)
SKIES = ("#bfe3f7", "#d9d2f4", "#cdeeea", "#e4e9f2", "#f3dfe9", "#b7cdf0")
GROUNDS = ("#f6ecd9", "#e6dccf", "#d5dde6", "#e9def0", "#dcebe6", "#f2f2ee")


def draw_demo_set(folder: Path, memes: int = 600, seed: int = 0) -> Path:
    """Write `train.jsonl`, `val.jsonl`, `test.jsonl` and `img/` into `folder`, and return it.

    Beside `id`, `img`, `text` and the `LABEL_COLUMNS`, each row holds what decides its labels: the `word`, the
    `object`, and the object's `box` in pixels as "x0,y0,x1,y1".
    """
    rng = random.Random(seed)
    (folder / "img").mkdir(parents=True, exist_ok=True)
    lines = [json.dumps(_draw_meme(folder, number, rng)) + "\n" for number in range(1, memes + 1)]
    val, test = round(0.70 * memes), round(0.82 * memes)
    for split, part in {"train": lines[:val], "val": lines[val:test], "test": lines[test:]}.items():
        (folder / f"{split}.jsonl").write_text("".join(part), encoding="utf-8")
    return folder


def _labels(word: str, thing: str) -> dict[str, Any]:
    theme = {"tasty": word in FOOD, "tuneful": word in MUSIC, "leafy": thing == "tree"}
    sticker = {
        "golden": thing == "sun",
        "afloat": thing == "boat",
        "serenade": word in MUSIC and thing in ("heart", "boat"),
    }
    return {
        "picnic": int(word in FOOD and thing in ("sun", "tree")),
        "theme": [label for label, holds in theme.items() if holds],
        "sticker": [label for label, holds in sticker.items() if holds],
    }


def _draw_meme(folder: Path, number: int, rng: random.Random) -> dict[str, Any]:
    word = rng.choice(rng.choices((FOOD, MUSIC, PASTIMES), weights=(50, 35, 15))[0])
    top, bottom = rng.choice(OPENINGS).format(word), rng.choice(ENDINGS)
    thing = rng.choice(list(OBJECTS))
    side = rng.randint(104, 160)
    x, y = rng.randint(4, SIZE - 4 - side), rng.randint(TEXT_BAND, SIZE - TEXT_BAND - side)

    image = _landscape(rng)
    sprite = _sprite(thing, side)
    image.paste(sprite, (x, y), sprite)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(20)
    for line, middle in ((top, TEXT_BAND / 2), (bottom, SIZE - TEXT_BAND / 2)):
        draw.text((SIZE / 2, middle), line, "#1d2433", font, anchor="mm", stroke_width=0.3)

    name = f"img/{number:05}.png"
    image.save(folder / name, compress_level=3)
    return {
        "id": number,
        "img": name,
        "text": f"{top} {bottom}",
        **_labels(word, thing),
        "word": word,
        "object": thing,
        "box": f"{x},{y},{x + side},{y + side}",
    }


def _landscape(rng: random.Random) -> Image.Image:
    """A pale sky over a rolling ground."""
    image = ImageOps.colorize(Image.linear_gradient("L").resize((SIZE, SIZE)), rng.choice(SKIES), "white")
    horizon, swell, phase = rng.uniform(130, 200), rng.uniform(2, 14), rng.uniform(0, math.tau)
    hills = [(x, horizon + swell * math.sin(phase + x / 45)) for x in range(0, SIZE + 1, 4)]
    ImageDraw.Draw(image).polygon([*hills, (SIZE, SIZE), (0, SIZE)], rng.choice(GROUNDS))
    return image


def _sprite(thing: str, side: int) -> Image.Image:
    """Objects are drawn 400 pixels wide and reduced, which smooths their edges."""
    sprite = Image.new("RGBA", (400, 400))
    OBJECTS[thing](ImageDraw.Draw(sprite))
    return sprite.resize((side, side), Image.Resampling.BILINEAR)


def _sun(draw: ImageDraw.ImageDraw) -> None:
    rays = [(step * math.tau / 24, 130 if step % 2 else 198) for step in range(24)]
    draw.polygon([(200 + reach * math.cos(angle), 200 + reach * math.sin(angle)) for angle, reach in rays], "#ffa51f")
    draw.circle((200, 200), 118, "#ffd52e")


def _tree(draw: ImageDraw.ImageDraw) -> None:
    draw.rounded_rectangle((172, 220, 228, 398), 12, "#85552f")
    for centre, green in (((105, 195), "#2b8f47"), ((295, 195), "#2b8f47"), ((200, 108), "#3cab55")):
        draw.circle(centre, 102, green)
    draw.circle((200, 195), 90, "#3cab55")


def _heart(draw: ImageDraw.ImageDraw) -> None:
    outline = [
        (16 * math.sin(t) ** 3, 13 * math.cos(t) - 5 * math.cos(2 * t) - 2 * math.cos(3 * t) - math.cos(4 * t))
        for t in (step * math.tau / 120 for step in range(120))
    ]
    draw.polygon([(200 + 12.4 * x, 168 - 13 * y) for x, y in outline], "#e5364f")


def _boat(draw: ImageDraw.ImageDraw) -> None:
    draw.rectangle((194, 2, 206, 310), "#1c3570")
    draw.polygon([(214, 10), (214, 280), (380, 280)], "#2f7de1")
    draw.polygon([(186, 60), (186, 280), (40, 280)], "#55a6f2")
    draw.polygon([(4, 302), (396, 302), (325, 396), (75, 396)], "#1c3570")


OBJECTS: dict[str, Callable[[ImageDraw.ImageDraw], None]] = {"sun": _sun, "tree": _tree, "heart": _heart, "boat": _boat}
