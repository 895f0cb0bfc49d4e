"""Results as tables for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from hateful_memes.evaluation.scores import Result
from hateful_memes.runtime.rendering import text_table

MEASURES = {
    "macro_roc_auc": "macro ROC AUC",
    "roc_auc": "micro ROC AUC",
    "f1_micro": "micro F1",
    "f1_micro_tuned": "tuned micro F1",
}
_LABEL_COLUMNS = {"roc_auc": "ROC AUC", "f1": "F1", "positives": "positives"}
_GROUP_COLUMNS = {
    "macro_roc_auc": "ROC AUC",
    "false_positive_rate": "false-positive rate",
    "recall": "recall",
    "memes": "memes",
    "positives": "positives",
    "negatives": "negatives",
}


def format_figure(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def format_scores(result: Result) -> str:
    """The result of `score_tasks`: a row per task, then a row per label."""
    summary = _table(["task"], {**MEASURES, "memes": "memes"}, {(task,): figures for task, figures in result.items()})
    labels = {(task, label): row for task, figures in result.items() for label, row in figures["labels"].items()}
    return f"{summary}\n\n{_table(['task', 'label'], _LABEL_COLUMNS, labels)}"


def format_groups(result: Result) -> str:
    """The result of `score_groups`."""
    rows = {(task, group): figures for task, groups in result.items() for group, figures in groups.items()}
    return _table(["task", "group"], _GROUP_COLUMNS, rows)


def format_comparison(results: Mapping[str, Result]) -> str:
    """Several systems' results of `score_tasks`, task by task."""
    tasks = dict.fromkeys(task for result in results.values() for task in result)
    rows = {(task, system): result[task] for task in tasks for system, result in results.items() if task in result}
    return _table(["task", "system"], MEASURES, rows)


def format_run(record: Mapping[str, Any]) -> str:
    """The record that `train` returns."""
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


def _table(names: Sequence[str], columns: Mapping[str, str], rows: Mapping) -> str:
    """Names on the left, then those of `columns` that any row has. `rows` maps a tuple of names to its figures."""
    keys = [key for key in columns if any(key in figures for figures in rows.values())]
    lines = [[*names, *(columns[key] for key in keys)]]
    for row_names, figures in rows.items():
        lines.append([*row_names, *(format_figure(figures[key]) if key in figures else "" for key in keys)])
    return text_table(lines, len(names))
