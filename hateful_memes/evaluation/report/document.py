"""The benchmark's report: all figures as JSON, one account of them as Markdown and as HTML, and its tables."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hateful_memes.evaluation.report.blocks import Block, Bullets, Heading, Paragraph, Table, to_markdown
from hateful_memes.evaluation.report.comparison import Benchmark, compare
from hateful_memes.evaluation.report.exports import to_csv, to_latex
from hateful_memes.evaluation.report.published import CITATION
from hateful_memes.evaluation.report.task_section import TaskReport
from hateful_memes.runtime.files import write_text
from hateful_memes.runtime.rendering import render


def write_report(benchmark: Benchmark, folder: Path) -> str:
    """Write `results.json` and `report.*` in four formats, and return the Markdown. They hold ids, never texts."""
    results = compare(benchmark)
    reports = [
        TaskReport(benchmark, task, split, figures)
        for split, held_out in results["held_out"].items()
        for task, figures in held_out["tasks"].items()
    ]
    blocks = list(_blocks(results, benchmark, reports))
    tables = [(each.split, each.task, block) for each in reports for block in each.blocks() if isinstance(block, Table)]
    markdown, html = to_markdown(blocks), render("report.html", blocks=blocks)
    write_text(folder / "results.json", json.dumps(results, indent=2, allow_nan=False) + "\n")
    write_text(folder / "report.md", markdown)
    write_text(folder / "report.html", html)
    write_text(folder / "report.tex", to_latex(tables))
    write_text(folder / "report.csv", to_csv(tables))
    return markdown


def _blocks(results: dict[str, Any], benchmark: Benchmark, reports: list[TaskReport]) -> Iterator[Block]:
    yield Heading(1, f"Benchmark on {results['data']}")
    yield Paragraph(
        f"Split: {results['split']}, with {results['training_memes']:,} training memes. Recipe: {results['recipe']}."
    )
    by_reason: dict[str, list[str]] = {}
    for system, why in results["left_out"].items():
        by_reason.setdefault(why, []).append(benchmark.title(system))
    left_out = [
        f"{', '.join(names)} {'were each' if names[1:] else 'was'} left out: {why}" for why, names in by_reason.items()
    ]
    yield Bullets([*(report.summary() for report in reports), *left_out, *results["notes"]])
    for report in reports:
        yield from report.blocks()
    yield Heading(2, "How to read this")
    yield Bullets(list(_key(results["resamples"], benchmark.is_paper_setting)))


def _key(resamples: int, is_paper_setting: bool) -> Iterator[str]:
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
        f"Ranges are 95% intervals over {resamples:,} bootstrap resamples of the memes. Differences are paired: both "
        "systems get the same resamples. The best system is picked on these same memes, which flatters it a little."
    )
    yield "With several seeds, a figure is their mean and ± their standard deviation, which the intervals leave out."
    yield (
        "A system is flagged as no better than constant when the interval of its gain over constant scores reaches "
        "zero in macro ROC AUC or, for a task with several labels, in micro ROC AUC."
    )
    if is_paper_setting:
        yield (
            f"Published figures are those of {CITATION}, not measured here. The authors' split was not published, so "
            "theirs come from another draw of the same memes."
        )
