"""What a report is made from: every model's scores on the memes that chose nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hateful_memes.evaluation.task_scores import EmptyScores, TaskScores, scores_by_task
from hateful_memes.models.labels import Task

CONSTANT = "constant"


@dataclass(frozen=True)
class Run:
    """One model's scores `[memes, labels]`, NaN throughout a task that it does not cover.

    `system` is a `--system` name, or the name of a user's own predictions, whose `seed` is None. `thresholds` is
    `[labels]`. `encoders` names, by option, those of its encoders in which the benchmark's models differ.
    """

    system: str
    seed: int | None
    scores: np.ndarray
    empty_scores: EmptyScores | None = None
    thresholds: Sequence[float] | np.ndarray | None = None
    encoders: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """That of its row in the tables."""
        return with_encoders(self.system, self.encoders)

    def on(self, task: Task, columns: slice, gold: np.ndarray) -> TaskScores:
        thresholds = None if self.thresholds is None else np.asarray(self.thresholds)[columns]
        return scores_by_task([task], self.scores[:, columns], gold[:, columns], self.empty_scores, thresholds)[0]


def with_encoders(system: str, encoders: Mapping[str, str]) -> str:
    return f"{system} ({' + '.join(encoders.values())})" if encoders else system


@dataclass(frozen=True)
class HeldOut:
    """A split that chose nothing, and every run's scores on it."""

    ids: Sequence[str | int | None]
    texts: Sequence[str | None]
    gold: np.ndarray
    runs: list[Run]

    @property
    def memes(self) -> list[tuple[object, object]]:
        """What makes a meme the same one in another division."""
        return list(zip(self.ids, self.texts, strict=True))


@dataclass(frozen=True, eq=False)
class Division:
    """One way of dividing a data set, by a split seed and perhaps a fold. It has models of its own."""

    train_texts: Sequence[str | None]
    train_gold: np.ndarray
    held_out: Mapping[str, HeldOut]
    split_seed: int = 0
    fold: int | None = None


@dataclass(frozen=True)
class Benchmark:
    """One data set. `is_paper_setting` says that data and split are the paper's; `left_out` gives each system's reason.

    The systems in `add_the_image` are set against `text_baseline`, and `ensemble` against two of its seeds.
    """

    data_name: str
    split: str
    recipe: str
    is_paper_setting: bool
    tasks: Sequence[Task]
    divisions: Sequence[Division]
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    titles: Mapping[str, str] = field(default_factory=dict)
    text_baseline: str = ""
    add_the_image: Sequence[str] = ()
    ensemble: str = ""

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(name for division in self.divisions for name in division.held_out))

    @cached_property
    def trained(self) -> dict[str, Run]:
        """A run of each row that was trained here, by the row's name."""
        runs = (run for division in self.divisions for split in division.held_out.values() for run in split.runs)
        return {run.name: run for run in runs if run.seed is not None}

    def rows_of(self, *systems: str) -> list[str]:
        return [name for name, run in self.trained.items() if run.system in systems]

    @property
    def controls(self) -> dict[str, str]:
        """For each row of the text baseline, the name of the row that averages two of its seeds."""
        return {name: f"{name}-seeds" for name in self.rows_of(self.text_baseline)}

    def baseline_for(self, row: str) -> str:
        """The text baseline's row with the same text encoder, or its first if `row` has none. It may be ""."""
        own = self.trained[row].encoders
        agreeing = (
            name
            for name in self.rows_of(self.text_baseline)
            if all(own.get(option, encoder) == encoder for option, encoder in self.trained[name].encoders.items())
        )
        return next(agreeing, "")

    def title(self, name: str) -> str:
        """That of a row or of a system."""
        if run := self.trained.get(name):
            return with_encoders(self.titles.get(run.system, run.system), run.encoders)
        controls = {control: f"Two {self.title(baseline)} seeds" for baseline, control in self.controls.items()}
        return {CONSTANT: "Constant scores", **controls, **self.titles}.get(name, name)


@dataclass(frozen=True)
class Transfer:
    """The models of one data set on one task and held-out split of another, `target`.

    `scored` is the first one's benchmark, with the target's memes in place of its own and with one task, which has the
    labels that both share. The gold of the `left_out` memes, which the models have seen, is NaN. `obstacles` says
    for a row why it has no scores.
    """

    scored: Benchmark
    target: str
    split: str
    task: Task
    left_out: int
    obstacles: Mapping[str, str]
