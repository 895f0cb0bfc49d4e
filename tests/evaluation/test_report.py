import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from hateful_memes.evaluation.report.comparison import compare
from hateful_memes.evaluation.report.document import write_report
from hateful_memes.evaluation.report.inputs import Benchmark, Division, HeldOut, Run
from hateful_memes.evaluation.report.published import published_figures
from hateful_memes.models.labels import HATE, PC, Task

GOLD = np.random.default_rng(0).random((120, 6)) < 0.3
TEXTS = [f"picnic {row}" for row in range(120)]
TITLES = {"txtbert": "TxtBERT", "imgbert": "ImgBERT", "fusion": "Fusion", "ensemble": "Ensemble"}
PARTS = {"titles": TITLES, "text_baseline": "txtbert", "add_the_image": ["imgbert"], "ensemble": "ensemble"}


def scores(signal, seed):
    return (np.random.default_rng(100 + seed).random(GOLD.shape) + signal * GOLD) / (1 + signal)


def benchmark(runs, held_out=None, train_gold=GOLD, **changes):
    held_out = held_out or HeldOut([f"m{row}" for row in range(120)], TEXTS, GOLD, runs)
    division = Division([f" {text.upper()}" for text in TEXTS[:40]], train_gold, {"dev": held_out})
    return replace(Benchmark("toy", "paper", "default", False, [HATE, PC], [division], **PARTS), **changes)


