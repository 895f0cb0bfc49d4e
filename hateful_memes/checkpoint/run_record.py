"""The record of how a checkpoint was made, which its config stores as `run`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NotRequired, Self, TypedDict

from hateful_memes.evaluation.scores import Result


class SplitResults(TypedDict):
    """The model's figures on one split, beside those of constant scores. `split` names the selection split."""

    scores: Result
    constant: Result
    no_better_than_constant: list[str]
    split: NotRequired[str]


@dataclass
class RunRecord:
    """It is published with the checkpoint, so it holds no meme and no local path. Any part may be missing."""

    finished: bool = True
    card: str | None = None  # The name of its card's template, if that is not its system's.
    parent: str | None = None  # The model that training started from.
    base_models: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)  # The `Origin` whose split and columns other commands take over.
    sources: list[dict[str, Any]] = field(default_factory=list)  # An `Origin` for each data set, if there were several.
    training_memes: int | None = None
    prevalence: list[float] | None = None  # Each label's share of the training memes.
    recipe: str | None = None
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    max_fpr: float | None = None
    fpr_upper_bounds: list[float | None] | None = None
    selection: SplitResults | None = None
    held_out: dict[str, SplitResults] = field(default_factory=dict)
    without_memory: bool = False  # The figures were found with an empty memory.
    unchosen_thresholds: list[str] = field(default_factory=list)  # The tasks whose thresholds no memes chose.
    calibrated: dict[str, dict[str, Any]] = field(default_factory=dict)  # What `calibrate` last found, by task.
    trained_elsewhere: bool = False  # It, or a model that it was made from, learnt from memes that were not recorded.
    details: dict[str, Any] = field(default_factory=dict)  # A system's own entries, stored beside the others.

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> Self:
        details = dict(stored or {})
        names = [each.name for each in fields(cls) if each.name in details and each.name != "details"]
        known = {name: details.pop(name) for name in names}
        return cls(**known, details=details)

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        """The record in a checkpoint's config."""
        stored = config.get("run") or {}
        record = cls.from_json(stored)
        if "members" in stored and "unchosen_thresholds" not in stored:  # Format 1 averaged joined models' thresholds.
            return replace(record, unchosen_thresholds=[task["name"] for task in config["tasks"]])
        return record

    def to_json(self) -> dict[str, Any]:
        stored = asdict(self)
        return stored.pop("details") | stored

    @property
    def is_outdated(self) -> bool:
        """Whether the run's figures were withdrawn, and no later run has recorded others."""
        return self.trained_elsewhere and not (self.selection or "members" in self.details)

    def promised_fpr(self, task: str, columns: slice) -> float | None:
        """The false-positive rate that a task's thresholds were last chosen for. `columns` are its labels'."""
        if task in self.calibrated:
            return self.calibrated[task]["max_fpr"]
        return self.max_fpr if self.fpr_upper_bounds and None not in self.fpr_upper_bounds[columns] else None

    def threshold_warning(self) -> str | None:
        if not self.unchosen_thresholds:
            return None
        changed = "The weights were changed outside hateful-memes, which undid the thresholds. " * self.is_outdated
        return (
            f"{changed}No thresholds were chosen for {', '.join(self.unchosen_thresholds)}, so which labels pass is a "
            "guess. Choose them on labelled memes with `hateful-memes calibrate`."
        )
