import json

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from hateful_memes import UserError
from hateful_memes.evaluation.calibration import fit_calibration, rescaled
from hateful_memes.evaluation.formatting import format_calibration
from hateful_memes.evaluation.rates import Decisions
from hateful_memes.models.labels import HATE, PC
from scripts.benchmarks.promised_rate import MODELS, simulate


def overconfident(memes, share, seed=0):
    random = np.random.default_rng(seed)
    gold = random.random((memes, 1)) < share
    return expit(3 * random.normal(1.5 * gold) + 1), gold


def hateful(found):
    return found.figures["tasks"]["hate"]["labels"]["hateful"]


@pytest.mark.parametrize("model", MODELS)
def test_the_promised_rate_holds_in_95_percent_of_draws(model):
    outcome = simulate(model, max_fpr=0.05, memes=200, draws=400)
    assert min(outcome.held, outcome.precision_covered, outcome.alerts_covered) >= 0.95
    assert outcome.mean_rate > 0.01  # Flagging nothing would keep the promise too.


@pytest.mark.parametrize("max_fpr", [None, 0.02])
def test_probabilities_and_figures_are_those_of_the_traffic(max_fpr):
    found = fit_calibration([HATE], *overconfident(4000, 0.5), [0.5], max_fpr, prevalence=0.03)
    scores, gold = overconfident(100_000, 0.03, seed=1)
    scores = rescaled(scores, found.rescaling)
    passed, figures = scores > found.thresholds, hateful(found)
    assert scores.mean() == pytest.approx(0.03, abs=0.003)
    assert gold[scores > 0.2].mean() == pytest.approx(scores[scores > 0.2].mean(), abs=0.04)
    for key, truth in {"precision": gold[passed].mean(), "alerts_per_1000": 1000 * passed.mean()}.items():
        assert figures[key]["interval"][0] < truth < figures[key]["interval"][1]
    assert passed.mean() < 0.1  # The best F1 on the balanced labels would flag over half.
    errors = found.figures["tasks"]["hate"]["calibration_error"]
    assert errors["after"] < 0.01 < errors["before"]


def test_the_alerts_of_a_target_are_those_of_the_traffic_too():
    """Most false alarms for one target are hateful memes with another, and the traffic has far fewer of those."""

    def drawn(memes, share, seed):
        random = np.random.default_rng(seed)
        hate = random.random((memes, 1)) < share
        gold = np.hstack([hate, hate & (random.integers(5, size=(memes, 1)) == np.arange(5))])
        return expit(random.normal(3.0 * hate + gold) - 3), gold

    found = fit_calibration([HATE, PC], *drawn(4000, 0.5, seed=0), [0.5] * 6, prevalence=0.02)
    scores, gold = drawn(200_000, 0.02, seed=1)
    passed, race = (rescaled(scores, found.rescaling) > found.thresholds)[:, 1], found.figures["tasks"]["pc"]["labels"]
    for key, truth in {"precision": gold[passed, 1].mean(), "alerts_per_1000": 1000 * passed.mean()}.items():
        low, high = race["race"][key]["interval"]
        assert low < truth < high


def test_a_task_without_labels_stays_as_it_was_and_still_counts_among_the_alerts():
    scores, gold = overconfident(400, 0.3)
    scores, gold = np.hstack([scores, np.full((400, 5), 0.4)]), np.hstack([gold, np.full((400, 5), np.nan)])
    found = fit_calibration([HATE, PC], scores, gold, [0.3] * 6, max_fpr=0.05)
    assert (found.thresholds[1:], found.rescaling[:, 1:].tolist()) == ([0.3] * 5, [[1] * 5, [0] * 5])
    assert found.figures["any_label"]["alerts_per_1000"]["value"] == 1000
    assert "any label" in format_calibration(found.figures | {"memes": 400, "max_fpr": 0.05, "prevalence": None})


def test_a_label_that_no_meme_has_still_flags_what_the_model_is_sure_of():
    random = np.random.default_rng(0)
    gold = (random.random((500, 1)) < 0.3) & (np.arange(5) < 4)
    found = fit_calibration([PC], expit(random.normal(8 * gold - 6, 2)), gold, [0.5] * 5)
    assert (rescaled(np.full(5, 0.95), found.rescaling) > found.thresholds).all()


def test_harmless_memes_alone_can_set_a_rate():
    scores, gold = overconfident(300, 0)
    found = fit_calibration([HATE], scores, gold, [0.5], max_fpr=0.01)
    assert not (scores > found.thresholds).any()
    assert hateful(found)["recall"] == {"value": None, "interval": None}
    assert found.figures["more_negatives_needed"] == {"0.05": 0, "0.01": 0, "0.001": 2695}
    assert json.loads(json.dumps(found.figures, allow_nan=False)) == found.figures
    for options, message in ({}, "all alike"), ({"max_fpr": 0.01, "prevalence": 0.1}, "one kind only"):
        with pytest.raises(UserError, match=message):
            fit_calibration([HATE], scores, gold, [0.5], **options)


def test_a_model_that_is_wrong_keeps_the_order_of_its_scores():
    scores, gold = overconfident(500, 0.3)
    assert fit_calibration([HATE], 1 - scores, gold, [0.5]).rescaling[0, 0] > 0


def test_a_rate_that_no_threshold_can_keep_is_refused():
    scores, gold = overconfident(500, 0.3)
    scores[:100] = 1
    with pytest.raises(UserError, match="No threshold keeps"):
        fit_calibration([HATE], scores, gold, [0.5], max_fpr=0.05)


def test_intervals_are_the_exact_ones():
    estimates = Decisions(hits=7, positives=10, false_alarms=0, negatives=90).estimates()
    for key, counts in {"recall": (7, 10), "precision": (7, 7), "false_positive_rate": (0, 90)}.items():
        assert estimates[key]["interval"] == pytest.approx(binomtest(*counts).proportion_ci())


@pytest.mark.parametrize(
    ("false_alarms", "negatives", "verdict"),
    [(2, 1000, "holds"), (11, 1000, "undecided"), (0, 20, "undecided"), (0, 0, "undecided"), (20, 1000, "broken")],
)
def test_a_promise_holds_or_is_broken_only_where_the_memes_show_it(false_alarms, negatives, verdict):
    assert Decisions(0, 0, false_alarms, negatives).check_promise(0.01)["verdict"] == verdict
