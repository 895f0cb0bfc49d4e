"""One system on one task, summed up over its seeds and over the divisions of the data.

ROC AUC is taken on one model's scores, and then averaged. Scores of different models are never pooled for it: they lie
on different scales, so that even constant scores would rank the memes. Rates and F1 count the decisions of all folds
together, since a mean would pass over the folds that flag nothing, and over false alarms in those without a positive.
"""

import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hateful_memes.evaluation import measures
from hateful_memes.evaluation.formatting import RATES
from hateful_memes.evaluation.report.inputs import CONSTANT, Benchmark, Division, Run
from hateful_memes.evaluation.scores import constant_scores, fails_to_beat, score_task
from hateful_memes.evaluation.task_scores import TaskScores
from hateful_memes.models.labels import Task, task_columns


def estimate(value: float, draws: np.ndarray) -> dict[str, Any]:
    """A figure with the 95% interval of its bootstrap draws."""
    return {"value": measures.defined(value), "interval": measures.interval(draws)}


@dataclass(frozen=True)
class ComparedRun:
    """`memes` numbers the scored memes, alike in every division. `seeds` are those of the models behind the scores."""

    scored: TaskScores
    memes: np.ndarray
    division: Division
    seeds: tuple[int, ...]

    def among(self, kept: np.ndarray) -> "ComparedRun":
        """For ROC AUC on some of its memes."""
        own = self.scored
        scored = TaskScores(own.task, own.rows[kept], own.columns, own.scores[kept], own.gold[kept])
        return replace(self, scored=scored, memes=self.memes[kept])


@dataclass(frozen=True)
class ComparedSystem:
    """Its figures are means over its runs, of which it has as many in each division."""

    kind: Literal["trained", "file", "control", "constant"]
    runs: list[ComparedRun]

    @cached_property
    def memes(self) -> np.ndarray:
        return np.unique(np.concatenate([run.memes for run in self.runs]))

    def of_each_meme(self, values: Callable[[ComparedRun], np.ndarray]) -> np.ndarray:
        """For each of `memes`, the mean of its values in the runs that scored it."""
        places = np.searchsorted(self.memes, np.concatenate([run.memes for run in self.runs]))
        return np.bincount(places, np.concatenate(list(map(values, self.runs)))) / np.bincount(places)

    def among(self, kept: Mapping[Division, np.ndarray]) -> "ComparedSystem":
        return replace(self, runs=[run.among(kept[run.division]) for run in self.runs])

    @cached_property
    def roc_aucs(self) -> np.ndarray:
        """Macro and micro ROC AUC, `[2]`."""
        return _mean_of_defined(self._roc_aucs(measures.each_once(len(self.memes))))[:, 0]

    @property
    def resampled_roc_aucs(self) -> np.ndarray:
        return _mean_of_defined(self._resampled)

    @cached_property
    def _resampled(self) -> np.ndarray:
        """A meme that several divisions hold out is drawn for all of them at once, since it is still one meme."""
        cells = np.empty((len(self.memes), len(self.runs[0].scored.task.labels)))
        return np.concatenate([self._roc_aucs(counts) for counts in measures.resamples(cells)], axis=2)

    def _roc_aucs(self, counts: np.ndarray) -> np.ndarray:
        """`[runs, 2, draws]`"""
        return np.stack([run.scored.roc_aucs(counts[np.searchsorted(self.memes, run.memes)]) for run in self.runs])

    def figures(self, constant: "ComparedSystem") -> dict[str, Any]:
        failing = self._failing_seeds(constant)
        runs: list[dict[str, Any]] = [
            {
                "seeds": list(run.seeds),
                "split_seed": run.division.split_seed,
                "fold": run.division.fold,
                "no_better_than_constant": run.seeds in failing,
                **score_task(run.scored),
            }
            for run in self.runs
        ]
        macro, micro = map(estimate, self.roc_aucs, self.resampled_roc_aucs)
        rates, pooled = [key for key in RATES if all(key in run for run in runs)], self._over_all_folds()
        return {
            "kind": self.kind,
            "macro_roc_auc": {**macro, **self._spreads(runs, "macro_roc_auc")},
            "roc_auc": {**micro, **self._spreads(runs, "roc_auc")},
            **{key: {"value": _mean(pooled, key), **self._spreads(runs, key)} for key in (*rates, "f1_micro")},
            "no_better_than_constant": bool(failing),
            "labels": {
                label: {
                    "roc_auc": _mean([run["labels"][label] for run in runs], "roc_auc"),
                    "f1": _mean([each["labels"][label] for each in pooled], "f1"),
                    "positives": self._positives(column),
                }
                for column, label in enumerate(runs[0]["labels"])
            },
            "runs": runs,
        }

    def _over_all_folds(self) -> list[dict[str, Any]]:
        """The figures of each seed and split seed."""
        folds = defaultdict(list)
        for run in self.runs:
            folds[run.seeds, run.division.split_seed].append(run.scored)
        return [score_task(_joined(own)) for own in folds.values()]

    def _positives(self, column: int) -> int:
        return int(self.of_each_meme(lambda run: run.scored.reported_gold[:, column]).sum())

    def _failing_seeds(self, constant: "ComparedSystem") -> set[tuple[int, ...]]:
        """A seed is judged on all divisions together, as one fold alone has too few memes to show a gain."""

        def fails(seeds: tuple[int, ...]) -> bool:
            own = _mean_of_defined(self._resampled[[run.seeds == seeds for run in self.runs]])
            return fails_to_beat(self.runs[0].scored.task, own, constant.resampled_roc_aucs)

        return set() if self.kind == "constant" else set(filter(fails, {run.seeds for run in self.runs}))

    def _spreads(self, figures: list[dict[str, Any]], key: str) -> dict[str, float | None]:
        return {
            "seed_sd": _spread(figures, key, [run.seeds for run in self.runs]),
            "split_sd": _spread(figures, key, [run.division for run in self.runs]),
        }


