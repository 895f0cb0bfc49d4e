"""Measure what adding a meme to Fusion's memory changes, and what a large memory costs.

python scripts/benchmarks/fusion_memory.py MODEL DATA [--on SPLIT]

It works on a temporary copy of MODEL. Each meme is added with the opposite of the model's own decision on every label,
as though the model had got it wrong, so a meme that ends up with those labels has them from the memory.
"""

import argparse
import io
import shutil
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize

import hateful_memes
from hateful_memes.data.columns import memes_of
from hateful_memes.models.images import read_frames
from hateful_memes.models.meme import Meme
from hateful_memes.models.memory import Memory
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.systems.fusion import cached_scores

LARGE_MEMORY = 100_000


def saved_again(meme: Meme, quality: int, scale: float = 1) -> Meme:
    picture, file = read_frames(meme.image or b"")[0], io.BytesIO()
    picture.resize((round(scale * picture.width), round(scale * picture.height))).save(file, "JPEG", quality=quality)
    return replace(meme, image=file.getvalue())


def measure_edits(classify: MemeClassificationPipeline, memes: list[Meme], others: list[Meme]) -> None:
    """`others` lend the unrelated texts and pictures."""
    scores = partial(cached_scores, classify.model, classify.processor)
    pairs = list(zip(memes, others * len(memes), strict=False))
    forms = {
        "The meme itself": memes,
        "JPEG at quality 30": [saved_again(meme, 30) for meme in memes],
        "Half the size": [saved_again(meme, 75, 0.5) for meme in memes],
        "Its picture, unrelated text": [replace(meme, text=other.text) for meme, other in pairs],
        "Its text, unrelated picture": [replace(meme, image=other.image) for meme, other in pairs],
    }
    config, before = classify.model.config, {name: scores(form) for name, form in forms.items()}
    labels, names = before["The meme itself"] <= config.thresholds, np.array(list(config.id2label.values()))
    taught = [
        {"image": m.image, "text": m.text, "labels": list(names[row])} for m, row in zip(memes, labels, strict=True)
    ]
    ids = hateful_memes.add_to_memory(classify, taught)

    print(f"{f'Of {len(memes)} added memes':30}{'taken as a copy':>17}{'decision changed':>18}{'mean change':>13}")
    for name, form in forms.items():
        after = scores(form)
        copies = (np.abs(after - labels) < 1e-4).all(axis=1).sum()
        changed = ((after > config.thresholds) != (before[name] > config.thresholds)).any(axis=1).sum()
        print(f"{name:30}{copies:17}{changed:18}{np.abs(after - before[name]).mean():13.3f}")
    hateful_memes.remove_from_memory(classify, ids)
    drift = max(np.abs(scores(form) - before[name]).max() for name, form in forms.items())
    print(f"Largest difference from the earlier scores after removal: {drift:.1e}", flush=True)


def enlarged(memory: Memory, added: int) -> Memory:
    """Random rows, which take as long to search as real ones. The last `added` count as added memes."""
    columns = {
        name: normalize(torch.randn(LARGE_MEMORY, memory.columns[name].shape[1])) for name in ("meme", "outline")
    }
    columns["labels"] = memory.columns["labels"][torch.randint(len(memory), (LARGE_MEMORY,))]
    large, ids = Memory(), list(map(str, range(LARGE_MEMORY)))
    large.fill(ids, [""] * LARGE_MEMORY, columns, dict.fromkeys(ids[LARGE_MEMORY - added :], b""))
    return large


def measure_speed(classify: MemeClassificationPipeline, memes: list[Meme], rounds: int = 2) -> None:
    own = classify.model.memory
    memories = {f"{len(set(own.ids)):,} memes": own, f"{LARGE_MEMORY:,}, 1,000 of them added": enlarged(own, 1000)}
    seconds = np.empty((rounds, len(memories), 2))
    classify(memes[0])
    for times in seconds:
        for row, classify.model.memory in zip(times, memories.values(), strict=True):
            for column, calls in enumerate([[memes], [[meme] for meme in memes[:4]]]):
                start = time.process_time()
                scored = sum(len(classify(call)) for call in calls)
                row[column] = (time.process_time() - start) / scored
    best = seconds.min(axis=0)
    print(f"\n{'CPU seconds per meme':30}{f'{len(memes)} at once':>17}{'one at a time':>18}")
    for name, (together, alone) in zip(memories, best, strict=True):
        print(f"{name:30}{together:17.3f}{alone:18.3f}")
    print("{:30}{:17.1%}{:18.1%}".format("Slower by", *best[1] / best[0] - 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--on", default="val", metavar="SPLIT", help="a split that MODEL did not train on")
    parser.add_argument("--memes", type=int, default=100, help="how many to add; the rest of the split stays unrelated")
    args = parser.parse_args()

    memes = memes_of(hateful_memes.load_memes(args.data)[args.on])
    if len(memes) <= args.memes:
        parser.error(f"Expected more than {args.memes} memes in {args.on}, but found {len(memes)}. Lower --memes.")
    memes = [memes[index] for index in np.random.default_rng(0).permutation(len(memes))]
    with tempfile.TemporaryDirectory() as scratch:
        classify = hateful_memes.pipeline(shutil.copytree(args.model, Path(scratch, "model")), precision="fp32")
        measure_edits(classify, memes[: args.memes], memes[args.memes :])
        measure_speed(classify, memes[:16])


if __name__ == "__main__":
    main()
