"""Upload a checkpoint and its card to the Hub."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="starter, or a checkpoint's folder or Hub id")
    parser.add_argument("repo", metavar="REPO", help="the Hub repository, such as your-name/memes; created private")
    parser.add_argument("--public", action="store_true", help="make the repository public")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--include-data", action="store_true", help="confirm that the training texts and added memes may be published")
    add("--without-memory", action="store_true", help="upload the weights alone, if they work without it")


def run(args: argparse.Namespace) -> int:
    from hateful_memes.hub.upload import push

    options = {name: getattr(args, name) for name in ("public", "include_data", "without_memory")}
    print(push(args.model, args.repo, **options))
    return 0
