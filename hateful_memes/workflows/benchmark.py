"""Train several systems on the same data, and compare them on the memes that chose nothing."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import permutations
from pathlib import Path
from typing import Any

from hateful_memes.data.load import Data
from hateful_memes.evaluation.report.document import write_report
from hateful_memes.models.errors import UserError
from hateful_memes.runtime.devices import Device, on_device
from hateful_memes.runtime.files import write_text
from hateful_memes.runtime.processes import enter_on_main, on_main
from hateful_memes.training.tracking import checked_trackers
from hateful_memes.workflows.benchmarking.data_sets import folds_table
from hateful_memes.workflows.benchmarking.entries import with_earlier
from hateful_memes.workflows.benchmarking.findings import benchmark_of, users_runs
from hateful_memes.workflows.benchmarking.models import Models
from hateful_memes.workflows.benchmarking.plan import Plan
from hateful_memes.workflows.benchmarking.transfer import transfers
from hateful_memes.workflows.output_folder import claimed, mark_finished, mark_unfinished, recorded_settings


def benchmark(
    memes: Data | Sequence[Data],
    systems: Sequence[str] | None = None,
    *,
    output_dir: str | os.PathLike[str],
    task: str | Sequence[str] | None = None,
    seeds: Sequence[int] = (),
    split_seed: int | Sequence[int] | None = None,
    folds: int | None = None,
    predictions: Mapping[str, str | os.PathLike[str]] | None = None,
    report_to: str | Sequence[str] | None = None,
    device: Device | None = None,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """Write the report (HTML, Markdown, LaTeX, CSV), `results.json` and the checkpoints. Return the Markdown.

    `memes` is what `load_memes` takes or gives. Those of a list stay apart, and each one's models are also tested on
    the others. Without `systems`, it trains all that the data allows. `folds` cross-validates, and keeps no checkpoint.
    `seeds` takes the place of `train`'s one `seed`. `predictions` adds rows from files in `predict`'s format.

    The `options` are those of `train` and `load_memes`. `split_seed`, `text_model`, `image_model`, `fusion_model` and
    `sentence_model` may be lists. Called again, also with more of these or of `seeds`, it trains only what is missing.

        >>> benchmark(["forum.csv", "chat.csv"], ["txtbert"], folds=5, output_dir="runs/compared")
    """
    folder, trackers = Path(output_dir), checked_trackers(report_to)
    with on_device(device), ExitStack() as stack:
        plan = Plan.checked(memes, systems, task, seeds, split_seed, folds, options)
        if predictions and len(plan.data_sets) > 1:
            raise UserError("The ids in --predictions could belong to any of several DATA. Give them with one DATA.")
        users = [users_runs(data, predictions or {}) for data in plan.data_sets]
        enter_on_main(stack, lambda: claimed(folder, plan.identity, overwrite))
        on_main(lambda: mark_unfinished(folder))
        if folds:
            on_main(lambda: write_text(folder / "folds.csv", folds_table(plan.data_sets)))
        entries = on_main(lambda: with_earlier(plan.entries, folder))
        found = []
        for data, left_out, files in zip(plan.data_sets, plan.left_out, users, strict=True):
            others = [other for other in plan.data_sets if other is not data]
            models = Models(folder, data, others, entries, plan.settings, trackers)
            models.train([entry for entry in plan.entries if entry.system not in left_out])
            (scored, unfinished), settings = on_main(models.stored), on_main(lambda: recorded_settings(folder))
            found.append((data, benchmark_of(data, scored, files, settings, left_out, unfinished), scored))
        across = [each for source, (target, _, _) in permutations(found, 2) for each in transfers(*source, target)]
        markdown = on_main(lambda: write_report([own for _, own, _ in found], folder, across))
        on_main(lambda: mark_finished(folder, keep_stages=not folds))
    return markdown
