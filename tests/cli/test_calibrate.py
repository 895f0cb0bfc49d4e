import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import transformers

import hateful_memes
from hateful_memes.data.columns import gold_of
from hateful_memes.evaluation.calibration import fit_calibration, rescaled
from tests.results import scores

STORED = Path(__file__).parents[1] / "stored" / "format-1"
WORDS = ("cake", "jazz", "chess", "pizza", "opera", "weekend", "time", "love")


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture
def model(checkpoint, tmp_path):
    return shutil.copytree(checkpoint("txtbert"), tmp_path / "model")


@pytest.fixture
def month(checkpoint, tmp_path):
    """`month(name)` is a table of new texts, where a picnic is whatever the tiny model scores highest."""

    def table(name, harmless_above=1.0):
        random = np.random.default_rng(list(name.encode()))
        texts = [" ".join(random.choice(WORDS, 6)) for _ in range(300)]
        found = scores(hateful_memes.pipeline(checkpoint("txtbert"))([{"text": text} for text in texts]))[:, 0]
        rank = found.argsort().argsort() / 300
        picnic = (rank + random.normal(0, 0.1, 300) > 0.7) & (rank < harmless_above)
        rows = (f"{name}{row},{text},{int(picnic[row])}" for row, text in enumerate(texts))
        (tmp_path / f"{name}.csv").write_text("\n".join(["id,text,picnic", *rows]))
        return tmp_path / f"{name}.csv"

    return table


@pytest.mark.parametrize("system", ["captionbert", "imgbert", "mnn-base", "txtrac", "ensemble", "fusion"])
def test_every_kind_of_model_gives_its_calibrated_scores(system, demo_memes, test_memes, tmp_path):
    memes = demo_memes["test"].remove_columns([name for name in demo_memes["test"].column_names if name == "caption"])
    memes = memes.add_column("caption", [meme["caption"] for meme in test_memes])
    before = hateful_memes.pipeline(STORED / system, precision="fp32")
    found = hateful_memes.calibrate(STORED / system, memes, prevalence=0.1, output_dir=tmp_path, precision="fp32")
    raw, after = scores(before(test_memes)), hateful_memes.pipeline(tmp_path, precision="fp32")
    expected = fit_calibration(before.tasks, raw, gold_of(memes, before.tasks), [0.5] * 7, prevalence=0.1)
    assert found["memes"] == 11
    np.testing.assert_allclose(scores(after(test_memes)), rescaled(raw, expected.rescaling), atol=2e-3)
    assert after.model.config.thresholds == pytest.approx(expected.thresholds, abs=2e-3)


def test_predict_and_the_stock_pipeline_keep_the_promise(command, model, month):
    may = month("may")
    (found,) = command("calibrate", model, may, "--max-fpr", 0.05, "--json").rows
    picnic = found["tasks"]["picnic"]["labels"]["picnic"]
    rows = command("predict", model, may).rows
    assert sum(bool(row["labels"]["picnic"]) for row in rows) / 0.3 == pytest.approx(picnic["alerts_per_1000"]["value"])
    assert picnic["false_positive_rate"]["interval"][1] <= 0.05
    assert picnic["recall"]["value"] > 0.3
    text = may.read_text().splitlines()[1].split(",")[1]
    stock = transformers.pipeline("text-classification", model=str(model), top_k=None)([text])[0]
    assert {entry["label"]: entry["score"] for entry in stock}["picnic"] == pytest.approx(
        rows[0]["pred_picnic"]["picnic"], abs=1e-3
    )
    card = (model / "README.md").read_text()
    assert "set on 300 memes of may" in card and "at most 5.00%" in card


def test_evaluate_says_whether_the_promise_still_holds(command, model, month):
    def verdict(table):
        (result,) = command("evaluate", model, table, "--json").rows
        return result["picnic"]["promises"]["picnic"]["verdict"], result["picnic"]["trained_on"]

    command("calibrate", model, month("may"), "--max-fpr", 0.1)
    assert verdict(month("may")) == ("undecided", 300)
    assert verdict(month("june"))[0] != "broken"
    drifted = month("july", harmless_above=0.7)
    assert verdict(drifted) == ("broken", 0)
    outcome = command("evaluate", model, drifted)
    assert "BROKEN" in outcome.out and "no longer holds for picnic" in outcome.err


