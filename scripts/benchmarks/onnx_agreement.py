"""How far an ONNX export's scores are from those of `predict --precision fp32`, and how fast each is.

python scripts/benchmarks/onnx_agreement.py MODEL EXPORT DATA COUNT
"""

import sys
import time
from itertools import islice

import numpy as np

import hateful_memes
from hateful_memes.data.columns import memes_of
from hateful_memes.models.onnx_classifier import OnnxClassifier


def main(model: str, export: str, data: str, count: str) -> None:
    split = next(iter(hateful_memes.load_memes(data).values()))
    memes = [{"image": meme.image, "text": meme.text} for meme in islice(memes_of(split), int(count))]
    reference, exported = hateful_memes.pipeline(model, precision="fp32"), OnnxClassifier(export)
    kinds = {"whole memes": memes}
    if exported.picture_optional:
        kinds["texts alone"] = [{"text": meme["text"]} for meme in memes]
    for kind, inputs in kinds.items():
        start = time.perf_counter()
        expected = [[entry["score"] for entry in result] for result in reference(inputs)]
        middle = time.perf_counter()
        found = [list(exported(**meme)["scores"].values()) for meme in inputs]  # type: ignore[arg-type]
        rates = len(inputs) / (middle - start), len(inputs) / (time.perf_counter() - middle)
        print(
            f"{len(inputs)} {kind}: the largest difference is {np.abs(np.subtract(found, expected)).max():.1e}. "
            f"PyTorch scores {rates[0]:.1f} a second, and ONNX Runtime {rates[1]:.1f}."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
