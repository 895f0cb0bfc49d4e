import json
import subprocess
import sys

import numpy as np
import pytest

import hateful_memes
from hateful_memes import UserError
from hateful_memes.cli.main import main
from hateful_memes.data.labelled import read_labelled
from hateful_memes.evaluation.scores import score_tasks
from hateful_memes.evaluation.submission import prediction_fields, read_predictions
from hateful_memes.inference.output_formats import TABLE_WRITERS
from hateful_memes.models.labels import HATE, PC, Task

GOLD = [{"id": "01", "label": 1}, {"id": "02", "label": 0}, {"id": "03", "label": 0}]


def hate(id, score, **more):
    return {"id": id, "pred_hate": {"hateful": score, **more}}


PREDICTIONS = [hate(3, 0.6), hate(1, 0.9), hate(2, 0.1)]


@pytest.fixture
def files(tmp_path):
    def write(predictions, gold=GOLD):
        paths = tmp_path / "predictions.jsonl", tmp_path / "gold.jsonl"
        for path, rows in zip(paths, (predictions, gold), strict=True):
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return [str(path) for path in paths]

    return write


def test_prediction_fields_add_the_empty_label_to_woah_tasks_only():
    fields = prediction_fields([HATE, Task("pets", ("cat", "dog"))], np.float32([0.25, 0.5, 1]))
    assert json.dumps(fields) == (
        '{"pred_hate": {"hateful": 0.25, "not_hateful": 0.75}, "pred_pets": {"cat": 0.5, "dog": 1.0}}'
    )