TXTBERT = [Run("txtbert", seed, scores(0.3, seed), thresholds=[0.6] * 6) for seed in range(3)]
OWN = Run("txtbert", None, np.where(np.arange(6) == 0, scores(0.2, 6), np.nan))
RUNS = [*TXTBERT, Run("imgbert", 0, 1 - scores(0.1, 4)), Run("ensemble", 0, scores(0.9, 5)), OWN]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    markdown = write_report([benchmark(RUNS, is_paper_setting=True, left_out={"fusion": "it needs images"})], folder)
    assert markdown == (folder / "report.md").read_text(encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def tasks(folder):
    return json.loads((folder / "results.json").read_text())["held_out"]["dev"]["tasks"]


def hate_auc(given, rows=slice(None)):
    return roc_auc_score(GOLD[rows, 0], given[rows, 0])


def test_seeds_give_a_mean_a_spread_and_an_interval(tasks):
    aucs, figure = [hate_auc(run.scores) for run in TXTBERT], tasks["hate"]["systems"]["txtbert"]["macro_roc_auc"]
    assert (figure["value"], figure["seed_sd"]) == pytest.approx((np.mean(aucs), np.std(aucs, ddof=1)))
    assert figure["interval"][0] < figure["value"] < figure["interval"][1]


def test_rates_are_at_each_runs_own_thresholds(tasks, folder):
    recalls = [(run.scores[GOLD[:, 0], 0] > 0.6).mean() for run in TXTBERT]
    assert tasks["hate"]["systems"]["txtbert"]["recall"]["value"] == pytest.approx(np.mean(recalls))
    assert not {"recall"} & {*tasks["hate"]["systems"]["txtbert-seeds"], *tasks["hate"]["systems"]["constant"]}
    assert re.search("Recall .* Precision .* False-positive rate .* Micro ROC", (folder / "report.md").read_text())


def test_the_control_averages_two_seeds_at_a_time(tasks):
    control = tasks["hate"]["systems"]["txtbert-seeds"]
    assert [run["seeds"] for run in control["runs"]] == [[0, 1], [0, 2], [1, 2]]
    assert control["runs"][0]["macro_roc_auc"] == pytest.approx(hate_auc(TXTBERT[0].scores + TXTBERT[1].scores))
    assert tasks["hate"]["ensemble_minus_control"]["macro_roc_auc"]["interval"][0] > 0


def test_differences_from_the_best_are_paired():
    runs = [Run("a", None, scores(0.3, 0)), Run("b", None, scores(0.29, 0))]
    hate = compare(benchmark(runs))["held_out"]["dev"]["tasks"]["hate"]
    figures = hate["systems"]["b"]
    assert (hate["best"], list(hate["systems"]), hate["published"]) == ("a", ["a", "b", "constant"], {})
    paired = figures["difference_from_best"]["macro_roc_auc"]
    assert np.ptp(paired["interval"]) < np.ptp(figures["macro_roc_auc"]["interval"]) / 5


def divided(parts, runs):
    """A benchmark on `hate` alone. `runs(division)` gives scores for all memes, of which it holds out `parts`."""
    divisions = []
    for number, rows in enumerate(parts):
        own = [replace(run, scores=run.scores[rows, :1], thresholds=None) for run in runs(number)]
        held_out = HeldOut(rows.tolist(), [TEXTS[row] for row in rows], GOLD[rows, :1], own)
        divisions.append(Division([], np.delete(GOLD, rows, axis=0)[:, :1], {"dev": held_out}, number))
    return compare(benchmark([], tasks=[HATE], divisions=divisions))["held_out"]["dev"]["tasks"]["hate"]


def test_folds_are_scored_apart_and_averaged():
    folds = np.split(np.arange(120), 3)
    hate = divided(folds, lambda fold: [replace(run, scores=run.scores / 10**fold) for run in TXTBERT])
    aucs = np.array([[hate_auc(run.scores, rows) for rows in folds] for run in TXTBERT])
    figure = hate["systems"]["txtbert"]["macro_roc_auc"]
    expected = aucs.mean(), aucs.mean(axis=1).std(ddof=1), aucs.mean(axis=0).std(ddof=1)
    assert (figure["value"], figure["seed_sd"], figure["split_sd"]) == pytest.approx(expected)
    constant = hate["systems"]["constant"]
    assert (constant["macro_roc_auc"]["value"], *constant["macro_roc_auc"]["interval"]) == (0.5, 0.5, 0.5)
    assert (hate["memes"], constant["labels"]["hateful"]["positives"]) == (120, GOLD[:, 0].sum())
    assert len(hate["systems"]["txtbert-seeds"]["runs"]) == 9


def test_rates_and_f1_count_the_decisions_of_all_folds():
    """Only the first fold has `bee`, only the second flags it wrongly, and the third flags nothing."""
    golds = np.array([[[1, 1], [0, 0]], [[1, 0], [0, 0]], [[1, 0], [0, 0]]])
    flags = np.array([[[1, 1], [0, 0]], [[0, 1], [1, 1]], [[0, 0], [0, 0]]])
    divisions = []
    for fold, (gold, flagged) in enumerate(zip(golds, flags, strict=True), 1):
        held_out = HeldOut([fold, -fold], ["", ""], gold, [Run("txtbert", 0, flagged, thresholds=[0.5, 0.5])])
        divisions.append(Division([], gold, {"folds": held_out}, fold=fold))
    results = compare(benchmark([], tasks=[Task("kind", ("ant", "bee"))], divisions=divisions))
    system = results["held_out"]["folds"]["tasks"]["kind"]["systems"]["txtbert"]
    rates = [system[key]["value"] for key in ("recall", "precision", "false_positive_rate", "f1_micro")]
    assert [*rates, system["labels"]["bee"]["f1"]] == pytest.approx([2 / 4, 2 / 5, 3 / 8, 4 / 9, 2 / 4])


def test_holding_out_the_same_memes_again_does_not_narrow_the_interval():
    once, thrice = (divided([np.arange(60)] * times, lambda _: TXTBERT[:1]) for times in (1, 3))
    intervals = [each["systems"]["txtbert"]["macro_roc_auc"]["interval"] for each in (once, thrice)]
    assert (thrice["memes"], intervals[1]) == (60, pytest.approx(intervals[0]))


def test_a_row_is_set_against_the_baseline_with_its_own_encoder():
    runs = [
        Run(system, seed, scores(signal, seed), encoders={"text_model": encoder})
        for encoder, signal in (("weak", 0.1), ("strong", 0.6))
        for system, seed in (("txtbert", 0), ("txtbert", 1), ("ensemble", 2))
    ]
    hate = compare(benchmark(runs))["held_out"]["dev"]["tasks"]["hate"]
    gain = hate["each_ensemble_minus_control"]["ensemble (strong)"]["macro_roc_auc"]["value"]
    assert gain == pytest.approx(hate_auc(runs[5].scores) - hate_auc(runs[3].scores + runs[4].scores))


def test_a_users_file_keeps_its_own_row_in_the_tasks_it_covers(tasks):
    assert tasks["hate"]["systems"]["txtbert (file)"]["macro_roc_auc"]["value"] == pytest.approx(hate_auc(OWN.scores))
    assert "txtbert (file)" not in tasks["pc"]["systems"]


def test_seen_and_new_texts_are_scored_apart(tasks):
    parts = tasks["hate"]["by_seen_text"]["txtbert (file)"]
    assert parts["seen"]["value"] == pytest.approx(hate_auc(OWN.scores, slice(40)))
    assert parts["unseen"]["value"] == pytest.approx(hate_auc(OWN.scores, slice(40, None)))


def test_a_task_is_compared_on_the_memes_that_are_labelled_for_it():
    gold = np.where((np.arange(120) < 20)[:, None] | (np.arange(6) > 0), np.nan, GOLD)
    results = compare(benchmark([], HeldOut(range(120), TEXTS, gold, RUNS)))
    (hate,) = results["held_out"]["dev"]["tasks"].values()
    assert (hate["memes"], hate["memes_with_seen_text"]) == (100, 20)
    assert hate["by_seen_text"]["txtbert (file)"]["seen"]["value"] == pytest.approx(hate_auc(OWN.scores, slice(20, 40)))
    assert all(gold[int(id), 0] == 1 for id in hate["image_help"]["imgbert"]["hurt_most"])


def test_error_analysis_by_hand():
    gold = np.array([[1], [1], [1], [1], [0]])
    runs = [Run("txtbert", 0, np.full((5, 1), 0.5)), Run("imgbert", 0, np.array([[0.6], [0.9], [0.5], [0.1], [0]]))]
    results = compare(benchmark([], HeldOut("abcde", [""] * 5, gold, runs), gold, tasks=[HATE]))
    assert results["held_out"]["dev"]["tasks"]["hate"]["image_help"]["imgbert"] == {
        "positives": 4,
        "share_of_positives_helped": 0.5,
        "share_of_negatives_helped": 1.0,
        "helped_most": ["b", "a"],
        "hurt_most": ["d"],
    }


@pytest.mark.parametrize("name", ["report.md", "report.html"])
def test_reports_say_what_is_flagged_published_and_left_out(folder, name):
    report = (folder / name).read_text(encoding="utf-8")
    for phrase in (
        "No better than constant: ImgBERT.",
        "Table 1",
        "Table 5",
        "pub. 0.873",
        "Fusion was left out, because it needs",
    ):
        assert phrase in report


def csv_rows(folder):
    with (folder / "report.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_tables_come_as_csv_and_latex(folder, tasks):
    figure = tasks["pc"]["systems"]["txtbert"]["macro_roc_auc"]
    (row,) = (r for r in csv_rows(folder) if (r["task"], r["row"], r["column"]) == ("pc", "TxtBERT", "Macro ROC AUC"))
    numbers = [float(row[key]) for key in ("value", "seed_sd", "low", "high")]
    assert numbers == [figure["value"], figure["seed_sd"], *figure["interval"]]
    latex, markdown = ((folder / name).read_text(encoding="utf-8") for name in ("report.tex", "report.md"))
    assert latex.count(r"\begin{tabular}") == markdown.count("\n| --")
    assert rf"{figure['value']:.3f} $\pm${figure['seed_sd']:.3f}" in latex


def test_published_figures_by_label():
    figures = published_figures("attack")["txtrac"]
    assert (figures["f1_micro"], figures["roc_auc"]) == (0.665, 0.925)
    assert figures["labels"]["inferiority"] == {"f1": 0.148, "roc_auc": 0.751}


def test_no_file_holds_a_memes_text_and_the_page_loads_nothing(folder):
    files = {path.name: path.read_text(encoding="utf-8") for path in folder.iterdir()}
    assert sorted(files) == ["report.csv", "report.html", "report.md", "report.tex", "results.json"]
    assert "picnic" not in "".join(files.values()).lower()
    assert 'class="interval"' in files["report.html"]
    assert not re.search(r'(src|href)="[^#]|<script', files["report.html"])


def test_users_strings_stay_text(tmp_path):
    odd = "=<i>|$\\x$[a](b)\n# c"
    gold = GOLD[:, :2]
    runs = [
        Run(name, seed, scores(0.3, run)[:, :2])
        for run, (name, seed) in enumerate([(odd, None), ("txtbert", 0), ("imgbert", 0)])
    ]
    division = Division(TEXTS[:40], gold, {odd: HeldOut([odd] * 120, TEXTS, gold, runs)})
    tasks = [Task(odd, (odd, "dog"))]
    markdown = write_report([Benchmark(odd, odd, odd, False, tasks, [division], {odd: odd}, [odd], **PARTS)], tmp_path)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;" in html and "<i>" not in html
    assert not re.search(r"<i>|\[a\]|;\||\n# c", markdown)
    latex = (tmp_path / "report.tex").read_text(encoding="utf-8")
    assert r"=\textless{}i\textgreater{}\textbar{}\$\textbackslash{}x\${[}a{]}(b) \# c" in latex
    assert {row["split"] for row in csv_rows(tmp_path)} == {f"'{odd}"}


def test_a_split_with_one_class_gives_a_report_without_a_ranking(tmp_path):
    held_out = HeldOut(range(120), TEXTS, np.zeros_like(GOLD), RUNS)
    assert "cannot be ranked" in write_report([benchmark([], held_out)], tmp_path)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")
def test_on_a_phone_a_long_name_leaves_its_figures_in_view(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    write_report([benchmark([Run("long_name_" * 12, None, scores(0.3, 0))])], tmp_path)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 375, "height": 700})
        page.goto((tmp_path / "report.html").as_uri())
        boxes = [page.locator(selector).first.bounding_box() for selector in (".plot .number", "td.number")]
        assert (
            max(box["x"] + box["width"] for box in boxes)
            <= page.evaluate("document.documentElement.scrollWidth")
            == 375
        )
