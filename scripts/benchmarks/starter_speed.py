"""Time the starter beside Detoxify's model, on texts and on bare images.

python scripts/benchmarks/starter_speed.py TABLE_OF_TEXTS FOLDER_OF_IMAGES

The peer is the stock pipeline of `unitary/toxic-bert` in batches of 32, after rapidocr with its defaults. Loading and a
warm-up, in which the starter compiles its image tower, are not counted. Decoding and OCR are.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any

from rapidocr import RapidOCR
from transformers import pipeline

import hateful_memes
from hateful_memes.data.inputs import read_inputs

TEXTS, IMAGES, WARM_UP_IMAGES = 800, 96, 144


def rate(work: Callable[[Sequence[Any]], object], warm_up: Sequence[Any], timed: Sequence[Any]) -> float:
    work(warm_up)
    start = time.perf_counter()
    work(timed)
    return len(timed) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts")
    parser.add_argument("images")
    args = parser.parse_args()
    texts = [meme.text for meme in read_inputs([args.texts])][:TEXTS]
    images = [meme.image for meme in read_inputs([args.images])]
    timed, others = images[:IMAGES], [{"image": image, "text": ""} for image in images[-WARM_UP_IMAGES:]]
    starter, toxic = hateful_memes.pipeline("starter"), pipeline("text-classification", model="unitary/toxic-bert")
    ocr = RapidOCR(params={"Global.log_level": "error"})

    def peer(given: Sequence[Any]) -> object:
        return toxic(list(given), batch_size=32, truncation=True)

    def peer_with_ocr(given: Sequence[Any]) -> object:
        return peer([" ".join(ocr(image).txts or ()) for image in given])

    rates = {
        "Texts": (rate(starter, [{"text": "cake"}], [{"text": text} for text in texts]), rate(peer, ["cake"], texts)),
        "Bare images": (rate(starter, others + images[-2:], timed), rate(peer_with_ocr, images[-2:], timed)),
    }
    for name, (ours, theirs) in rates.items():
        print(f"{name} per second: {ours:.1f} against {theirs:.2f}, {ours / theirs:.1f}x")


if __name__ == "__main__":
    main()
