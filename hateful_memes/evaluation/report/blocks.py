"""The parts of a report, which are written as Markdown here and as HTML by its template. All their text is plain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hateful_memes.evaluation.formatting import format_figure
from hateful_memes.evaluation.report.plots import Plot
from hateful_memes.runtime.rendering import escape_markdown, markdown_table


@dataclass(frozen=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Cell:
    """`detail` and `note` are shown in small print. `shade`, from 0 to 1, colours the cell in HTML.

    `value`, `seed_sd`, `split_sd` and `interval` are the numbers behind its words, unrounded.
    """

    text: str = ""
    detail: str = ""
    strong: bool = False
    warning: bool = False
    number: bool = True
    shade: float = 0
    value: float | None = None
    seed_sd: float | None = None
    split_sd: float | None = None
    interval: Sequence[float] | None = None
    note: str = ""
    muted: bool = False

    @property
    def small_print(self) -> list[str]:
        return [words for words in (self.detail, self.note) if words]


def estimate_cell(estimate: Mapping[str, Any], sign: str = "", strong: bool = False) -> Cell:
    """After ± comes the spread over splits where there are several, and else that over seeds."""
    if estimate["value"] is None:
        return Cell(format_figure(None))
    deviation = estimate.get("seed_sd" if estimate.get("split_sd") is None else "split_sd")
    spread = f" ±{deviation:.3f}" if deviation else ""
    low, high = estimate.get("interval") or (0, 0)
    interval = f"{low:{sign}.3f} to {high:{sign}.3f}" if low < high else ""
    return Cell(f"{estimate['value']:{sign}.3f}{spread}", interval, strong, **estimate)


class Place(NamedTuple):
    """Where a figure was measured."""

    data: str
    split: str
    task: str


@dataclass(frozen=True)
class Table:
    """A `folded` table opens on a click in HTML. `places` has one for each column but the first, if they differ."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    folded: bool = False
    places: Sequence[Place] = ()


Block = Heading | Paragraph | Bullets | Table | Plot


def to_markdown(blocks: Sequence[Block]) -> str:
    return "\n\n".join(filter(None, map(_block, blocks))) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading(level, text):
            return f"{'#' * level} {escape_markdown(text)}"
        case Paragraph(text):
            return escape_markdown(text)
        case Bullets(items):
            return "\n".join(f"- {escape_markdown(item)}" for item in items)
        case Table():
            return _table(block)
        case Plot():
            return ""


def _table(table: Table) -> str:
    lines = [list(map(escape_markdown, table.header)), *(list(map(_cell, row)) for row in table.rows)]
    return f"**{escape_markdown(table.caption)}**\n\n{markdown_table(lines, padded=True)}"


def _cell(cell: Cell) -> str:
    text = f"**{escape_markdown(cell.text)}**" if cell.strong else escape_markdown(cell.text)
    return f"{text} ({escape_markdown('; '.join(cell.small_print))})" if cell.small_print else text