def test_ids_match_in_any_order_and_padding_without_heavy_imports(files):
    program = "from hateful_memes.cli.main import main; import sys; main(); print(*sys.modules, file=sys.stderr)"
    command = [sys.executable, "-c", program, "score", *files(PREDICTIONS), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    figures = json.loads(done.stdout)["hate"]
    assert (figures["macro_roc_auc"], figures["f1_micro"]) == (1.0, pytest.approx(2 / 3))
    assert not {"torch", "datasets", "transformers", "sklearn", "matplotlib"} & set(done.stderr.split())


def test_repeats_count_once_and_are_mentioned(files, capsys):
    assert main(["score", *files([*PREDICTIONS, hate("03", 0.6001)])]) == 0
    printed = capsys.readouterr()
    assert printed.out.splitlines()[1].split() == ["hate", "1.000", "0.889", "0.667", "3"]
    assert "dropped 1 repeated" in printed.err


def test_missing_ids_are_an_error_unless_the_overlap_is_asked_for(files, capsys):
    paths = files([{"id": 3, "error": "broken image"}, *PREDICTIONS[1:], hate(4, 0.5)])
    assert main(["score", *paths]) == 2
    assert "1 of the 3 gold ids ('03'); 1 of those are error rows" in capsys.readouterr().err
    assert main(["score", *paths, "--overlap", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["hate"]["memes"] == 2


def test_given_empty_label_scores_are_used_as_given(files):
    rows = [hate(1, 0.9, not_hateful=0.8), hate(2, 0.1, not_hateful=0.2), hate(3, 0.1, not_hateful=0.2)]
    assert hateful_memes.score(*files(rows))["hate"]["labels"]["not_hateful"]["roc_auc"] == 0


def test_own_labels_score_as_they_do_in_evaluate(files, capsys):
    task, scores = Task("pet", ("Cat", "dog", "eel")), np.array([[0.9, 0.1, 0.7], [0.2, 0.6, 0.1], [0.6, 0.1, 0.1]])
    predictions = [{"id": id, **prediction_fields([task], row)} for id, row in enumerate(scores)]
    gold = [{"id": id, "pet": pet} for id, pet in enumerate(["cat", "dog", "none"])]
    assert main(["score", *files(predictions, gold), "--label-column", "pet", "--empty-label", "none", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == score_tasks([task], scores, np.diag([1, 1, 0]))


def test_only_shared_tasks_are_scored(files):
    rows = [{**row, **prediction_fields([PC], np.zeros(5))} for row in PREDICTIONS]
    assert list(hateful_memes.score(*files(rows))) == ["hate"]


def test_aligning_leaves_uncovered_tasks_nan(files):
    predictions = read_predictions(files(PREDICTIONS)[0])
    scores = predictions.align(["02", "03"], [PC, HATE]).scores
    assert np.isnan(scores[:, :5]).all() and scores[:, 5].tolist() == [0.1, 0.6]


@pytest.mark.parametrize(
    ("predictions", "gold", "message"),
    [
        ([*PREDICTIONS, hate(3, 0.2)], GOLD, "different ones in .*line 1 and .*line 4"),
        ([hate(1, float("nan"))], GOLD, "line 1: expected a probability"),
        ([hate(1, -2.5)], GOLD, "sigmoid"),
        ([hate(1, None)], GOLD, "found None"),
        ([*PREDICTIONS[:2], {"id": 2, "pred_hate": {"harmful": 1}}], GOLD, "line 3: expected a score for hateful"),
        ([{"id": 1, "pred_pets": {"cat": 1}}], GOLD, "for hate in predictions.jsonl, but found pets"),
        ([hate("a.png", 0.5)], GOLD, "Its ids are 'a.png'"),
        ([{"id": 1, "error": "broken"}], GOLD, "only 1 error rows"),
        (GOLD, PREDICTIONS, "predictions before the gold"),
        (PREDICTIONS, [{"id": 1, "text": "a picnic"}], "has no labels"),
    ],
)
def test_mistakes_are_named(files, predictions, gold, message):
    with pytest.raises(UserError, match=message):
        hateful_memes.score(*files(predictions, gold), overlap=True)


def test_the_organisers_baseline(real_data, capsys):
    woah = real_data / "woah"
    assert main(["score", str(woah / "baseline/dev_seen.predictions.json"), str(woah / "dev_seen.json"), "--json"]) == 0
    printed = capsys.readouterr()
    assert [round(task["roc_auc"], 6) for task in json.loads(printed.out).values()] == [0.700404, 0.849862, 0.870379]
    assert "dropped 4 repeated" in printed.err


def test_counting_its_repeats_gives_the_organisers_figures(real_data):
    table = read_labelled(real_data / "woah/dev_seen.json")
    predictions = read_predictions(real_data / "woah/baseline/dev_seen.predictions.json")
    ids = [meme.id for meme in table.memes]
    aligned, rows = predictions.align(ids, table.tasks), [ids.index(int(row.id)) for row in predictions.rows]
    empty_scores = {task: scores[rows] for task, scores in aligned.empty_scores.items()}
    result = score_tasks(table.tasks, aligned.scores[rows], table.gold(table.tasks)[rows], empty_scores=empty_scores)
    assert [round(task["roc_auc"], 6) for task in result.values()] == [0.703196, 0.851173, 0.870857]


@pytest.mark.parametrize("suffix", TABLE_WRITERS)
def test_tables_that_predict_writes_score_like_its_lines(files, tmp_path, suffix):
    ids, passed = ["007", "=1+1", "9/11"], {"hate": [], "v1.2": []}
    rows = [
        hate(id, score) | {"pred_v1.2": {"St. Bernard": score, "cat": 0.5}, "labels": passed}
        for id, score in zip(ids, (0.9, 0.1, 0.6), strict=True)
    ]
    gold = [{"id": id, "label": int(id == "007"), "v1.2": ["St. Bernard" if id == "9/11" else "cat"]} for id in ids]
    lines, gold = files([*rows, {"id": "other", "error": "No picture."}], gold)
    TABLE_WRITERS[suffix](tmp_path / "predictions.jsonl", tmp_path / f"table{suffix}")
    ours, expected = (
        hateful_memes.score(file, gold, label_columns=["label", "v1.2"])
        for file in (tmp_path / f"table{suffix}", lines)
    )
    assert len(expected) == 2
    assert json.dumps(ours).lower() == json.dumps(expected).lower()


def test_the_challenges_table_is_scored_by_its_probabilities(files, tmp_path):
    (tmp_path / "answers.csv").write_text("id,proba,label\n3,0.6,0\n1,0.9,0\n2,0.1,0\n")
    assert hateful_memes.score(tmp_path / "answers.csv", files(PREDICTIONS)[1]) == hateful_memes.score(
        *files(PREDICTIONS)
    )


def test_a_meme_without_labels_needs_no_prediction(files):
    assert hateful_memes.score(*files(PREDICTIONS, [*GOLD, {"id": "04", "label": None}]))["hate"]["memes"] == 3
