"""Train and compare small models on a harmless meme set that it draws itself. It needs no data."""

import argparse
import logging
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

SMALL_ENCODERS: dict[str, Any] = {
    "text_model": "sentence-transformers/all-MiniLM-L6-v2",
    "image_model": "timm/resnet18.a1_in1k",
    "image_size": 96,
    "learning_rate": 3e-4,
    "epochs": 4,
}

NEXT_STEPS = """\
The labels are invented, so these checkpoints detect nothing hateful. `picnic` depends on the words and the picture
together, and TxtBERT sees only the words.

Try one:
  hateful-memes predict {folder}/imgbert {folder}/memes/img/00600.png

Then train on real data:
  hateful-memes train woah --split paper --text-model {text_model} --output-dir runs/woah
  hateful-memes train YOUR_MEMES --output-dir runs/mine"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--output-dir", type=Path, default=Path("runs/demo"), metavar="DIR", help="default: runs/demo")
    add("--overwrite", action="store_true", help="replace other work in DIR")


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
        for system in ("txtbert", "imgbert"):
            record = train(memes, system, output_dir=folder / system, overwrite=args.overwrite, **SMALL_ENCODERS)
            results.setdefault("constant", record["held_out"]["test"]["constant"])
            results[system] = evaluate(folder / system, folder / "memes", on="test")["test"]
    print(f"The reloaded checkpoints, on {len(memes['test'])} held-out memes:\n{format_comparison(results)}\n")
    print(NEXT_STEPS.format(folder=folder, text_model=SMALL_ENCODERS["text_model"]))
    return 0