def test_memes_that_the_model_has_seen_do_not_count(command, model, month, demo_folder):
    trained = command("calibrate", model, demo_folder / "train.jsonl")
    assert trained.status == 2 and "found none (42 trained it" in trained.err
    mixed = command("calibrate", model, demo_folder, "--dry-run", "--json")
    assert (mixed.rows[0]["memes"], mixed.rows[0]["left_out_as_seen"]) == (11, 42)
    assert "Left out val, which chose this checkpoint" in mixed.err
    assert [command("calibrate", model, month("may")).status for _ in range(2)] == [0, 2]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--dry-run", "--prevalence", 0.02], 0, "Confirming a rate of 0.001 would take at least 2,7"),
        (["--max-fpr", 0.001], 2, "Label 2,7"),
        (["--max-fpr", 5], 2, "between 0 and 1"),
        (["--prevalence", 0], 2, "between 0 and 1"),
        (["--on", "dev"], 2, "Expected --on"),
    ],
)
def test_a_dry_run_or_a_mistake_changes_nothing(command, model, month, arguments, status, message):
    before = files_in(model)
    outcome = command("calibrate", model, month("may"), *arguments)
    assert (outcome.status, files_in(model) == before) == (status, True)
    assert message in outcome.out + outcome.err


def test_an_output_folder_leaves_the_model_alone_and_is_not_overwritten(command, model, month, tmp_path):
    before, arguments = files_in(model), ["calibrate", model, month("may"), "--output-dir", tmp_path / "copy"]
    assert [command(*arguments, *more).status for more in ([], [], ["--overwrite"])] == [0, 2, 0]
    assert files_in(model) == before


def test_an_edited_card_is_kept(command, model, month):
    for name in "may", "june":
        (model / "README.md").write_text(f"My words of {name}.")
        command("calibrate", model, month(name))
    assert (model / "README.before-calibration.md").read_text() == "My words of may."
    assert (model / "README.before-calibration-2.md").read_text() == "My words of june."


def test_added_memes_stay_and_their_copies_still_pass(command, checkpoint, demo_folder, test_memes, tmp_path):
    model = shutil.copytree(checkpoint("fusion"), tmp_path / "model")
    hateful_memes.add_to_memory(model, [{**test_memes[0], "labels": ["picnic"]}])
    added = hateful_memes.list_memory(model)
    found = hateful_memes.calibrate(model, demo_folder, on="test", max_fpr=0.5, prevalence=0.001)
    assert (found["memes"], found["left_out_as_seen"], hateful_memes.list_memory(model)) == (10, 1, added)
    copy = command("predict", model, demo_folder / "test.jsonl").rows[0]
    assert (copy["labels"]["picnic"], copy["pred_picnic"]["picnic"] > 0.99999) == (["picnic"], True)
    refused = command("calibrate", checkpoint("fusion"), demo_folder, "--output-dir", model, "--overwrite")
    assert (refused.status, hateful_memes.list_memory(model)) == (2, added)


def test_calibrating_twice_builds_on_the_first(demo_memes, test_memes, tmp_path):
    hateful_memes.calibrate(STORED / "imgbert", demo_memes["val"], on="all", output_dir=tmp_path)
    before = hateful_memes.pipeline(tmp_path, precision="fp32")
    raw, gold = scores(before(test_memes)), gold_of(demo_memes["test"], before.tasks)
    hateful_memes.calibrate(tmp_path, demo_memes["test"], precision="fp32")
    expected = rescaled(raw, fit_calibration(before.tasks, raw, gold, [0.5] * 7).rescaling)
    np.testing.assert_allclose(
        scores(hateful_memes.pipeline(tmp_path, precision="fp32")(test_memes)), expected, atol=2e-3
    )
    assert json.loads((tmp_path / "config.json").read_text())["format_version"] > 1


def test_a_test_split_is_spared_where_other_memes_are_new(checkpoint, demo_folder):
    assert hateful_memes.calibrate(checkpoint("fusion"), demo_folder, dry_run=True)["memes"] == 7


@pytest.mark.parametrize("name", ["starter", "your-name/memes"])
def test_a_model_that_is_no_local_folder_needs_an_output_folder(command, demo_folder, name):
    outcome = command("calibrate", name, demo_folder)
    assert outcome.status == 2 and "--output-dir" in outcome.err


def test_joined_models_get_chosen_thresholds(command, checkpoint, demo_folder, tmp_path):
    hateful_memes.ensemble([checkpoint("txtbert"), checkpoint("imgbert")], tmp_path)
    assert "No thresholds were chosen" in command("predict", tmp_path, demo_folder / "test.jsonl").err
    assert "No thresholds were chosen" not in command("calibrate", tmp_path, demo_folder, "--on", "test").err
    assert "No thresholds were chosen" not in command("predict", tmp_path, demo_folder / "test.jsonl").err
