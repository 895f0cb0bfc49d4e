import json

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score

from hateful_memes import UserError
from hateful_memes.evaluation import measures
from hateful_memes.evaluation.formatting import format_comparison, format_groups, format_scores
from hateful_memes.evaluation.scores import (
    calibration_error,
    constant_scores,
    no_better_than_constant,
    score_groups,
    score_tasks,
)
from hateful_memes.evaluation.thresholds import choose_thresholds
from hateful_memes.models.labels import ATTACK, HATE, PC, Task, task_columns

PETS = Task("pets", ("cat", "dog"))


def column(*values):
    return np.array(values)[:, None]


@pytest.mark.parametrize("seed", range(12))
def test_scores_equal_scikit_learns(seed):
    random, tasks = np.random.default_rng(seed), [HATE, PC, PETS, ATTACK]
    gold = random.random((random.integers(3, 200), 15)) < random.uniform(0.05, 0.6, 15)
    gold[:2] = [[True], [False]]
    scores = (0.8 * random.random(gold.shape) + 0.2 * gold).round(random.integers(1, 6))  # Rounding makes ties.
    result = score_tasks(tasks, scores, gold)
    for task, columns in task_columns(tasks).items():
        truth, given = task.with_empty(gold[:, columns].astype(int)), task.with_empty(scores[:, columns])
        figures, labels = result[task.name], result[task.name]["labels"].values()
        assert figures["macro_roc_auc"] == pytest.approx(roc_auc_score(gold[:, columns], scores[:, columns]))
        assert figures["roc_auc"] == pytest.approx(roc_auc_score(truth, given, average="micro"))
        assert figures["f1_micro"] == pytest.approx(f1_score(truth, given > 0.5, average="micro"))
        assert [label["roc_auc"] for label in labels] == pytest.approx(roc_auc_score(truth, given, average=None))
        assert [label["f1"] for label in labels] == pytest.approx(f1_score(truth, given > 0.5, average=None))


def test_rates_pool_the_real_labels_and_equal_scikit_learns():
    random = np.random.default_rng(0)
    scores, gold = random.random((80, 5)), random.random((80, 5)) < 0.3
    figures, passed = score_tasks([PC], scores, gold, [0.6] * 5)["pc"], scores > 0.6
    assert figures["recall"] == pytest.approx(recall_score(gold, passed, average="micro"))
    assert figures["precision"] == pytest.approx(precision_score(gold, passed, average="micro"))
    assert figures["false_positive_rate"] == pytest.approx(1 - recall_score(~gold, ~passed, average="micro"))
    assert [label["recall"] for label in figures["at_thresholds"].values()] == pytest.approx(
        recall_score(gold, passed, average=None)
    )


def test_resampled_scores_equal_scikit_learns_on_the_resampled_rows():
    random = np.random.default_rng(0)
    scores, gold = random.random((60, 3)).round(1), random.random((60, 3)) < 0.4
    (counts,) = measures.resamples(gold, 5)
    drawn = [np.repeat(np.arange(60), draw) for draw in counts.T]
    for measure, average in (measures.micro_roc_auc, "micro"), (measures.macro_roc_auc, "macro"):
        expected = [roc_auc_score(gold[rows], scores[rows], average=average) for rows in drawn]
        assert measure(scores, gold, counts) == pytest.approx(expected)


def test_resamples_do_not_depend_on_the_block_size():
    narrow, wide = (np.hstack(list(measures.resamples(np.zeros((50, labels)), 30))) for labels in (1, 10_000))
    assert np.array_equal(narrow, wide)


def test_a_label_with_one_class_is_undefined_and_left_out_of_the_mean():
    figures = score_tasks([PETS], np.array([[0.9, 0.7], [0.1, 0.2]]), np.array([[1, 0], [0, 0]]))["pets"]
    assert figures["labels"]["dog"] == {"roc_auc": None, "f1": None, "positives": 0}
    assert next(iter(figures.items())) == ("macro_roc_auc", 1.0)
    assert json.loads(json.dumps(figures, allow_nan=False)) == figures


def test_the_empty_label_is_predicted_when_no_label_passes_its_threshold():
    figures = score_tasks([HATE], column(0.3, 0.2, 0.1), column(1, 0, 0), thresholds=[0.2])["hate"]
    assert (figures["f1_micro"], figures["f1_micro_tuned"]) == (pytest.approx(2 / 3), 1.0)


@pytest.mark.parametrize(
    ("scores", "gold", "message"),
    [
        (column(0.1, np.nan), column(0, 1), "finite scores for hateful, found nan in row 2"),
        (column(np.inf, 0.1), column(0, 1), "found inf in row 1"),
        (column(0.1, 0.2), column(0, 0.5), "0/1"),
        (np.ones((2, 2)), column(0, 1), "shapes"),
        (column(), column(), "at least one"),
    ],
)
def test_unusable_input_is_refused(scores, gold, message):
    with pytest.raises(UserError, match=message):
        score_tasks([HATE], scores, gold)


