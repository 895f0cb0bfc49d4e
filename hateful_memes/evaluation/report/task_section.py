"""What the benchmark's report says about one task on one held-out split."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hateful_memes.evaluation.formatting import RATES, format_figure
from hateful_memes.evaluation.report import published
from hateful_memes.evaluation.report.blocks import Block, Cell, Heading, Paragraph, Place, Table, estimate_cell
from hateful_memes.evaluation.report.inputs import CONSTANT, Benchmark
from hateful_memes.evaluation.report.plots import Panel, Plot
from hateful_memes.models.labels import HATE


@dataclass(frozen=True)
class TaskReport:
    """`figures` is the task's part of `compare`'s result. `level` is that of the section's heading."""

    benchmark: Benchmark
    task: str
    split: str
    figures: dict[str, Any]
    level: int = 2

    @property
    def place(self) -> Place:
        return Place(self.benchmark.data_name, self.split, self.task)

    @property
    def memes(self) -> int:
        return self.figures["memes"]

    @property
    def systems(self) -> dict[str, dict[str, Any]]:
        """Best first."""
        systems = self.figures["systems"].items()
        return dict(sorted(systems, key=lambda system: -(system[1]["macro_roc_auc"]["value"] or 0)))

    @property
    def heading(self) -> str:
        return f'Task "{self.task}" on {self.split}'

    def title(self, system: str) -> str:
        return system if self.systems[system]["kind"] == "file" else self.benchmark.title(system)

    def summary(self) -> str:
        best = self.figures["best"]
        if best is None:
            return f"{self.heading}: no label has both classes, so the systems cannot be ranked."
        level = [
            self.title(name)
            for name, system in self.systems.items()
            if name != best and _reaches_zero(system["difference_from_best"]["macro_roc_auc"])
        ]
        flagged = [self.title(name) for name, system in self.systems.items() if system["no_better_than_constant"]]
        macro = format_figure(self.systems[best]["macro_roc_auc"]["value"])
        return (
            f"{self.heading}: {self.title(best)} leads, with macro ROC AUC {macro}."
            + (f" Not clearly behind: {', '.join(level)}." if level else "")
            + (f" No better than constant: {', '.join(flagged)}." if flagged else "")
        )

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.level, self.heading)
        if self.figures["best"]:
            yield self._ranking_plot()
        yield self._ranking_table()
        for name, difference in self.figures["each_ensemble_minus_control"].items():
            yield from self._control(name, difference["macro_roc_auc"])
        if self.figures["published"]:
            yield self._published_table()
        if len(self.systems[CONSTANT]["labels"]) > 1 and self.task != HATE.name:
            yield self._label_table("roc_auc", "ROC AUC")
            yield self._label_table("f1", "F1")
        yield from self._seen_text()
        yield from self._image_help()

    def _name(self, system: str) -> Cell:
        figures = self.systems[system]
        seeds = len({tuple(run["seeds"]) for run in figures["runs"]})
        details = {"file": "own predictions", "control": "control", "trained": f"{seeds} seeds" if seeds > 1 else ""}
        return Cell(self.title(system), details.get(figures["kind"], ""), number=False)

    def _plot_rows(self, names: list[str]) -> list[tuple[str, str]]:
        def colour(name: str) -> str:
            return "warning" if self.systems[name]["no_better_than_constant"] else "accent"

        return [(self.title(name), "muted" if name == CONSTANT else colour(name)) for name in names]

    def _published(self, system: str) -> dict[str, Any]:
        run = self.benchmark.trained.get(system)
        return self.figures["published"].get(run.system, {}) if run else {}

    def _ranking_plot(self) -> Plot:
        names, systems = list(self.systems), self.systems.values()
        crosses = [self._published(name).get("roc_auc") for name in names]
        constant = self.systems[CONSTANT]["roc_auc"]["value"]
        return Plot(
            "Lines are 95% intervals. Dashes mark constant scores, or no difference."
            + (" Orange is no better than constant." if any(s["no_better_than_constant"] for s in systems) else "")
            + (" Crosses are published figures." if any(crosses) else ""),
            self._plot_rows(names),
            [
                Panel("Macro ROC AUC", [s["macro_roc_auc"] for s in systems], 0.5),
                Panel("Difference from the best", [s["difference_from_best"]["macro_roc_auc"] for s in systems], 0),
                Panel("Micro ROC AUC", [s["roc_auc"] for s in systems], constant, crosses),
            ],
        )

    def _ranking_table(self) -> Table:
        best, rows = self.figures["best"], []
        rates = [key for key in RATES if any(key in system for system in self.systems.values())]
        for name, system in self.systems.items():
            gap = estimate_cell(system["difference_from_best"]["macro_roc_auc"], sign="+") if best else Cell()
            rows.append(
                [
                    self._name(name),
                    estimate_cell(system["macro_roc_auc"], strong=name == best),
                    Cell("best") if name == best else gap,
                    *(estimate_cell(system[key]) if key in system else Cell() for key in rates),
                    estimate_cell(system["roc_auc"]),
                    estimate_cell(system["f1_micro"]),
                    _flag(system["runs"]),
                ]
            )
        header = ["System", "Macro ROC AUC", "Difference from the best", *(RATES[key].capitalize() for key in rates)]
        header += ["Micro ROC AUC", "Micro F1", "Flag"]
        shown = len(header) if any(row[-1].text for row in rows) else -1
        return Table(f"All {self.memes:,} memes", header[:shown], [row[:shown] for row in rows])

    def _control(self, name: str, gain: Mapping[str, Any]) -> Iterator[Block]:
        if not gain["interval"]:
            return
        if _reaches_zero(gain):
            verdict = "this does not show that the image adds more than averaging does"
        else:
            verdict = "the image adds more than averaging does" if gain["value"] > 0 else "a second seed adds more"
        low, high = gain["interval"]
        ensemble, baseline = map(self.title, (name, self.benchmark.baseline_for(name)))
        yield Paragraph(
            f"Averaging any two models reduces noise, so the {ensemble}'s control is the mean of two {baseline} seeds. "
            f"The {ensemble} differs from it by {gain['value']:+.3f} ({low:+.3f} to {high:+.3f}) in macro ROC AUC: "
            f"{verdict}."
        )

    def _published_table(self) -> Table:
        rows = []
        for system, theirs in self.figures["published"].items():
            for name in self.benchmark.rows_of(system) or [system]:
                ours = self.systems[name] if name in self.systems and self._published(name) else None
                rows.append([Cell(self.benchmark.title(name), number=False)])
                for key in "roc_auc", "f1_micro":
                    rows[-1] += [_figure(ours[key]["value"]) if ours else Cell("not run"), _figure(theirs[key])]
        header = ["System", "Micro ROC AUC here", "Micro ROC AUC published", "Micro F1 here", "Micro F1 published"]
        return Table(f"Beside the paper's Table {published.TASK_TABLES[self.task]}", header, rows)

    def _label_table(self, key: str, measure: str) -> Table:
        chance, rows = 0.5 if key == "roc_auc" else 0, []
        for label, counts in self.systems[CONSTANT]["labels"].items():
            rows.append([Cell(label, number=False), _figure(counts["positives"])])
            for name, system in self.systems.items():
                value, theirs = system["labels"][label][key], self._published(name).get("labels", {}).get(label)
                shade = max(0, ((value or 0) - chance) / (1 - chance))
                detail = f"pub. {theirs[key]:.3f}" if theirs else ""
                rows[-1].append(Cell(format_figure(value), detail, shade=shade, value=value))
        caption = f"{measure} by label"
        if self.figures["published"]:
            caption += f", with the published figures (pub.) of the paper's Table {published.LABEL_TABLES[self.task]}"
        return Table(caption, ["Label", "Positives", *map(self.title, self.systems)], rows, folded=key != "roc_auc")

    def _seen_text(self) -> Iterator[Block]:
        yield Heading(self.level + 1, "Text that also occurs in training")
        parts, seen = self.figures["by_seen_text"], self.figures["memes_with_seen_text"]
        yield Paragraph(
            f"{seen:,} of the {self.memes:,} memes have the text of a training meme."
            + (" Remembering that text helps on a copy, and misleads where the picture is another." if parts else "")
        )
        if parts and self.figures["best"]:
            names = [name for name in self.systems if name in parts]
            titles = {"seen": f"Text seen in training ({seen:,})", "unseen": f"New text ({self.memes - seen:,})"}
            panels = [Panel(title, [parts[name][part] for name in names], 0.5) for part, title in titles.items()]
            caption = "Macro ROC AUC with 95% intervals. Dashes mark chance."
            yield Plot(caption, self._plot_rows(names), panels, same_scale=True)
            rows = [[self._name(name), *(estimate_cell(parts[name][part]) for part in titles)] for name in names]
            yield Table("Macro ROC AUC on seen and new text", ["System", *titles.values()], rows, folded=True)

    def _image_help(self) -> Iterator[Block]:
        if not self.figures["image_help"]:
            return
        yield Heading(self.level + 1, "Where the image helps")
        text = (
            "The image helps on a meme when a system that uses it scores nearer the truth than "
            f"{self.benchmark.title(self.benchmark.text_baseline)} does. Positive memes have at least one label. "
            "A system that only scores everything higher helps on those alone."
        )
        if self.figures["published"] and self.task == HATE.name:
            text += f" Published: {published.IMAGE_HELP}"
        yield Paragraph(text)
        rows = [
            [
                Cell(self.benchmark.title(name), self._against(name), number=False),
                *(_share(helped[f"share_of_{memes}_helped"]) for memes in ("positives", "negatives")),
                *(Cell(", ".join(helped[ids]) or "none", number=False) for ids in ("helped_most", "hurt_most")),
            ]
            for name, helped in self.figures["image_help"].items()
        ]
        header = ["System", "Positives helped", "Negatives helped", "Helped most (ids)", "Hurt most (ids)"]
        yield Table("The share of memes helped, and the positives at both extremes", header, rows)

    def _against(self, name: str) -> str:
        baseline = self.benchmark.baseline_for(name)
        return "" if baseline == self.benchmark.text_baseline else f"against {self.title(baseline)}"


def _reaches_zero(difference: Mapping[str, Any]) -> bool:
    low, high = difference["interval"] or (0, 0)
    return low <= 0 <= high


def _figure(value: float | None) -> Cell:
    return Cell(format_figure(value), value=value)


def _share(value: float | None) -> Cell:
    return _figure(None) if value is None else Cell(f"{value:.0%}", value=value)


def _flag(runs: list[dict[str, Any]]) -> Cell:
    fails = {tuple(run["seeds"]): run["no_better_than_constant"] for run in runs}
    failed = sum(fails.values())
    detail = f"{failed} of {len(fails)} runs" if 0 < failed < len(fails) else ""
    return Cell("no better than constant" if failed else "", detail, warning=True, number=False)
