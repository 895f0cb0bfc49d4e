"""Compare the package's OCR with rapidocr's defaults: recall of the typed words, and seconds per meme.

python scripts/benchmarks/ocr_recall.py TABLE

TABLE is JSON Lines with `text` and `image` (or `img`), a path relative to the table.
"""

import argparse
import json
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from rapidocr import RapidOCR

from hateful_memes.models.images import read_frames
from hateful_memes.models.ocr import read_text

Reader = Callable[[Image.Image], str]


class Result(NamedTuple):
    recall: float
    precision: float
    seconds: float
    cpu_seconds: float


def words(text: str) -> Counter[str]:
    """Lower-cased, with punctuation removed. A word typed twice has to be read twice."""
    return Counter(re.sub(r"[^\w\s]", "", text.lower()).split())


def recall(typed: Sequence[str], read: Sequence[str]) -> float:
    """The share of all typed words that were read from their own meme."""
    found = sum((words(one) & words(other)).total() for one, other in zip(typed, read, strict=True))
    return found / max(1, sum(words(text).total() for text in typed))


def read_table(table: Path) -> list[tuple[Path, str]]:
    rows = [json.loads(line) for line in table.read_text(encoding="utf-8").split("\n") if line.strip()]
    return [(table.parent / (row.get("image") or row["img"]), row["text"]) for row in rows]


def our_reader() -> Reader:
    return lambda image: read_text([image])


def default_reader() -> Reader:
    engine = RapidOCR(params={"Global.log_level": "error"})
    return lambda image: " ".join(engine(image).txts or ())


def measure(reader: Reader, memes: Sequence[tuple[Path, str]]) -> Result:
    """Times are per meme, from file to text, with the networks already loaded."""
    paths, typed = zip(*memes, strict=True)
    reader(read_frames(paths[0], frames=1)[0])
    start, cpu_start = time.perf_counter(), time.process_time()
    read = [reader(read_frames(path, frames=1)[0]) for path in paths]
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return Result(recall(typed, read), recall(read, typed), seconds / len(memes), cpu_seconds / len(memes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path, metavar="TABLE")
    memes = read_table(parser.parse_args().table)
    ours, default = measure(our_reader(), memes), measure(default_reader(), memes)
    print(f"{f'{len(memes)} memes':<18}{'recall':>12}{'precision':>12}{'s/meme':>12}{'CPU s/meme':>12}")
    for name, result in (("hateful-memes", ours), ("rapidocr defaults", default)):
        print(f"{name:<18}" + "".join(f"{value:>12.3f}" for value in result))
    print(f"{default.seconds / ours.seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
