"""The options that `train` and `benchmark` share."""

import argparse
from dataclasses import fields
from typing import Any

from hateful_memes.cli.config_file import CONFIG_FILE
from hateful_memes.cli.data_options import DATA_HELP, add_data_options
from hateful_memes.cli.model_options import add_device_option
from hateful_memes.systems.registry import BUILT_IN
from hateful_memes.systems.settings import RECIPES, Settings

SYSTEM_HELP = f"{', '.join(BUILT_IN)}, or one of your own"


def add_training_options(parser: argparse.ArgumentParser, for_benchmark: bool = False) -> None:
    add = parser.add_argument
    add("data", nargs="*", metavar="DATA", help=f"{DATA_HELP}; several are {'compared' if for_benchmark else 'joined'}")
    add("--output-dir", required=True, metavar="DIR", help="where to write; an unfinished run there resumes")
    add("--task", action="append", metavar="T", help="a task to train; repeatable (default: all of the data's)")
    add("--overwrite", action="store_true", help="replace other work in DIR")
    add("--config", metavar="FILE", help=f"options to start from, such as an earlier run's {CONFIG_FILE}")
    add("--report-to", action="append", metavar="TRACKER", help="such as tensorboard or wandb; repeatable")
    add_device_option(parser)
    add = parser.add_argument_group("training options").add_argument
    add("--recipe", choices=list(RECIPES), help="paper: Adam at 2e-5 with early stopping (default: the tuned one)")
    alone = "; for Fusion alone, the same as"
    encoders = {
        "--text-model": f"a Transformers encoder (default: {Settings.text_model}, and BERT-base with --recipe paper)"
        f"{alone} --sentence-model",
        "--image-model": f"a timm model (default: {Settings.image_model}){alone} --fusion-model",
        "--fusion-model": f"Fusion's CLIP-like encoder (default: {Settings.fusion_model})",
        "--sentence-model": f"Fusion's sentence encoder (default: {Settings.sentence_model})",
    }
    for name, about in encoders.items():
        add(
            name,
            action="append" if for_benchmark else "store",
            metavar="ID",
            help=about + "; repeatable" * for_benchmark,
        )
    add(
        "--image-size",
        type=int,
        metavar="PIXELS",
        help=f"the timm model's side (default: its own){alone} --fusion-size",
    )
    add("--fusion-size", type=int, metavar="PIXELS", help="the side of the pictures that Fusion's encoder reads")
    add("--captioner", metavar="ID", help="an image-text-to-text model that writes the captions that are missing")
    add("--word-vectors", metavar="PATH", help="a .vec or .vec.gz file or URL for mnn-base (default: fastText's)")
    add("--epochs", type=int, metavar="N", help="the most epochs (default: the recipe's)")
    add("--learning-rate", type=float, metavar="X", help="the encoders' peak rate (default: the recipe's)")
    add("--batch-size", type=int, metavar="N", help="memes per step, across all processes (default: 32)")
    add("--max-fpr", type=float, metavar="X", help="choose thresholds for this false-positive rate, not for F1")
    add_data_options(parser, for_benchmark=for_benchmark)


def training_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords that `train` and `benchmark` both take."""
    names = [
        "output_dir",
        "task",
        "overwrite",
        "report_to",
        *(field.name for field in fields(Settings) if field.name != "seed"),
    ]
    return {name: getattr(args, name) for name in names}
