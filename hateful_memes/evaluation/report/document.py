"""The benchmark's report: all figures as JSON, one account of them as Markdown and as HTML, and its tables."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hateful_memes.evaluation.measures import RESAMPLES
from hateful_memes.evaluation.report.blocks import Block, Bullets, Heading, Paragraph, Table, to_markdown
from hateful_memes.evaluation.report.comparison import compare, transfer_figures
from hateful_memes.evaluation.report.exports import PlacedTable, to_csv, to_latex
from hateful_memes.evaluation.report.inputs import Benchmark, Transfer
from hateful_memes.evaluation.report.published import CITATION
from hateful_memes.evaluation.report.summary import Summary
from hateful_memes.evaluation.report.task_section import TaskReport
from hateful_memes.runtime.files import write_text
from hateful_memes.runtime.rendering import render

_TRANSFER = (
    "Each model is also scored on the held-out memes of the other data sets, for the tasks and labels that have the "
    "same names in both. A meme is left out there if it shares its text or its picture with one that the model was "
    "trained or chosen on."
)


def write_report(benchmarks: Sequence[Benchmark], folder: Path, transfers: Sequence[Transfer] = ()) -> str:
    """Write `results.json` and `report.*` in four formats, and return the Markdown. They hold ids, never texts."""
    compared, is_alone = list(map(compare, benchmarks)), len(benchmarks) == 1
    sections = [_task_reports(*each, level=2 if is_alone else 3) for each in zip(benchmarks, compared, strict=True)]
    reports = [report for section in sections for report in section]
    blocks: list[Block] = [Heading(1, f"Benchmark on {', '.join(each.data_name for each in benchmarks)}")]
    tables: list[PlacedTable] = []
    results: dict[str, Any] = compared[0]
    if not is_alone:
        results = {
            "data_sets": {each["data"]: each for each in compared},
            "transfer": [*map(transfer_figures, transfers)],
        }
        summary = Summary(reports, results["transfer"])
        own, across = summary.own_table(), summary.transfer_table()
        blocks += [own, Heading(2, "Trained on one, tested on another"), Paragraph(_TRANSFER), across]
        tables += [(None, own), (None, across)]
    for benchmark, figures, section in zip(benchmarks, compared, sections, strict=True):
        blocks += [] if is_alone else [Heading(2, benchmark.data_name)]
        blocks += _data_set(figures, benchmark, section)
    blocks += [Heading(2, "How to read this"), Bullets(list(_key(benchmarks)))]
    tables += [(each.place, block) for each in reports for block in each.blocks() if isinstance(block, Table)]
    markdown, html = to_markdown(blocks), render("report.html", blocks=blocks)
    write_text(folder / "results.json", json.dumps(results, indent=2, allow_nan=False) + "\n")
    write_text(folder / "report.md", markdown)
    write_text(folder / "report.html", html)
    write_text(folder / "report.tex", to_latex(tables))
    write_text(folder / "report.csv", to_csv(tables))
    return markdown


def _task_reports(benchmark: Benchmark, results: dict[str, Any], level: int) -> list[TaskReport]:
    return [
        TaskReport(benchmark, task, split, figures, level)
        for split, held_out in results["held_out"].items()
        for task, figures in held_out["tasks"].items()
    ]


def _data_set(results: dict[str, Any], benchmark: Benchmark, reports: list[TaskReport]) -> Iterator[Block]:
    seeds, folds = results["split_seeds"], results["folds"]
    yield Paragraph(
        f"Split: {results['split']}"
        + (f", in {folds} folds" if folds else "")
        + (f", by the split seeds {', '.join(map(str, seeds))}" if seeds[1:] else "")
        + f", with {results['training_memes']:,} training memes{' on average' * (len(benchmark.divisions) > 1)}. "
        f"Recipe: {results['recipe']}."
    )
    by_reason: dict[str, list[str]] = {}
    for system, why in results["left_out"].items():
        by_reason.setdefault(why, []).append(benchmark.title(system))
    left_out = [
        f"Each of {', '.join(others)} and " * bool(others) + f"{last} was left out, because {why}."
        for why, (*others, last) in by_reason.items()
    ]
    yield Bullets([*(report.summary() for report in reports), *left_out, *results["notes"]])
    for report in reports:
        yield from report.blocks()


def _key(benchmarks: Sequence[Benchmark]) -> Iterator[str]:
    yield "Macro ROC AUC is the mean over the real labels that have both classes. Chance is 0.5."
    yield (
        "Recall, precision and the false-positive rate are at each model's own thresholds, over the real labels. They "
        "are blank for scores that come without thresholds."
    )
    yield (
        "Micro ROC AUC and micro F1 (score above 0.5) are the shared task's measures. They pool all labels, the empty "
        "one included, so constant scores, which are each label's share of the training memes, do well on them."
    )
    yield (
        f"Ranges are 95% intervals over {RESAMPLES:,} bootstrap resamples of the memes. Differences are paired: both "
        "systems get the same resamples. The best system is picked on these same memes, which flatters it a little."
    )
    if len(benchmarks[0].divisions) == 1:
        yield "With several seeds, a figure is their mean and ± their standard deviation, which intervals leave out."
    else:
        yield (
            "Each fold or split has its own models. A figure is the mean of theirs, and ± is its standard deviation "
            "over the folds and splits. The intervals cover the choice of the scored memes, each of which counts once "
            "however often it was held out. They leave out the choice of training memes and of seeds."
        )
    if benchmarks[0].divisions[0].fold:
        yield "The three rates and F1 are not means over the folds, but count the decisions of all folds together."
    yield (
        "A system is flagged as no better than constant when the interval of its gain over constant scores reaches "
        "zero in macro ROC AUC or, for a task with several labels, in micro ROC AUC."
    )
    if any(benchmark.is_paper_setting for benchmark in benchmarks):
        yield (
            f"Published figures are those of {CITATION}, not measured here. The authors' split was not published, so "
            "theirs come from another draw of the same memes."
        )
