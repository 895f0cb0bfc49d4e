"""Fill in templates and lay out tables so that users' text stays text."""

import html
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from hateful_memes.models.meme import whole_characters

TEMPLATES = Path(__file__).parents[1] / "templates"

_MARKUP = re.compile(
    r"""
    [\\`*\[\]|~#$]
    | (?<![^\W_])_ | _(?![^\W_])     # An underscore inside a word is only text.
    | :(?=//) | (?<=www)\.           # Bare addresses would become links.
    | ^[-+=](?![\w.])                # A list item, a rule or an underline.
    """,
    re.VERBOSE,
)
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?: |$))")


def escape_markdown(text: object) -> str:
    """One line of Markdown that shows `text` as it is, in a paragraph, a heading or a table cell."""
    line = html.escape(" ".join(str(text).split()), quote=False)
    return _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", line))


def text_table(lines: Sequence[Sequence[str]], names: int = 1) -> str:
    """A header and rows for a terminal. The first `names` columns are flush left, and the figures flush right."""
    printable = [[cell if cell.isprintable() else repr(cell) for cell in line] for line in lines]
    return "\n".join("  ".join(line).rstrip() for line in _padded(printable, names))


def markdown_table(lines: Sequence[Sequence[str]], names: int = 1, padded: bool = False) -> str:
    """The same in Markdown, from cells that are escaped already. A `padded` table also reads well in a terminal."""
    header, *rows = _padded(lines, names) if padded else lines
    rule = ["-" * max(len(cell) * padded - 1, 2) + "-:"[column >= names] for column, cell in enumerate(header)]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))


def _padded(lines: Sequence[Sequence[str]], names: int) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [[f"{cell:{'<>'[i >= names]}{widths[i]}}" for i, cell in enumerate(line)] for line in lines]


def environment(folder: Path = TEMPLATES) -> Environment:
    """Templates named `*.html` escape every value. Markdown templates pass users' values through `| markdown`."""
    templates = Environment(
        loader=FileSystemLoader(folder),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["markdown"] = escape_markdown
    return templates


def render(template: str, /, **context: Any) -> str:
    """Fill in one of the package's templates. The result can be written as UTF-8, whatever a file name held."""
    return whole_characters(environment().get_template(template).render(context))
