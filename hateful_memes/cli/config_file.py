"""A run's options as a JSON file, which `--config` reads."""

import argparse
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hateful_memes.models.errors import UserError
from hateful_memes.runtime.files import write_text
from hateful_memes.systems.registry import BUILT_IN

CONFIG_FILE = "run_config.json"

# Where a run is written and published is never taken from a file, so that a rerun cannot replace or upload unasked.
_PUBLISHING = ("push_to_hub", "public", "include_data", "report_to")
_NOT_IN_A_FILE = ("help", "config", "device", "output_dir", "overwrite", *_PUBLISHING)

AddArguments = Callable[[argparse.ArgumentParser], None]


def apply_config(args: argparse.Namespace, add_arguments: AddArguments) -> None:
    """Give each option that the command line left out its value in the file `args.config`, if there is one."""
    if args.config:
        parser, actions = _parser(add_arguments)
        stored = _read(args.config, actions)
        try:
            words = [word for name, value in stored.items() for word in _words(actions[name], value)]
            parsed = parser.parse_args(["--output-dir=.", *words])
        except argparse.ArgumentError as error:
            raise UserError(f"{args.config} has a wrong value: {error}.") from error
        for system in BUILT_IN.values():  # An alias on the command line outranks the option's own name in the file.
            if (args.system or parsed.system) in (system.name, [system.name]):
                for alias, own in system.aliases.items():
                    if getattr(args, alias) is not None:
                        stored.pop(own, None)
        vars(args).update({name: getattr(parsed, name) for name in stored if getattr(args, name) in (None, [])})
    if not args.data:
        raise UserError("Expected DATA, but found none. Name it, or give --config with a file that does.")


def save_config(args: argparse.Namespace, add_arguments: AddArguments, **also_used: Any) -> None:
    """Write the options that were given, and the defaults that were used, so that later defaults change nothing."""
    from hateful_memes.workflows.output_folder import recorded_settings

    used = recorded_settings(Path(args.output_dir)) | also_used
    values = {name: getattr(args, name) for name in _parser(add_arguments)[1]}
    values = {name: used.get(name) if value is None else value for name, value in values.items()}
    stored = {name: value for name, value in values.items() if value not in (None, [])}
    write_text(Path(args.output_dir, CONFIG_FILE), json.dumps(stored, indent=2) + "\n")


def _parser(add_arguments: AddArguments) -> tuple[argparse.ArgumentParser, dict[str, argparse.Action]]:
    add_arguments(parser := argparse.ArgumentParser(exit_on_error=False))
    return parser, {action.dest: action for action in parser._actions if action.dest not in _NOT_IN_A_FILE}


def _read(file: str, actions: Mapping[str, argparse.Action]) -> dict[str, Any]:
    """The file's options, with DATA last, where the parser takes it whatever it begins with."""
    try:
        stored = {**json.loads(Path(file).read_bytes())}
    except (ValueError, TypeError) as error:
        raise UserError(f"Expected a JSON object of options in {file}, as in a run's {CONFIG_FILE}: {error}") from error
    if unknown := [name for name in stored if name not in actions]:
        raise UserError(f"Expected the options in {file} to be among {', '.join(actions)}, but found {unknown[0]!r}.")
    return {name: stored[name] for name in sorted(stored, key=lambda name: name == "data") if stored[name] is not None}


def _words(action: argparse.Action, value: Any) -> Iterator[str]:
    values = value if isinstance(value, list) else [value]
    if not action.option_strings:
        yield from ["--", *map(str, values)]
    elif action.nargs == 0 and isinstance(value, bool):
        yield from [action.option_strings[0]] * value
    elif len(values) > 1 and not isinstance(action, argparse._AppendAction):
        raise argparse.ArgumentError(action, "expected one value")
    else:
        yield from (f"{action.option_strings[0]}={each}" for each in values)
