"""Add labelled memes to the memory of a Fusion or MNN model, remove them, list them or export them."""

import argparse
import json
import logging
from pathlib import Path

from hateful_memes.cli.data_options import DATA_HELP, add_data_options, data_options
from hateful_memes.cli.model_options import add_device_option

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, about: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=about, description=about)
        command.add_argument("model", metavar="MODEL", help="the folder of a Fusion or MNN checkpoint")
        return command

    add = action("add", "Add every labelled meme in DATA, and print their ids. Their copies get their labels at once.")
    add.set_defaults(action=_add)
    add.add_argument("data", metavar="DATA", help=DATA_HELP)
    add.add_argument("--on", metavar="SPLIT", help="add this split alone")
    add.add_argument("--output-dir", metavar="DIR", help="add them to a new copy of MODEL there, as the starter needs")
    add_device_option(add)
    add_data_options(add, for_checkpoint=True)

    remove = action("remove", "Remove memes by their ids.")
    remove.set_defaults(action=_remove)
    remove.add_argument("ids", nargs="+", metavar="ID", help="an id that `memory add` or `memory list` printed")

    show = action("list", "Print one JSON line for each added meme, newest first.")
    show.set_defaults(action=_list)
    show.add_argument("--all", action="store_true", help="list the training memes too")

    export = action("export", "Write the added memes, with their pictures, as a folder that serves as DATA.")
    export.set_defaults(action=_export)
    export.add_argument("--output-dir", required=True, metavar="DIR", help="a new or empty folder")
    export.add_argument("--overwrite", action="store_true", help="replace an earlier export")


def run(args: argparse.Namespace) -> int:
    args.action(args)
    return 0


def _add(args: argparse.Namespace) -> None:
    from hateful_memes.checkpoint.folder import read_config
    from hateful_memes.data.held_out import choose_splits, with_columns_of_training
    from hateful_memes.data.load import load_memes
    from hateful_memes.data.tables import is_table
    from hateful_memes.memory.edits import add_to_memory, editable_checkpoint
    from hateful_memes.workflows.memory_copies import add_to_copy

    config = read_config(args.model) if args.output_dir else editable_checkpoint(args.model)[1]
    record = config.get("run") or {}
    if args.on or is_table(Path(args.data)):
        (memes,) = choose_splits(args.data, record, args.on, data_options(args)).values()
    else:
        memes = load_memes(args.data, **with_columns_of_training(args.data, record, data_options(args)))
    ids = add_to_copy(args.model, memes, args.output_dir) if args.output_dir else add_to_memory(args.model, memes)
    print(*ids, sep="\n")
    log.info("Memes added to %s: %s", args.output_dir or args.model, f"{len(set(ids)):,}")


def _remove(args: argparse.Namespace) -> None:
    from hateful_memes.memory.edits import remove_from_memory

    remove_from_memory(args.model, args.ids)
    log.info("Memes removed from %s: %s", args.model, f"{len(set(args.ids)):,}")


def _list(args: argparse.Namespace) -> None:
    from hateful_memes.memory.edits import list_memory

    memes = list_memory(args.model, training=args.all)
    for meme in memes:
        print(json.dumps(meme))
    if not memes:
        log.info("No meme has been added to %s. --all lists the training memes too.", args.model)


def _export(args: argparse.Namespace) -> None:
    from hateful_memes.workflows.memory_copies import export_memory

    export_memory(args.model, args.output_dir, overwrite=args.overwrite)