def compared_systems(benchmark: Benchmark, split: str, task: Task) -> dict[str, ComparedSystem]:
    """The rows that cover a task, then constant scores. There are none if no meme of the split is labelled for it."""
    columns, numbers = task_columns(benchmark.tasks)[task], dict[Hashable, int]()
    taken = {CONSTANT, *benchmark.controls.values(), *benchmark.trained}
    systems: dict[str, ComparedSystem] = {}
    for division in (each for each in benchmark.divisions if split in each.held_out):
        held_out = division.held_out[split]
        memes = np.array([numbers.setdefault(meme, len(numbers)) for meme in held_out.memes])
        constant = Run(CONSTANT, None, constant_scores(division.train_gold, len(memes)))
        for run in (*held_out.runs, constant):
            if np.isnan(run.scores[:, columns]).all() or not len((own := run.on(task, columns, held_out.gold)).rows):
                continue
            kind: Any = "constant" if run is constant else "file" if run.seed is None else "trained"
            name = f"{run.name} (file)" if kind == "file" and run.name in taken else run.name
            compared = ComparedRun(own, memes[own.rows], division, () if run.seed is None else (run.seed,))
            systems.setdefault(name, ComparedSystem(kind, [])).runs.append(compared)
    return systems


def _joined(parts: list[TaskScores]) -> TaskScores:
    arrays = [field.name for field in fields(TaskScores) if isinstance(getattr(parts[0], field.name), np.ndarray)]
    joined: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays}
    return replace(parts[0], **joined)


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    return measures.ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))


def _mean(runs: list[dict[str, Any]], key: str) -> float | None:
    return statistics.fmean(values) if (values := [run[key] for run in runs if run[key] is not None]) else None


def _spread(runs: list[dict[str, Any]], key: str, groups: list[Hashable]) -> float | None:
    """The standard deviation of the groups' means."""
    members = defaultdict(list)
    for run, group in zip(runs, groups, strict=True):
        members[group].append(run)
    means = [mean for own in members.values() if (mean := _mean(own, key)) is not None]
    return statistics.stdev(means) if len(means) > 1 else None
