"""Time training and explaining with the default Fusion. It uses only documented names, so it runs with any release.

python scripts/benchmarks/fusion_release.py DATA [--memes N]

It trains on the first N training memes with an empty cache, then explains one validation meme. Imports do not count.
"""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from hateful_memes import explain, load_memes, pipeline, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--memes", type=int, default=400)
    args = parser.parse_args()
    with TemporaryDirectory() as cache, TemporaryDirectory() as folder:
        os.environ["HATEFUL_MEMES_CACHE"] = cache
        memes = load_memes(args.data)
        start = time.perf_counter()
        train(
            {"train": memes["train"].select(range(args.memes)), "val": memes["val"].select(range(16))},
            output_dir=folder,
        )
        print(f"Training on {args.memes:,} memes: {time.perf_counter() - start:.1f} s")
        print(f"The weights: {Path(folder, 'model.safetensors').stat().st_size / 1e9:.2f} GB")
        classify, meme = pipeline(folder), memes["val"][0]
        start = time.perf_counter()
        explain(classify, {"image": meme["image"], "text": meme["text"]})
        print(f"Explaining one meme: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
