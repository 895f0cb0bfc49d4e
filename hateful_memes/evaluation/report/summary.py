"""The tables across data sets. Both have a column for each data set, held-out split and task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from hateful_memes.evaluation.report.blocks import Cell, Place, Table, estimate_cell
from hateful_memes.evaluation.report.inputs import CONSTANT
from hateful_memes.evaluation.report.task_section import TaskReport


@dataclass(frozen=True)
class Summary:
    """`transfers` are what `transfer_figures` gives."""

    columns: Sequence[TaskReport]
    transfers: Sequence[Mapping[str, Any]]

    def own_table(self) -> Table:
        rows = [
            [Cell(title, number=False), *(_own(column, name, strong=True) for column in self.columns)]
            for name, title in (self._titles | {CONSTANT: self.columns[0].title(CONSTANT)}).items()
        ]
        return self._table("Macro ROC AUC on each data set", rows)

    def transfer_table(self) -> Table:
        sources = {column.benchmark.data_name: column.benchmark for column in self.columns}
        rows = [
            [Cell(f"{title}, trained on {source}", number=False), *(self._cell(name, source, c) for c in self.columns)]
            for name, title in self._titles.items()
            for source, benchmark in sources.items()
            if name in benchmark.trained
        ]
        return self._table("Macro ROC AUC, trained on one data set and tested on another", rows)

    @cached_property
    def _titles(self) -> dict[str, str]:
        return {name: each.benchmark.title(name) for each in self.columns for name in each.benchmark.trained}

    def _table(self, caption: str, rows: list[list[Cell]]) -> Table:
        places = [column.place for column in self.columns]
        has_tasks = len({place.task for place in places}) > 1
        names = [f"{data}, {split}" + f", {task}" * has_tasks for data, split, task in places]
        return Table(caption, ["System", *names], rows, places=places)

    def _cell(self, name: str, source: str, column: TaskReport) -> Cell:
        if source == column.place.data:
            return replace(_own(column, name, strong=False), note="its own data")
        (figures,) = (
            each
            for each in self.transfers
            if (each["trained_on"], Place(each["tested_on"], each["split"], each["task"])) == (source, column.place)
        )
        if name in figures["empty"]:
            return Cell(figures["empty"][name], muted=True)
        shared, left_out = len(figures["labels"]), figures["memes_left_out"]
        notes = {
            f"{shared} of {shared + len(figures['unshared_labels'])} labels": figures["unshared_labels"],
            f"{left_out:,} of {column.memes:,} memes left out": left_out,
        }
        cell = estimate_cell(figures["systems"][name]["macro_roc_auc"])
        return replace(cell, note=", ".join(note for note, applies in notes.items() if applies))


def _own(column: TaskReport, name: str, strong: bool) -> Cell:
    if name not in column.systems:
        return Cell("not trained", muted=True)
    return estimate_cell(column.systems[name]["macro_roc_auc"], strong=strong and name == column.figures["best"])
