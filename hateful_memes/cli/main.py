"""The `hateful-memes` program."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from hateful_memes import __version__
from hateful_memes.models.errors import UserError
from hateful_memes.runtime.launch import is_one_of_several

# Each is a module here with `add_arguments(parser)` and `run(args) -> exit status`; its docstring is its help.
COMMANDS: tuple[str, ...] = (
    "demo",
    "train",
    "predict",
    "evaluate",
    "calibrate",
    "score",
    "ensemble",
    "benchmark",
    "data",
    "export",
    "push",
    "memory",
    "explain",
    "app",
)
_SHARE_WORK = ("train", "benchmark", "predict")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hateful-memes", description="Detect hateful memes: whether a meme is hateful, whom it attacks and how."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"hateful_memes.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run, command=name, shares_work=name in _SHARE_WORK, device=None)
        module.add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The exit status is 0 when all is done, 1 when some rows failed, 2 when nothing could be done."""
    parser = build_parser()
    args, rest = parser.parse_known_args(argv)
    if rest and (not hasattr(args, "inputs") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # argparse takes no INPUT that follows an option.
        args.inputs = [*args.inputs, *rest]
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack the letters of a label or a path.
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("hateful_memes"), logging.StreamHandler()
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    log.addHandler(handler)
    try:
        return _run(args)
    except BrokenPipeError:  # The reader, such as `head`, has all it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (UserError, OSError) as error:
        log.error("hateful-memes: %s", error)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)


def _run(args: argparse.Namespace) -> int:
    if args.device is None and not is_one_of_several():  # Many commands and mistakes need not wait for torch.
        return args.run(args)
    if is_one_of_several() and not args.shares_work:
        raise UserError(
            f"Only {', '.join(_SHARE_WORK)} and `data captions` can use several processes. "
            "Start this command without torchrun or accelerate launch."
        )
    from hateful_memes.runtime.devices import on_device
    from hateful_memes.runtime.processes import on_each, require_same

    with on_device(args.device):
        # They meet before any work, since a process that fails unmet is not missed by those on other machines.
        require_same(lambda: {"version of hateful-memes": __version__, "command": args.command})
        status = args.run(args)
        return max(on_each(lambda: status))  # Once one has left with status 1, torchrun kills a main one that writes.