def test_a_meme_counts_only_for_the_tasks_it_is_labelled_for():
    random, tasks = np.random.default_rng(0), [HATE, PC, PETS]
    scores = random.random((90, 8))
    gold = (random.random(scores.shape) < scores).astype(float)
    gold[:30, :1] = gold[60:, 1:6] = gold[:, 6:] = np.nan
    groups, thresholds = ["a", "b", "c"] * 30, choose_thresholds(tasks, scores, gold).values
    result, by_group = score_tasks(tasks, scores, gold, thresholds), score_groups(tasks, scores, gold, None, groups)
    for task, rows in (HATE, slice(30, None)), (PC, slice(60)):
        columns = task_columns(tasks)[task]
        own = [task], scores[rows, columns], gold[rows, columns]
        assert thresholds[columns] == choose_thresholds(*own).values
        assert result[task.name] == score_tasks(*own, thresholds[columns])[task.name]
        assert by_group[task.name] == score_groups(*own, None, groups[rows])[task.name]
    assert (result["pets"]["memes"], result["pets"]["macro_roc_auc"], thresholds[6:]) == (0, None, [0.5, 0.5])
    assert no_better_than_constant(tasks, 1 - scores, gold, gold) == ["hate", "pc"]
    assert constant_scores(gold, 1)[0, [0, 7]].tolist() == [gold[30:, 0].mean(), 0]
    assert calibration_error(scores[:, :1], gold[:, :1]) == calibration_error(scores[30:, :1], gold[30:, :1])


def test_constant_scores_flatter_only_the_shared_tasks_measures():
    gold = column(*[1] * 3, *[0] * 97)
    figures = score_tasks([HATE], constant_scores(gold, 100), gold)["hate"]
    assert (figures["macro_roc_auc"], figures["roc_auc"], figures["f1_micro"]) == pytest.approx((0.5, 0.97, 0.97))


def test_random_and_constant_scores_are_flagged_and_informed_ones_are_not():
    random = np.random.default_rng(0)
    informed = random.beta(0.5, 3, (400, 6))
    gold = random.random(informed.shape) < informed
    assert no_better_than_constant([HATE, PC], informed, gold, gold) == []
    assert no_better_than_constant([HATE, PC], random.random(gold.shape), gold, gold) == ["hate", "pc"]
    assert no_better_than_constant([HATE, PC], constant_scores(gold, 400), gold, gold) == ["hate", "pc"]
    assert no_better_than_constant([HATE], informed[:, :1] / 4 + 0.7, gold[:, :1], gold[:, :1]) == []


def test_a_model_like_the_papers_imgbert_on_pc_is_flagged():
    random, shares = np.random.default_rng(0), np.array([0.12, 0.03, 0.13, 0.04, 0.09])
    gold = random.random((914, 5)) < shares
    separation = np.sqrt(2) * norm.ppf([0.385, 0.632, 0.661, 0.544, 0.609])  # Its published ROC AUC on each label.
    scores = expit(0.3 * (logit(shares) + random.normal(size=gold.shape) + separation * gold) - 2)
    model, constant = (score_tasks([PC], given, gold)["pc"] for given in (scores, constant_scores(gold, 914)))
    assert model["macro_roc_auc"] > 0.55
    assert model["roc_auc"] == pytest.approx(constant["roc_auc"], abs=0.01)
    assert no_better_than_constant([PC], scores, gold, gold) == ["pc"]


def test_calibration_error_weights_each_bin_by_its_size():
    assert calibration_error(column(0, 0.05, 0.95, 1), column(0, 1, 1, 1)) == pytest.approx((0.95 + 0.05) / 4)


def test_a_group_with_one_class_still_gets_its_rate():
    result = score_groups([HATE], column(0.9, 0.1, 0.4, 0.2), column(1, 0, 0, 0), [0.3], ["a", "a", "b", "b"])
    assert list(result["hate"]["a"].values()) == [1.0, 1.0, 1.0, 0.0, 2, 1, 1]
    assert format_groups(result).splitlines() == [
        "task  group    ROC AUC     recall  precision  false-positive rate  memes  positives  negatives",
        "hate  a          1.000      1.000      1.000                0.000      2          1          1",
        "hate  b      undefined  undefined      0.000                0.500      2          0          2",
    ]


def test_tables_show_the_rates_first_and_only_where_there_are_thresholds():
    plain, tuned = (score_tasks([HATE], column(0.4, 0.1), column(1, 0), given) for given in (None, [0.2]))
    assert "tuned" not in format_scores(plain)
    assert format_comparison({"mine": plain, "fusion": tuned}).splitlines() == [
        "task  system  macro ROC AUC  recall  precision  false-positive rate  micro ROC AUC  micro F1  tuned micro F1",
        "hate  mine            1.000                                                  0.750     0.500",
        "hate  fusion          1.000   1.000      1.000                0.000          0.750     0.500           1.000",
    ]
