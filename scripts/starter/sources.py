"""The public texts that the starter learns from, as one kind of example."""

import csv
import math
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from datasets import Dataset

from hateful_memes import load_memes
from hateful_memes.data.columns import gold_of, memes_of
from hateful_memes.models.labels import ATTACK, HATE, PC

NAMES = ("WOAH 2021", "Dynabench", "HatemojiBuild", "Measuring Hate Speech", "EDOS")
TASKS = (HATE, PC, ATTACK)
UNKNOWN = (math.nan,) * (len(PC.labels) + len(ATTACK.labels))
LONGEST = 32  # Words. Longer posts are unlike memes, and take most of the time.
SAMPLE = 4000  # Of each source of ordinary posts, whose labels are less exact than those written to test models.


class Example(NamedTuple):
    """`details` holds the labels of `pc` and `attack`, given that the text is hateful. NaN is unknown."""

    text: str
    hate: float
    details: tuple[float, ...] = UNKNOWN


def woah(folder: Path) -> dict[str, Dataset]:
    """The grouped split, in which no text is on two sides."""
    return dict(load_memes(folder / "woah" if (folder / "woah").exists() else "woah", split="grouped"))


def meme_examples(memes: Dataset) -> list[Example]:
    """A text that is hateful on one picture and harmless on another is labelled with the share of the first."""
    by_text = defaultdict(list)
    for meme, row in zip(memes_of(memes), gold_of(memes, TASKS), strict=True):
        by_text[meme.text or ""].append(row)
    totals = {text: np.sum(rows, axis=0) for text, rows in by_text.items()}
    return [
        Example(text, total[0] / len(by_text[text]), tuple(total[1:] / total[0]) if total[0] else UNKNOWN)
        for text, total in totals.items()
    ]


def written_examples(folder: Path, held_out: bool = False) -> list[Example]:
    """Dynabench and HatemojiBuild, which people wrote to fool models. Dynabench's `dev` is the held-out part."""
    rows = [row for row in _rows(folder, "dynabench.csv") if (row["split"] == "dev") == held_out]
    examples = [Example(row["text"], float(row["label"])) for row in rows]
    if held_out:
        return examples
    return examples + [Example(row["text"], float(row["label_gold"])) for row in _rows(folder, "hatemoji_*.csv")]


def posted_examples(folder: Path, rng: random.Random) -> list[Example]:
    """Samples of the Measuring Hate Speech corpus and of EDOS."""
    comments = [Example(row["text"], float(row["label"])) for row in _rows(folder, "measuring_hate_speech.csv")]
    sexism: dict[bool, list[Example]] = {True: [], False: []}
    for row in _rows(folder, "edos.csv"):
        is_sexist = row["label_sexist"] == "sexist"
        sexism[is_sexist].append(Example(row["text"], float(is_sexist)))
    return rng.sample(comments, SAMPLE) + [each for part in sexism.values() for each in rng.sample(part, SAMPLE // 2)]


def public_texts(folder: Path) -> list[str]:
    """The texts, other than WOAH's, that the two rounds of training draw from."""
    posted = [each for seed in (0, 1) for each in posted_examples(folder, random.Random(seed))]
    return [each.text for each in written_examples(folder) + posted]


def _rows(folder: Path, pattern: str) -> Iterator[dict[str, str]]:
    if not (files := sorted((folder / "hate_text").glob(pattern))):
        raise SystemExit(f"Expected {pattern} in {folder / 'hate_text'}. docs/starter.md says where to get it.")
    for file in files:
        with file.open(encoding="utf-8", newline="") as lines:
            yield from (row for row in csv.DictReader(lines) if 0 < len(row["text"].split()) <= LONGEST)
