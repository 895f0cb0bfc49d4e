"""Give Detoxify's `unitary/toxic-bert` the starter's tests, once for each of its two labels that may mean hate.

python -m scripts.benchmarks.detoxify_accuracy SOURCES

It reads no pictures, so it gets the words that this package's OCR reads from them. Its threshold is 0.5.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from transformers import pipeline

from hateful_memes.models.meme import Meme
from scripts.starter.report import figures_of, summary

LABELS = ("toxic", "identity_hate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", type=Path)
    sources = parser.parse_args().sources
    detoxify = pipeline("text-classification", model="unitary/toxic-bert")
    scores: dict[str, dict[str, float]] = {}

    def score(label: str, memes: Sequence[Meme]) -> np.ndarray:
        texts = [meme.text or "" for meme in memes]
        if new := sorted(set(texts) - set(scores), key=lambda text: len(detoxify.tokenizer.tokenize(text))):
            for text, entries in zip(new, detoxify(new, batch_size=32, truncation=True, top_k=None), strict=True):
                scores[text] = {entry["label"]: entry["score"] for entry in entries}
        return np.array([[scores[text][label]] for text in texts])

    for label in LABELS:
        print(f"With the label {label}:\n{summary(figures_of(partial(score, label), [0.5], sources))}\n", flush=True)


if __name__ == "__main__":
    main()
