"""Train a system and save it as a complete checkpoint."""

import argparse
from typing import Any

from hateful_memes.cli.data_options import data_options
from hateful_memes.cli.training_options import SYSTEM_HELP, add_training_options, training_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--system", metavar="NAME", help=f"{SYSTEM_HELP} (default: fusion where the data has images, and else txtbert)")
    add("--seed", type=int, default=0, metavar="N", help="the seed of training (default: 0)")
    add_training_options(parser)
    add = parser.add_argument_group("Hub options").add_argument
    add("--push-to-hub", metavar="REPO", help="upload each best checkpoint and the final one; created private")
    add("--public", action="store_true", help="make the repository public")
    add("--include-data", action="store_true", help="confirm that the memory's training texts may be published")


def run(args: argparse.Namespace) -> int:
    from hateful_memes.data.load import load_memes

    memes = load_memes(args.data, args.task, **data_options(args))  # First, so that a mistake does not wait for torch.

    from hateful_memes.runtime.processes import is_main
    from hateful_memes.workflows.train import train

    hub = {name: getattr(args, name) for name in ("push_to_hub", "public", "include_data")}
    record = train(memes, args.system, seed=args.seed, **hub, **training_options(args))
    if is_main():
        print(_summary(record))
        print(f"\nSaved in {args.output_dir}")
    return 0 if record.get("uploaded", True) else 1


def _summary(record: dict[str, Any]) -> str:
    from hateful_memes.evaluation.formatting import format_comparison

    selection = record["selection"]
    titled = {f"Selection scores on {selection['split']}, which chose the checkpoint and so flatter it": selection}
    titled |= {f"Held-out scores on {name}": results for name, results in record["held_out"].items()}
    parts = []
    for title, results in titled.items():
        parts.append(f"{title}:\n{format_comparison({'model': results['scores'], 'constant': results['constant']})}")
        if flagged := results["no_better_than_constant"]:
            parts[-1] += f"\nWarning: these memes do not show it to beat constant scores on {', '.join(flagged)}."
    if bounds := record["fpr_upper_bounds"]:
        parts.append(f"With 95% confidence, each label's false-positive rate is at most {max(bounds):.4f}.")
    return "\n\n".join(parts)
