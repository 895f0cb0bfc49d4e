"""Score some memes with the starter, then train and compare small models. It draws its own harmless memes."""

import argparse
import logging
from pathlib import Path
from typing import Any

from hateful_memes.cli.model_options import add_device_option

log = logging.getLogger(__name__)

SMALL_ENCODERS: dict[str, Any] = {
    "image_model": "timm/resnet18.a1_in1k",
    "image_size": 96,
    "learning_rate": 3e-4,
    "epochs": 4,
}

NEXT_STEPS = """\
The labels are invented, so these two checkpoints detect nothing hateful. `picnic` depends on the words and the picture
together, and TxtBERT sees only the words.

Try one:
  hateful-memes predict {folder}/imgbert {folder}/memes/img/00001.png

Then score your own memes, and adapt the starter to your labels:
  hateful-memes predict starter YOUR_FOLDER
  hateful-memes train YOUR_MEMES --init-from starter --output-dir runs/mine"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--output-dir", type=Path, default=Path("runs/demo"), metavar="DIR", help="default: runs/demo")
    add("--overwrite", action="store_true", help="replace other work in DIR")
    add_device_option(parser)


def run(args: argparse.Namespace) -> int:
    from hateful_memes.data.demo import LABEL_COLUMNS, draw_demo_set
    from hateful_memes.data.load import load_memes
    from hateful_memes.evaluation.formatting import format_comparison
    from hateful_memes.workflows.evaluate import evaluate
    from hateful_memes.workflows.output_folder import claimed
    from hateful_memes.workflows.train import train

    folder = args.output_dir
    results: dict[str, Any] = {}
    with claimed(folder, {"command": "demo"}, args.overwrite):
        log.info("Drawing the memes in %s", folder / "memes")
        memes = load_memes(draw_demo_set(folder / "memes"), label_columns=LABEL_COLUMNS)
        _show_starter(sorted((folder / "memes" / "img").iterdir())[:4])
        for system in ("txtbert", "imgbert"):
            record = train(memes, system, output_dir=folder / system, overwrite=args.overwrite, **SMALL_ENCODERS)
            results.setdefault("constant", record["held_out"]["test"]["constant"])
            results[system] = evaluate(folder / system, folder / "memes", on="test")["test"]
    print(f"The reloaded checkpoints, on {len(memes['test'])} held-out memes:\n{format_comparison(results)}\n")
    print(NEXT_STEPS.format(folder=folder))
    return 0


def _show_starter(images: list[Path]) -> None:
    from hateful_memes.inference.loading import pipeline

    classify = pipeline("starter")
    print(f"The starter reads these memes, and flags a score above {classify.model.config.thresholds[0]:.2f}:")
    for image, (hateful, *_) in zip(images, classify(images), strict=True):
        print(f"  {image}  hateful {hateful['score']:.3f}  {hateful['text']}")
    print(flush=True)
