"""Time each command and each Python interface on small and large inputs, and print a Markdown table.

    python scripts/benchmarks/speed_interfaces.py WOAH_FOLDER MEMES --txtbert MODEL --imgbert MODEL --fusion MODEL

The folder MEMES has `val.jsonl`, with images and labels. The TxtBERT has WOAH's tasks. A command is timed from start to
exit, with an empty cache. Run it on a quiet machine.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from hateful_memes.starter import resolve

HEADER = "| Work | Seconds | Peak memory |\n|---|---|---|"


def python(work: str, *arguments: object) -> None:
    """A child starts with this process's peak memory, so the heavy libraries are imported only after the last."""
    with tempfile.TemporaryDirectory() as cache:
        start, environment = time.perf_counter(), os.environ | {"HATEFUL_MEMES_CACHE": cache}
        child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{work} failed.")
        print(f"| {work} | {time.perf_counter() - start:.1f} | {usage.ru_maxrss / 2**20:.2f} GiB |", flush=True)


def command(work: str, *arguments: object) -> None:
    python(work, "-m", "hateful_memes", *arguments)


def call(work: str, function: Callable[[], object]) -> None:
    """The second of two calls."""
    function()
    start = time.perf_counter()
    function()
    print(f"| {work} | {time.perf_counter() - start:.2g} | |", flush=True)


def commands(args: argparse.Namespace, out: Path) -> None:
    dev, val = args.woah / "dev_seen.json", args.memes / "val.jsonl"
    image, *images = sorted(path for path in args.memes.rglob("*") if path.suffix in (".png", ".jpg"))[:201]
    starter = resolve("starter")  # Its folder, which an empty cache would lack.
    load = f"import transformers; transformers.AutoModelForSequenceClassification.from_pretrained({args.txtbert!r})"
    python("For comparison, Transformers alone loads TxtBERT", "-c", load)
    command("`--help`", "--help")
    command("`predict`, one text, TxtBERT", "predict", args.txtbert, "--text", "have a lovely day")
    command("The same, 500 texts", "predict", args.txtbert, dev, "--output", out / "dev.jsonl")
    command("`evaluate`, 500 texts", "evaluate", args.txtbert, dev)
    command("`score`, 500 rows", "score", out / "dev.jsonl", dev)
    command("`predict`, one image with OCR, Fusion", "predict", args.fusion, image)
    command(f"The same, {len(images)} images", "predict", args.fusion, *images)
    command("`predict`, one image with OCR, the starter", "predict", starter, image)
    command(f"The same, {len(images)} images", "predict", starter, *images)
    command("`explain`, one image with OCR, Fusion", "explain", args.fusion, image, "--output", out / "why.html")
    command("`ensemble`, two TxtBERTs", "ensemble", args.txtbert, args.txtbert, "--output-dir", out / "ensemble")
    command("`data check`, WOAH", "data", "check", args.woah)
    command("`data export`, WOAH", "data", "export", args.woah, "--output-dir", out / "export")
    for name in ("TxtBERT", "ImgBERT", "Fusion"):
        options = ["--system", name.lower(), "--epochs", 1, "--output-dir", out / name]
        command(f"`train` on `val`, one epoch, {name}", "train", val, *options)
    command("`memory add`, `val`, Fusion", "memory", "add", out / "Fusion", val)
    command("`memory list`", "memory", "list", out / "Fusion")


def calls(args: argparse.Namespace, export: Path) -> None:
    import datasets
    import evaluate
    import numpy as np
    from transformers import AutoModelForSequenceClassification

    import hateful_memes
    import hateful_memes.auto
    from hateful_memes.data.inputs import read_inputs
    from hateful_memes.models.images import read_frames
    from hateful_memes.models.meme import MAX_CHARACTERS

    call("`load_memes`, WOAH", partial(hateful_memes.load_memes, args.woah))
    call("`load_dataset`, its export", partial(datasets.load_dataset, str(export), "all"))
    metric, rng = evaluate.load(hateful_memes.METRIC_PATH, "pc"), np.random.default_rng(0)
    for rows in (10, 100_000):
        scores, gold = rng.random((rows, 5)), rng.integers(2, size=(rows, 5))
        call(f"The metric, {rows:,} rows", partial(metric.compute, prediction_scores=scores, references=gold))

    image = next(meme.image for meme in read_inputs([args.memes / "val.jsonl"]) if meme.image)
    photo, text = io.BytesIO(), "have a lovely day"
    read_frames(image)[0].resize((4000, 3000)).save(photo, "JPEG")
    words = cycle(meme.text or "" for meme in read_inputs([args.woah / "dev_seen.json"]))
    longest = " ".join(islice(words, MAX_CHARACTERS))[:MAX_CHARACTERS]
    for name in ("TxtBERT", "ImgBERT", "Fusion"):
        model = getattr(args, name.lower())
        call(f"`from_pretrained`, {name}", partial(AutoModelForSequenceClassification.from_pretrained, model))
        classify, meme = hateful_memes.pipeline(model), {"image": image, "text": text}
        call(f"The pipeline, one meme, {name}", partial(classify, meme))
        call(f"The same with {MAX_CHARACTERS:,} characters", partial(classify, meme | {"text": longest}))
        if name != "TxtBERT":
            call("The same with 12 million pixels", partial(classify, meme | {"image": photo.getvalue()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("woah", type=Path)
    parser.add_argument("memes", type=Path)
    for system in ("txtbert", "imgbert", "fusion"):
        parser.add_argument(f"--{system}", metavar="MODEL", required=True, help="with the default encoders")
    args = parser.parse_args()
    print(HEADER)
    with tempfile.TemporaryDirectory() as folder:
        commands(args, Path(folder))
        calls(args, Path(folder, "export"))


if __name__ == "__main__":
    main()
