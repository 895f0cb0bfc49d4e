"""Time the package beside its baselines in one run, on real memes, and print a Markdown table.

    python scripts/benchmarks/speed.py WOAH_FOLDER --memes TABLE --txtbert MODEL --imgbert MODEL --fusion MODEL

Rows whose model is not given are left out. Models are loaded, warmed up and compiled before the clock starts. In
prediction, decoding and tokenizing count. Run it on a quiet machine. `--scale` multiplies the number of memes, which
suits 2 cores at 1.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import speed_baselines as baselines
import torch
from datasets import DatasetDict
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import hateful_memes
from hateful_memes.checkpoint.folder import load_checkpoint
from hateful_memes.data.columns import memes_of
from hateful_memes.data.inputs import read_inputs
from hateful_memes.features.compiled import can_compile, pictures_that_repay
from hateful_memes.models.meme import Meme
from hateful_memes.models.modeling_base import image_encoders
from hateful_memes.models.views import FRAMES_PER_BATCH
from hateful_memes.runtime.hardware import fast_math, has_bf16
from hateful_memes.systems.settings import Settings
from hateful_memes.training.optimiser import freeze_lower_layers


class Ours(NamedTuple):
    """Memes per second, and the operations of a meme that goes through alone, so that padding is not counted."""

    speed: float
    gflop: float


def seconds(work: partial) -> float:
    start = time.perf_counter()
    work()
    if baselines.DEVICE.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def rate(work: baselines.Work, memes: Sequence[Meme]) -> float:
    """Memes per second, after a warm-up."""
    work(memes[:2])
    return len(memes) / seconds(partial(work, memes))


def matmul_rate() -> float:
    """The machine's best GFLOP/s on a large matrix product, in the precision that `auto` picks."""
    size = 2048 if baselines.DEVICE.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=baselines.DEVICE)
    with fast_math(baselines.DEVICE):
        return 2 * size**3 / min(seconds(partial(torch.mm, matrix, matrix)) for _ in range(8)) / 1e9


def our_training(woah: DatasetDict, memes: int, task: str | None) -> Ours:
    data = {"train": woah["train"].shuffle(0).take(memes), "validation": woah["validation"].shuffle(0).take(16)}
    with tempfile.TemporaryDirectory() as folder:
        run = hateful_memes.train(data, "txtbert", task=task, epochs=1, output_dir=folder)
        model, processor = (checkpoint := load_checkpoint(folder)).model, checkpoint.processor
        freeze_lower_layers(model, Settings().loop.frozen_share)
        lengths = Counter(len(processor.windows(text)[0]["input_ids"]) for text in data["train"]["text"])

        def step(length: int) -> None:
            model(torch.ones(1, length, dtype=torch.long)).logits.sum().backward()

        needed = sum(count * operations(partial(step, length)) for length, count in lengths.items())
    return Ours(run["history"][0]["memes_per_second"], needed / memes)


def our_prediction(model: str, memes: Sequence[Meme]) -> Ours:
    classify = hateful_memes.pipeline(model)
    if any(can_compile(encoder, classify.device) for encoder in image_encoders(classify.model)):
        classify(list(islice(cycle(memes), pictures_that_repay(has_bf16(classify.device)) + FRAMES_PER_BATCH)))
    speed, plain = (
        rate(lambda given: list(classify.score(given)), memes),
        hateful_memes.pipeline(model, precision="fp32"),
    )
    return Ours(speed, sum(operations(partial(plain, meme)) for meme in memes) / len(memes))


def operations(work: partial) -> float:
    """The GFLOP of its matrix products and convolutions."""
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):  # It sees no fused attention.
        work()
    return counter.get_total_flops() / 1e9


def row(peak: float, work: str, baseline: str, theirs: float, ours: Ours) -> None:
    speeds = f"{theirs:.2f} | {ours.speed:.1f} | {ours.speed / theirs:.1f}x"
    room = f"{ours.gflop:.1f} | {ours.gflop * ours.speed / peak:.0%} | {peak / ours.gflop / theirs:.1f}x"
    print(f"| {work} | {baseline} | {speeds} | {room} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("woah", help="the WOAH annotations, or `woah`")
    parser.add_argument("--memes", help="a table of memes with images, for ImgBERT and Fusion")
    parser.add_argument("--scale", type=int, default=1)
    for system in ("txtbert", "imgbert", "fusion"):
        parser.add_argument(f"--{system}", metavar="MODEL", help="a checkpoint with the default encoders")
    args = parser.parse_args()
    woah, scale, peak = hateful_memes.load_memes(args.woah, split="paper"), args.scale, matmul_rate()
    train, dev = memes_of(woah["train"]), memes_of(woah["dev"])
    print(f"{baselines.DEVICE}, {'bf16' if has_bf16(baselines.DEVICE) else 'fp32'}, {peak:,.0f} GFLOP/s\n")
    print("| Work | Baseline | Its memes/s | Ours | Ratio | GFLOP per meme | Share of matmul rate | Ceiling |")
    print("|---" * 8 + "|")
    show = partial(row, peak)

    authors = rate(baselines.authors_training(baselines.longest(train)), train[: 64 * scale])
    many = min(640 * scale, len(train))
    our_training(woah, 2 * baselines.BATCH * scale, "hate")
    one_task = our_training(woah, many, "hate")
    show("Train TxtBERT, one task", "the authors' recipe", authors, one_task)
    show("Train TxtBERT, one task", "stock `Trainer`", rate(baselines.stock_trainer(), train[:many]), one_task)
    show("Train all three tasks", "the authors' recipe, three times", authors / 3, our_training(woah, many, None))
    if args.txtbert:
        texts = (dev + train)[: 384 * scale]
        ours, loop = our_prediction(args.txtbert, texts), baselines.authors_prediction(baselines.longest(dev))
        show("Predict text, three tasks", "the authors' loop", rate(loop, dev[: 16 * scale]), ours)
        show("Predict text", "stock `pipeline`", rate(baselines.stock_pipeline(), texts), ours)
    memes = list(read_inputs([args.memes]))[: 64 * scale] if args.memes else []
    if memes and args.imgbert:
        ours = our_prediction(args.imgbert, memes)
        show("Predict with ImgBERT", "its encoders in stock fp32", rate(baselines.stock_imgbert(), memes), ours)
    if memes and args.fusion:
        ours = our_prediction(args.fusion, memes[: 32 * scale])
        show("Predict with Fusion", "stock fp32 SigLIP 2", rate(baselines.stock_siglip(), memes[: 32 * scale]), ours)
        show("Predict with Fusion", "CLIP ViT-L/14", rate(baselines.clip_large(), memes[: 6 * scale]), ours)


if __name__ == "__main__":
    main()
