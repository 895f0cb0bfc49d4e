"""Measure the package's OCR against typed text, beside rapidocr's defaults.

python scripts/benchmarks/ocr_recall.py TABLE... [--rows START:END] [--flip HOW] [--ours-only]

TABLE is JSON Lines with `text` and `image` (or `img`), a path relative to the table.
"""

import argparse
import json
import os
import re
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from rapidocr import RapidOCR

from hateful_memes.models.images import read_frames
from hateful_memes.models.ocr import Reading, read_picture

Reader = Callable[[Image.Image], Reading]


class Result(NamedTuple):
    recall: float
    precision: float
    unread: float
    seconds: float
    cpu_seconds: float


def words(text: str) -> Counter[str]:
    """Lower-cased, with punctuation removed. A word typed twice has to be read twice.

    Chinese has no spaces, so each of its characters counts as a word.
    """
    letters = "".join(letter for letter in text.lower() if unicodedata.category(letter)[0] not in "PS")
    return Counter(re.findall(r"[\u4e00-\u9fff]|[^\s\u4e00-\u9fff]+", letters))


def recall(typed: Sequence[str], read: Sequence[str]) -> float:
    """The share of all typed words that were read from their own meme."""
    found = sum((words(one) & words(other)).total() for one, other in zip(typed, read, strict=True))
    return found / max(1, sum(words(text).total() for text in typed))


def read_table(table: Path) -> list[tuple[Path, str]]:
    rows = [json.loads(line) for line in table.read_text(encoding="utf-8").split("\n") if line.strip()]
    return [(table.parent / (row.get("image") or row["img"]), row["text"]) for row in rows]


def our_reader() -> Reader:
    return lambda image: read_picture([image])


def default_reader() -> Reader:
    engine = RapidOCR(params={"Global.log_level": "error"})
    return lambda image: Reading(" ".join(engine(image).txts or ()))


def measure(reader: Reader, memes: Sequence[tuple[Path, str]], flip: str | None = None) -> Result:
    """Times are per meme, from file to text, with the networks already loaded. CPU time includes Tesseract's."""
    paths, typed = zip(*memes, strict=True)
    reader(Image.new("RGB", (64, 64)))
    start, cpu_start = time.perf_counter(), sum(os.times()[:4])
    frames = (read_frames(path, frames=1)[0] for path in paths)
    read, unread = zip(
        *(reader(each.transpose(Image.Transpose[flip]) if flip else each) for each in frames), strict=True
    )
    totals = sum(unread), time.perf_counter() - start, sum(os.times()[:4]) - cpu_start
    return Result(recall(typed, read), recall(read, typed), *(total / len(memes) for total in totals))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", type=Path, nargs="+", metavar="TABLE")
    parser.add_argument("--rows", default=":", metavar="START:END", help="a slice of each table, as in Python")
    parser.add_argument("--flip", choices=[each.name for each in Image.Transpose], help="flip or turn each picture")
    parser.add_argument("--ours-only", action="store_true", help="leave out rapidocr's defaults")
    args = parser.parse_args()
    rows = slice(*(int(end) if end else None for end in args.rows.split(":")))
    readers = {"hateful-memes": our_reader()} | ({} if args.ours_only else {"rapidocr defaults": default_reader()})
    for table in args.tables:
        memes = read_table(table)[rows]
        print(f"{f'{table.name}, {len(memes)} memes':<24}" + "".join(f"{name:>12}" for name in Result._fields))
        for name, reader in readers.items():
            cells = (f"{value:>12.3f}" for value in measure(reader, memes, args.flip))
            print(f"{name:<24}" + "".join(cells), flush=True)


if __name__ == "__main__":
    main()
