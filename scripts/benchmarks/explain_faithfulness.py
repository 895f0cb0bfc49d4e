"""Measure how faithful explanations are on the demo set, whose rows say what decides each label.

python scripts/benchmarks/explain_faithfulness.py MODEL DEMO_MEMES_FOLDER
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

import hateful_memes
from hateful_memes.data.demo import SIZE
from hateful_memes.explanations.attribution import GRID, masked
from hateful_memes.models.images import read_frames
from hateful_memes.models.pipeline import MemeClassificationPipeline

WORD_LABELS, OBJECT_LABELS = ("tasty", "tuneful"), ("leafy", "golden", "afloat")
REGIONS_REMOVED = 6
RANDOM_DRAWS = 4


def measure(classify: MemeClassificationPipeline, folder: Path, label: str, most: int) -> dict[str, float]:
    """Means over the test memes that have `label`, of words or of regions according to which decide it."""
    rows = [json.loads(line) for line in (folder / "test.jsonl").read_text(encoding="utf-8").splitlines()]
    rows = [row for row in rows if label in row["theme"] + row["sticker"]][:most]
    memes = [{"image": folder / row["img"], "text": row["text"]} for row in rows]
    rng, results = np.random.default_rng(0), []
    for row, meme, found in zip(rows, memes, hateful_memes.explain(classify, memes, label=label), strict=True):
        if label in WORD_LABELS:
            weights, remove, count = np.array([word.weight for word in found.words]), _without_words, 1
            decides = np.array(row["text"].split()) == row["word"]
        else:
            weights, remove, count = np.ravel(found.regions), _without_regions, REGIONS_REMOVED
            decides = _centred_in(row["box"])
        orders = [np.argsort(-weights), *(rng.permutation(len(weights)) for _ in range(RANDOM_DRAWS))]
        changed = classify([remove(meme, order[:count]) for order in orders])
        top, *random = (entry["score"] for result in changed for entry in result if entry["label"] == label)
        results.append([found.score, top, np.mean(random), decides[weights.argmax()], decides.mean()])
    names = ("score", "without_top", "without_random", "top_decides", "by_chance")
    return {"memes": len(rows), **dict(zip(names, np.mean(results, axis=0).round(3).tolist(), strict=True))}


def _without_words(meme: dict[str, Any], indices: np.ndarray) -> dict[str, Any]:
    return {**meme, "text": " ".join(np.delete(meme["text"].split(), indices))}


def _without_regions(meme: dict[str, Any], indices: np.ndarray) -> dict[str, Any]:
    kept = torch.ones(GRID * GRID).index_fill(0, torch.tensor(indices), 0).view(GRID, GRID)
    return {**meme, "image": to_pil_image(masked(pil_to_tensor(read_frames(meme["image"])[0]), kept))}


def _centred_in(box: str) -> np.ndarray:
    left, top, right, bottom = map(int, box.split(","))
    y, x = (np.indices((GRID, GRID)).reshape(2, -1) + 0.5) * SIZE / GRID
    return (left <= x) & (x <= right) & (top <= y) & (y <= bottom)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--most", type=int, default=20, help="memes for each label")
    args = parser.parse_args()
    classify = hateful_memes.pipeline(args.model, precision="fp32")
    for label in WORD_LABELS + (OBJECT_LABELS if classify.processor.image_size else ()):
        print(json.dumps({"label": label, **measure(classify, args.folder, label, args.most)}), flush=True)


if __name__ == "__main__":
    main()
