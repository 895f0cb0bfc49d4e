import re
from pathlib import Path

import evaluate
import numpy as np
import pytest

from hateful_memes import METRIC_PATH, UserError
from hateful_memes.evaluation.scores import score_tasks
from hateful_memes.models.labels import HATE, PC, Task

SCORES = np.random.default_rng(0).random((4, 5))
ROWS = [[1, 1, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 1, 0, 1], [1, 1, 1, 1, 1]]
NUMBERS = [[0, 1], [], [4, 2], [0, 1, 2, 3, 4]]
NAMES = [["race", "disability"], ["pc_empty"], ["sex", "religion"], list(PC.labels)]
EXPECTED = score_tasks([PC], SCORES, np.array(ROWS))["pc"]


def load(*config, **options):
    return evaluate.load(METRIC_PATH, *config, keep_in_memory=True, **options)


@pytest.mark.parametrize("references", [ROWS, np.array(ROWS, dtype=float), NUMBERS, NAMES])
def test_every_form_of_references_gives_the_scoring_functions_result(references):
    assert load("pc").compute(prediction_scores=SCORES, references=references) == EXPECTED


def test_batches_are_scored_as_one_split():
    metric = load("pc")
    metric.add_batch(prediction_scores=SCORES[:2], references=NUMBERS[:2])
    metric.add(prediction_scores=SCORES[2], reference=NUMBERS[2])
    metric.add(prediction_scores=SCORES[3], references=NUMBERS[3])
    assert metric.compute() == EXPECTED


@pytest.mark.parametrize(
    "references",
    [[[1, 1], [0, 0], [0, 1], [1, 0]], [[0, 1], [], [1], [0]], [["threat", "scam"], [], "threat", ["scam"]]],
)
def test_a_task_of_the_users_own_in_every_form_and_meme_by_meme(references):
    labels, gold = ("scam", "threat"), np.array([[1, 1], [0, 0], [0, 1], [1, 0]])
    metric = load("harm", labels=labels)
    for scores, reference in zip(SCORES[:, :2], references, strict=True):
        metric.add(prediction_scores=scores, reference=reference)
    assert metric.compute() == score_tasks([Task("harm", labels)], SCORES[:, :2], gold)["harm"]


def test_one_label_of_the_users_own():
    result = load(labels="spam").compute(prediction_scores=[0.9, 0.2, 0.1], references=[1, 0, 1])
    assert (result["macro_roc_auc"], list(result["labels"])) == (0.5, ["spam"])


@pytest.mark.parametrize("labels", [[], ["scam", "scam"], [0, 1]])
def test_labels_must_be_different_names(labels):
    with pytest.raises(UserError, match="different names"):
        load("harm", labels=labels)


def test_hate_takes_plain_numbers():
    expected = score_tasks([HATE], SCORES[:, :1], np.array(ROWS)[:, :1])["hate"]
    assert load("hate").compute(prediction_scores=SCORES[:, 0], references=[1, 0, 0, 1]) == expected


@pytest.mark.parametrize(
    ("config", "scores", "reference"),
    [
        ("hate", 0.5, 0.7),
        ("hate", 0.5, -1),
        ("hate", 2.3, 1),
        ("hate", [0.4, 0.6], 1),
        ("pc", SCORES[0], [0, 0, 0, 0, 0, 1]),
        ("pc", SCORES[0], ["colour"]),
        ("pc", SCORES[0], None),
        ("target", 0.5, 1),
    ],
)
def test_what_evaluate_would_accept_silently_is_refused(config, scores, reference):
    with pytest.raises(UserError, match="Expected"):
        load(config).compute(prediction_scores=[scores], references=[reference])


def test_the_cards_example_runs():
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", Path(METRIC_PATH, "README.md").read_text(), re.DOTALL):
        exec(snippet, names)
    assert names["result"]["memes"] == 3
