"""Compare systems on the same held-out memes. `compare` gives all the figures of a benchmark, ready for JSON."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hateful_memes.evaluation import measures
from hateful_memes.evaluation.report.compared_system import ComparedSystem, estimate
from hateful_memes.evaluation.report.error_analysis import by_seen_text, image_help, seen_in_training
from hateful_memes.evaluation.report.published import published_figures
from hateful_memes.evaluation.scores import constant_scores
from hateful_memes.evaluation.task_scores import EmptyScores, TaskScores, scores_by_task
from hateful_memes.models.labels import Task

CONSTANT = "constant"


@dataclass(frozen=True)
class Run:
    """One model's scores `[memes, labels]`, NaN throughout a task that it does not cover.

    `system` is a `--system` name, or the name of a user's own predictions, whose `seed` is None. `thresholds` is
    `[labels]`, or `[memes, labels]` where the scores come from several folds' models.
    """

    system: str
    seed: int | None
    scores: np.ndarray
    empty_scores: EmptyScores | None = None
    thresholds: Sequence[float] | np.ndarray | None = None

    def on(self, task: Task, columns: slice, gold: np.ndarray) -> TaskScores:
        thresholds = None if self.thresholds is None else np.asarray(self.thresholds)[..., columns]
        return scores_by_task([task], self.scores[:, columns], gold[:, columns], self.empty_scores, thresholds)[0]


@dataclass(frozen=True)
class HeldOut:
    """A split that chose nothing, and every run's scores on it."""

    name: str
    ids: Sequence[str | int | None]
    texts: Sequence[str | None]
    gold: np.ndarray
    runs: list[Run]


@dataclass(frozen=True)
class Benchmark:
    """`is_paper_setting` says that data and split are the paper's; `left_out` gives the reason for each system.

    The systems in `add_the_image` are set against `text_baseline`, and `ensemble` against two of its seeds.
    """

    data_name: str
    split: str
    recipe: str
    is_paper_setting: bool
    tasks: Sequence[Task]
    train_texts: Sequence[str | None]
    train_gold: np.ndarray
    held_out: list[HeldOut]
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    titles: Mapping[str, str] = field(default_factory=dict)
    text_baseline: str = ""
    add_the_image: Sequence[str] = ()
    ensemble: str = ""

    @property
    def control(self) -> str:
        return f"{self.text_baseline}-seeds"

    def title(self, system: str) -> str:
        if system == self.control:
            return f"Two {self.title(self.text_baseline)} seeds"
        return {CONSTANT: "Constant scores", **self.titles}.get(system, system)


def compare(benchmark: Benchmark) -> dict[str, Any]:
    return {
        "data": benchmark.data_name,
        "split": benchmark.split,
        "recipe": benchmark.recipe,
        "training_memes": len(benchmark.train_gold),
        "resamples": measures.RESAMPLES,
        "left_out": benchmark.left_out,
        "notes": benchmark.notes,
        "held_out": {held_out.name: _compare_on(benchmark, held_out) for held_out in benchmark.held_out},
    }


def _compare_on(benchmark: Benchmark, held_out: HeldOut) -> dict[str, Any]:
    seen = seen_in_training(held_out.texts, benchmark.train_texts)
    constants = constant_scores(benchmark.train_gold, len(held_out.gold))
    tasks = {}
    for constant in scores_by_task(benchmark.tasks, constants, held_out.gold):
        task, rows = constant.task, constant.rows
        if not len(rows):
            continue
        systems = _compared_systems(benchmark, held_out, constant)
        ids = [held_out.ids[row] for row in rows]
        tasks[task.name] = {
            "memes": len(rows),
            "memes_with_seen_text": int(seen[rows].sum()),
            **_ranking(systems, constant),
            "ensemble_minus_control": _difference(systems[benchmark.ensemble], systems[benchmark.control])
            if benchmark.control in systems and _trained(systems, benchmark.ensemble)
            else None,
            "published": published_figures(task.name) if benchmark.is_paper_setting else {},
            "by_seen_text": by_seen_text(systems, seen[rows]),
            "image_help": {
                name: image_help(systems[name], systems[benchmark.text_baseline], ids)
                for name in benchmark.add_the_image
                if _trained(systems, name, benchmark.text_baseline)
            },
        }
    return {"memes": len(seen), "memes_with_seen_text": int(seen.sum()), "tasks": tasks}


def _compared_systems(benchmark: Benchmark, held_out: HeldOut, constant: TaskScores) -> dict[str, ComparedSystem]:
    """The systems that cover one task, then the control for the ensemble, then constant scores."""
    runs, columns = held_out.runs, constant.columns
    taken = {CONSTANT, benchmark.control, *(run.system for run in runs if run.seed is not None)}
    by_system: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        if not np.isnan(run.scores[:, columns]).all():
            by_system[f"{run.system} (file)" if run.seed is None and run.system in taken else run.system].append(run)
    systems = {
        name: ComparedSystem(
            "file" if own[0].seed is None else "trained",
            [run.on(constant.task, columns, held_out.gold) for run in own],
            [[] if run.seed is None else [run.seed] for run in own],
        )
        for name, own in by_system.items()
    }
    if _trained(systems, benchmark.text_baseline) and len(systems[benchmark.text_baseline].runs) > 1:
        systems[benchmark.control] = _seed_ensembles(systems[benchmark.text_baseline])
    return {**systems, CONSTANT: ComparedSystem("constant", [constant], [[]])}


def _trained(systems: dict[str, ComparedSystem], *names: str) -> bool:
    return all(name in systems and systems[name].kind == "trained" for name in names)


def _seed_ensembles(system: ComparedSystem) -> ComparedSystem:
    """Each seed averaged with the next. The ensemble has two members, and a control with more would be unfair to it."""
    runs, seeds = system.runs, system.seeds
    pairs = sorted({tuple(sorted((run, (run + 1) % len(runs)))) for run in range(len(runs))})
    return ComparedSystem(
        "control",
        [replace(runs[a], scores=(runs[a].scores + runs[b].scores) / 2, thresholds=None) for a, b in pairs],
        [seeds[a] + seeds[b] for a, b in pairs],
    )


def _ranking(systems: dict[str, ComparedSystem], constant: TaskScores) -> dict[str, Any]:
    """Every system's figures, and its paired difference from the one with the highest macro ROC AUC."""
    best = max(systems, key=lambda name: np.nan_to_num(systems[name].roc_aucs[0]))
    ranked = not np.isnan(systems[best].roc_aucs[0])
    return {
        "best": best if ranked else None,
        "systems": {
            name: {
                **system.figures(constant),
                "difference_from_best": _difference(system, systems[best]) if ranked else None,
            }
            for name, system in systems.items()
        },
    }


def _difference(first: ComparedSystem, second: ComparedSystem) -> dict[str, Any]:
    values, draws = first.roc_aucs - second.roc_aucs, first.resampled_roc_aucs - second.resampled_roc_aucs
    return {"macro_roc_auc": estimate(values[0], draws[0]), "roc_auc": estimate(values[1], draws[1])}
