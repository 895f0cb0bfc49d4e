import numpy as np
import pytest
from scipy.stats import binomtest

from hateful_memes import UserError
from hateful_memes.evaluation.scores import score_tasks
from hateful_memes.evaluation.thresholds import check_max_fpr, choose_thresholds
from hateful_memes.models.labels import HATE, Task

PETS = Task("pets", ("cat", "dog", "eel", "fox"))


def calibrated(memes, shares, seed=0):
    random = np.random.default_rng(seed)
    scores = random.beta(1, 1 / np.array(shares) - 1, (memes, len(shares)))
    return scores, random.random(scores.shape) < scores


def test_separable_classes_are_cut_in_the_middle_of_the_gap():
    chosen = choose_thresholds([HATE], np.array([[0.05], [0.1], [0.3], [0.35]]), np.array([[0], [0], [1], [1]]))
    assert (chosen.values, chosen.fpr_upper_bounds) == ([pytest.approx(0.2)], None)


def test_a_task_with_one_class_keeps_a_half():
    chosen = choose_thresholds([HATE], np.array([[0.1], [0.2]]), np.zeros((2, 1)))
    assert (chosen.values, chosen.unchosen) == ([0.5], [HATE])


def test_a_rare_label_is_found_although_ignoring_it_would_be_more_accurate():
    chosen = choose_thresholds([HATE], *calibrated(1000, [0.05]))
    assert score_tasks([HATE], *calibrated(5000, [0.05], seed=1), chosen.values)["hate"]["recall"] > 0.3


def test_a_task_without_labels_gets_no_bound_and_stops_no_other():
    scores, gold = calibrated(200, [0.2] * 5)
    chosen = choose_thresholds([HATE, PETS], scores, np.where(np.arange(5) == 0, gold, np.nan), max_fpr=0.1)
    assert (chosen.fpr_upper_bounds[1:], chosen.unchosen) == ([None] * 4, [PETS])
    assert chosen.fpr_upper_bounds[0] <= 0.1


def test_rare_labels_share_a_threshold_and_a_frequent_one_gets_its_own():
    scores, gold = calibrated(800, [0.4, 0.05, 0.05, 0.05])
    scores[:, 0] = 0.6 + 0.4 * scores[:, 0]
    frequent, *rare = choose_thresholds([PETS], scores, gold).values
    assert len(set(rare)) == 1
    assert frequent != rare[0]


def test_thresholds_from_few_memes_raise_f1_on_new_ones():
    shares = [0.3, 0.2, 0.1, 0.03]
    chosen = choose_thresholds([PETS], *calibrated(60, shares))
    figures = score_tasks([PETS], *calibrated(3000, shares, seed=1), chosen.values)["pets"]
    assert figures["f1_micro_tuned"] > figures["f1_micro"] + 0.1


def test_max_fpr_takes_the_lowest_threshold_whose_exact_bound_holds():
    scores, gold = calibrated(500, [0.3])
    chosen, negatives = choose_thresholds([HATE], scores, gold, max_fpr=0.05), scores[~gold]
    passing = int((negatives > chosen.values[0]).sum())
    bound, next_bound = (
        binomtest(count, len(negatives), alternative="less").proportion_ci().high for count in (passing, passing + 1)
    )
    assert chosen.fpr_upper_bounds == [pytest.approx(bound)]
    assert bound <= 0.05 < next_bound


def test_tied_negatives_do_not_pass():
    assert choose_thresholds([HATE], np.full((100, 1), 0.7), np.zeros((100, 1)), max_fpr=0.1).values == [
        pytest.approx(0.7, abs=1e-4)
    ]
    assert choose_thresholds([HATE], np.full((100, 1), 0.7), np.zeros((100, 1)), max_fpr=0.1).values > [0.700001]


def test_a_rate_needs_enough_negatives():
    check_max_fpr([HATE], np.zeros((299, 1)), 0.01)
    with pytest.raises(UserError, match=r"takes 299 .* hateful; found 298. Label 1 more .* --max-fpr 0.0101 or more"):
        check_max_fpr([HATE], np.zeros((298, 1)), 0.01)
    with pytest.raises(UserError, match="found 0"):
        choose_thresholds([HATE], np.ones((5, 1)), np.ones((5, 1)), max_fpr=0.5)


@pytest.mark.parametrize("rate", [0, 1, 5, -0.1, float("nan")])
def test_a_rate_lies_between_0_and_1(rate):
    with pytest.raises(UserError, match="between 0 and 1"):
        check_max_fpr([HATE], np.zeros((1000, 1)), rate)
