"""Check a data set, caption its pictures, or export it for `datasets.load_dataset`."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from hateful_memes.cli.data_options import DATA_HELP, add_data_options, data_options, load_data
from hateful_memes.cli.model_options import add_device_option
from hateful_memes.data.options import ReadOptions
from hateful_memes.models.errors import UserError
from hateful_memes.runtime.files import check_output_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    about = "Count memes and labels, and find missing or unreadable images, repeated ids and overlaps between splits."
    check = actions.add_parser("check", help=about, description=about)
    check.set_defaults(action=_check)
    check.add_argument("--json", action="store_true", help="print the report as JSON")

    about = "Write a Parquet repository with a dataset card. Run again, it resumes."
    export = actions.add_parser("export", help=about, description=about)
    export.set_defaults(action=_export)
    export.add_argument("--output-dir", type=Path, required=True, metavar="DIR", help="where the repository goes")
    export.add_argument("--overwrite", action="store_true", help="replace an export of other data")
    export.add_argument("--push-to-hub", metavar="REPO", help="upload it to this Hub repository, created private")
    export.add_argument("--public", action="store_true", help="create the repository public")
    export.add_argument("--include-data", action="store_true", help="confirm that the memes may be published")

    about = "Describe each picture with a captioning model, and write a table for --captions."
    captions = actions.add_parser("captions", help=about, description=about)
    captions.set_defaults(action=_captions, shares_work=True)
    captions.add_argument("--output", type=Path, required=True, metavar="FILE", help="a .jsonl file")
    captions.add_argument("--overwrite", action="store_true", help="replace that file")
    captions.add_argument("--captioner", metavar="MODEL", help="an image-text-to-text model (default: SmolVLM-256M)")
    add_device_option(captions)

    for action in (check, export, captions):
        action.add_argument("data", metavar="DATA", help=DATA_HELP)
        add_data_options(action)


def run(args: argparse.Namespace) -> int:
    return args.action(args)


def _check(args: argparse.Namespace) -> int:
    from hateful_memes.data.check import check_data, format_report

    report = check_data(args.data, ReadOptions(**data_options(args)))
    print(json.dumps(asdict(report), indent=2) if args.json else format_report(report))
    return 1 if report.has_faults else 0


def _captions(args: argparse.Namespace) -> int:
    if args.output.suffix != ".jsonl":
        raise UserError(f"Expected --output to end in .jsonl, but found {args.output}. Change its name.")

    from hateful_memes.runtime.processes import on_main
    from hateful_memes.workflows.captions import write_captions

    on_main(lambda: check_output_file(args.output, args.overwrite))
    write_captions(load_data(args), args.output, args.captioner)
    on_main(lambda: print(args.output))
    return 0


def _export(args: argparse.Namespace) -> int:
    from hateful_memes.hub.consent import refuse_idle_consent
    from hateful_memes.hub.export import export_dataset

    consent = {"public": args.public, "include_data": args.include_data}
    if args.push_to_hub:
        from hateful_memes.hub.upload import check_access, push_dataset

        check_access(args.push_to_hub, repo_type="dataset", holds_data=True, **consent)
    else:
        refuse_idle_consent(**consent)
    export_dataset(load_data(args), args.output_dir, overwrite=args.overwrite)
    if args.push_to_hub:
        push_dataset(args.output_dir, args.push_to_hub, **consent)
    print(args.output_dir)
    return 0
