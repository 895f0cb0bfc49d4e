"""The tables of a model card, in Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.evaluation.formatting import MEASURES, OUTCOMES, figure_lines, format_outcomes
from hateful_memes.models.labels import Task, task_columns
from hateful_memes.runtime.rendering import escape_markdown, markdown_table


def scores(tasks: Sequence[Task], result: Mapping[str, Any]) -> str:
    """One split's figures, beside those of constant scores."""
    rows = [
        (task.name, name, result[part][task.name])
        for task in tasks
        for name, part in (("this model", "scores"), ("constant", "constant"))
        if result["scores"][task.name]["memes"]
    ]
    return _table(["task", "scores"], {"memes": "memes", **MEASURES}, rows)


def thresholds(tasks: Sequence[Task], values: Sequence[float], run: RunRecord) -> str:
    rows = []
    for task, columns in task_columns(tasks).items():
        for column, label in enumerate(task.labels, columns.start):
            figures = {"threshold": f"{values[column]:.4g}"}
            if run.prevalence:
                figures["share"] = f"{run.prevalence[column]:.2%}"
            if run.fpr_upper_bounds and run.fpr_upper_bounds[column] and task.name not in run.calibrated:
                figures["bound"] = f"{run.fpr_upper_bounds[column]:.2%}"
            rows.append((task.name, label, figures))
    titles = {"threshold": "threshold", "share": "share of training memes", "bound": "false-positive rate, at most"}
    return _table(["task", "label"], titles, rows)


def calibration(task: str, found: Mapping[str, Any]) -> str:
    rows = [(task, label, format_outcomes(figures)) for label, figures in found["labels"].items()]
    return _table(["task", "label"], {"prevalence": "assumed prevalence", **OUTCOMES}, rows)


def _table(names: Sequence[str], columns: Mapping[str, str], rows: Iterable[tuple[str, str, Mapping[str, Any]]]) -> str:
    cells = figure_lines(names, columns, {(first, second): figures for first, second, figures in rows})
    return markdown_table([list(map(escape_markdown, line)) for line in cells], len(names))
