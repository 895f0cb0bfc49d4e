"""Results as tables for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from hateful_memes.evaluation.scores import Result
from hateful_memes.runtime.rendering import text_table

RATES = {"recall": "recall", "precision": "precision", "false_positive_rate": "false-positive rate"}
MEASURES = {
    "macro_roc_auc": "macro ROC AUC",
    **RATES,
    "roc_auc": "micro ROC AUC",
    "f1_micro": "micro F1",
    "f1_micro_tuned": "tuned micro F1",
}
OUTCOMES = {**RATES, "alerts_per_1000": "alerts per 1,000"}
_LABEL_COLUMNS = {"roc_auc": "ROC AUC", "threshold": "threshold", **RATES, "f1": "F1 at 0.5", "positives": "positives"}
_GROUP_COLUMNS = {"macro_roc_auc": "ROC AUC", **RATES, **{key: key for key in ("memes", "positives", "negatives")}}
_VERDICTS = {"holds": "holds", "broken": "BROKEN", "undecided": "too few memes to tell"}


def format_figure(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return "undefined" if value is None else value
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.5f}" if 0 < value < 0.001 else f"{value:.3f}"  # A small false-positive rate is not zero.


def format_scores(result: Result) -> str:
    """The result of `score_tasks`: a row per task, then a row per label."""
    summary = _table(["task"], {**MEASURES, "memes": "memes"}, {(task,): figures for task, figures in result.items()})
    labels = {
        (task, label): row | figures.get("at_thresholds", {}).get(label, {})
        for task, figures in result.items()
        for label, row in figures["labels"].items()
    }
    return f"{summary}\n\n{_table(['task', 'label'], _LABEL_COLUMNS, labels)}"


def format_groups(result: Result) -> str:
    """The result of `score_groups`."""
    rows = {(task, group): figures for task, groups in result.items() for group, figures in groups.items()}
    return _table(["task", "group"], _GROUP_COLUMNS, rows)


def format_comparison(results: Mapping[str, Result]) -> str:
    """Several systems' results of `score_tasks`, task by task. A task that no meme is labelled for has no rows."""
    tasks = dict.fromkeys(task for result in results.values() for task, figures in result.items() if figures["memes"])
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
    parts.append("Recall, precision and the false-positive rate are at the model's thresholds.")
    if bounds := [bound for bound in record["fpr_upper_bounds"] or [] if bound is not None]:
        parts[-1] += f" With 95% confidence, each label's false-positive rate is at most {max(bounds):.4f}."
    if unchosen := record.get("unchosen_thresholds"):
        parts[-1] += f"\nWarning: the memes could not choose thresholds for {', '.join(unchosen)}. Use `calibrate`."
    if record.get("calibrated"):
        parts[-1] += " These figures are from before it was calibrated."
    return "\n\n".join(parts)


def format_promises(result: Result) -> str:
    """The `promises` that `evaluate` checked."""
    columns = {"max_fpr": "promised", "false_positive_rate": "found", "at_least": "at least", "at_most": "at most"}
    rows = {
        (task, label): {**check, "verdict": _VERDICTS[check["verdict"]]}
        for task, figures in result.items()
        for label, check in figures.get("promises", {}).items()
    }
    table = _table(["task", "label"], columns | {"negatives": "negatives", "verdict": "verdict"}, rows)
    return f"The promised false-positive rates, on memes that the model has not seen (95% confidence):\n{table}"


def format_calibration(found: Mapping[str, Any]) -> str:
    """What `calibrate` returns."""
    rows = {(task, label): row for task, each in found["tasks"].items() for label, row in each["labels"].items()}
    only = next(iter(rows.values())) if len(rows) == 1 else {}
    if only.get("alerts_per_1000") != found["any_label"]["alerts_per_1000"]:
        rows["all tasks", "any label"] = found["any_label"]
    columns = {"threshold": "threshold", **OUTCOMES, "positives": "positives", "negatives": "negatives"}
    traffic = f"{found['prevalence']:.4g}" if found["prevalence"] else "that of these memes (see --prevalence)"
    aim = (
        f"With 95% confidence, each label's false-positive rate on memes like these is at most {found['max_fpr']:g}."
        if found["max_fpr"]
        else "The thresholds give the best F1 on these memes, so expect a little less. To limit false alarms, "
        "give --max-fpr."
    )
    needed = [
        f"Confirming a rate of {rate} would take at least {count:,} more harmless memes."
        for rate, count in found["more_negatives_needed"].items()
        if count
    ]
    table = _table(["task", "label"], columns, {names: format_outcomes(row) for names, row in rows.items()})
    return "\n".join(
        [
            f"On {found['memes']:,} memes that the model had not seen, with 95% intervals:\n{table}\n",
            f"Precision, alerts and probabilities are for uploads in which the prevalence is {traffic}.",
            aim,
            *needed,
        ]
    )


def format_outcomes(figures: Mapping[str, Any]) -> dict[str, Any]:
    """A label's figures from `calibrate`, with each estimate and its interval written out."""
    written = dict(figures)
    for key in OUTCOMES:
        show = "{:.1f}".format if key == "alerts_per_1000" else format_figure
        value, interval = figures[key]["value"], figures[key]["interval"]
        written[key] = f"{show(value)} ({' to '.join(map(show, interval))})" if interval else "undefined"
    return written


def _table(names: Sequence[str], columns: Mapping[str, str], rows: Mapping) -> str:
    return text_table(figure_lines(names, columns, rows), len(names))


def figure_lines(names: Sequence[str], columns: Mapping[str, str], rows: Mapping) -> list[list[str]]:
    """Names on the left, then those of `columns` that any row has. `rows` maps a tuple of names to its figures."""
    keys = [key for key in columns if any(key in figures for figures in rows.values())]
    lines = [[*names, *(columns[key] for key in keys)]]
    for row_names, figures in rows.items():
        lines.append([*row_names, *(format_figure(figures[key]) if key in figures else "" for key in keys)])
    return lines
