"""`train --init-from` goes on from a checkpoint of any system."""

import json
import shutil

import numpy as np
import pytest

import hateful_memes
from hateful_memes import UserError, load_memes, train
from hateful_memes.checkpoint.folder import load_checkpoint, read_config
from hateful_memes.data.demo import LABEL_COLUMNS
from hateful_memes.data.recognition import meme_keys
from hateful_memes.systems.registry import BUILT_IN
from tests.results import scores

STILL = {"epochs": 1, "learning_rate": 1e-12}  # The weights then stay the parent's.


def by_label(folder, memes):
    results = hateful_memes.pipeline(folder, precision="fp32")(memes)
    return dict(zip([(entry["task"], entry["label"]) for entry in results[0]], scores(results).T, strict=True))


@pytest.fixture
def newer(demo_memes):
    """Memes that the tiny checkpoints were not trained on."""
    return {"train": demo_memes["test"], "val": demo_memes["val"]}


@pytest.fixture
def relabelled(demo_folder, tmp_path):
    """Data without `picnic`, with a new task, and with one of the labels of `theme` replaced by a new one."""
    folder = shutil.copytree(demo_folder, tmp_path / "relabelled")
    for table in folder.glob("*.jsonl"):
        rows = map(json.loads, table.read_text().replace("leafy", "wooden").splitlines())
        table.write_text("".join(json.dumps({**row, "even": row["id"] % 2}) + "\n" for row in rows))
    return load_memes(folder, label_columns=["even", "theme"])


@pytest.mark.parametrize("system", BUILT_IN)
def test_it_goes_on_from_any_system_and_remembers_the_parent(system, checkpoint, newer, test_memes, tmp_path):
    parent = load_checkpoint(checkpoint(system))
    run = train(newer, output_dir=tmp_path, init_from=checkpoint(system), **STILL)
    child = load_checkpoint(tmp_path)
    assert (child.model.config.system, run["parent"]) == (system, system)
    assert run["base_models"] == parent.model.config.run["base_models"]
    assert child.trained_on == parent.trained_on.union(*meme_keys(newer["train"]))
    if not BUILT_IN[system].has_memory:
        before, after = (list(by_label(folder, test_memes).values()) for folder in (checkpoint(system), tmp_path))
        np.testing.assert_allclose(after, before, atol=1e-5)
    elif not BUILT_IN[system].cross_validates:
        assert sorted(child.model.memory.ids) == [*range(1, 43), *range(50, 61)]


def test_the_weights_train_on(checkpoint, newer, test_memes, tmp_path):
    train(newer, output_dir=tmp_path, init_from=checkpoint("txtbert"), epochs=1, learning_rate=1e-2)
    before, after = (by_label(folder, test_memes)["picnic", "picnic"] for folder in (checkpoint("txtbert"), tmp_path))
    assert np.abs(after - before).max() > 1e-3


@pytest.mark.parametrize("system", ["txtbert", "txtimgrac", "ensemble"])
def test_labels_are_matched_by_name(system, checkpoint, relabelled, test_memes, tmp_path, caplog):
    train(relabelled, output_dir=tmp_path / "child", init_from=checkpoint(system), **STILL)
    before, after = (by_label(folder, test_memes) for folder in (checkpoint(system), tmp_path / "child"))
    themes = [key for key in before if key[0] == "theme"]
    assert list(after) == [*themes, ("theme", "wooden"), ("even", "even")]
    np.testing.assert_allclose([after[key] for key in themes], [before[key] for key in themes], atol=1e-5)
    np.testing.assert_allclose(after["even", "even"], 0.5, atol=1e-3)
    assert "will lack picnic" in caplog.text


@pytest.mark.parametrize("system", ["mnn-bert", "fusion"])
def test_added_memes_are_kept(system, checkpoint, newer, test_memes, tmp_path):
    parent = shutil.copytree(checkpoint(system), tmp_path / "parent")
    hateful_memes.add_to_memory(parent, [{**test_memes[0], "text": "once more", "labels": ["golden"]}])
    train(newer, output_dir=tmp_path / "child", init_from=parent)
    assert hateful_memes.list_memory(tmp_path / "child") == hateful_memes.list_memory(parent) != []


def test_fusion_goes_on_from_texts_and_keeps_the_tasks_that_they_lack(checkpoint, demo_folder, test_memes, tmp_path):
    texts = load_memes(demo_folder / "test.jsonl", label_columns=["picnic"])
    run = train(next(iter(texts.values())).remove_columns("image"), output_dir=tmp_path, init_from=checkpoint("fusion"))
    parent, child = read_config(checkpoint("fusion")), read_config(tmp_path)
    assert (child["tasks"], child["thresholds"][1:]) == (parent["tasks"], parent["thresholds"][1:])
    assert run["unchosen_thresholds"] == parent["run"]["unchosen_thresholds"]
    assert np.isfinite(list(by_label(tmp_path, test_memes).values())).all()


def test_the_command_reads_the_parents_columns_and_takes_one_class_in_one(command, checkpoint, demo_folder, tmp_path):
    rows = [json.loads(line) | {"picnic": 0} for line in (demo_folder / "test.jsonl").read_text().splitlines()]
    (table := tmp_path / "decided.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = ["--image-dir", demo_folder, "--init-from", checkpoint("fusion"), "--output-dir", tmp_path / "child"]
    outcome = command("train", table, *options)
    assert outcome.status == 0, outcome.err
    assert read_config(tmp_path / "child")["run"]["data"]["label_columns"] == list(LABEL_COLUMNS)


@pytest.mark.parametrize("value", [0, 1])
def test_fusion_keeps_a_task_of_which_the_data_has_one_class(value, checkpoint, demo_folder, test_memes, tmp_path):
    rows = [json.loads(line) | {"picnic": value} for line in (demo_folder / "test.jsonl").read_text().splitlines()]
    (table := tmp_path / "decided.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    parent = shutil.copytree(checkpoint("fusion"), tmp_path / "parent")
    (parent / "memory.safetensors").unlink()  # The child has its own.
    memes = load_memes(table, image_dir=demo_folder, label_columns=LABEL_COLUMNS)
    train(memes, output_dir=tmp_path / "child", init_from=parent)
    before, after = (by_label(folder, test_memes)["picnic", "picnic"] for folder in (parent, tmp_path / "child"))
    np.testing.assert_allclose(after, before, atol=1e-4)
    assert read_config(tmp_path / "child")["thresholds"][0] == read_config(parent)["thresholds"][0]


@pytest.mark.parametrize(("labels", "found"), [([0, 1] * 2, "found 4\\."), ([1] * 25, "found 25, all labelled alike")])
def test_fusion_is_not_weighed_on_a_few_new_memes_or_on_one_class(labels, found, checkpoint, tiny, tmp_path):
    def memes(labels):
        rows = "".join(f"cake number {number},{label}\n" for number, label in enumerate(labels))
        (table := tmp_path / f"{len(labels)}.csv").write_text(f"text,picnic\n{rows}")
        return load_memes(table, label_columns=["picnic"])

    first = [0, 1] * 12
    train(memes(first), output_dir=tmp_path / "child", init_from=checkpoint("fusion"))
    with pytest.raises(UserError, match=found):
        train(memes(first + labels), output_dir=tmp_path / "again", init_from=tmp_path / "child")
    train(memes(first + labels), output_dir=tmp_path / "again", init_from=checkpoint("fusion"))  # As it advises.


def test_fusion_is_fitted_afresh_if_the_data_has_all_that_the_parent_knows(checkpoint, demo_memes, tmp_path):
    run = train(demo_memes, output_dir=tmp_path, init_from=checkpoint("fusion"))
    assert run["calibration"]["memes"] == run["training_memes"]


def test_mnn_keeps_the_scores_of_a_task_that_the_data_lacks(checkpoint, relabelled, test_memes, tmp_path):
    train(relabelled, output_dir=tmp_path / "child", init_from=checkpoint("mnn-base"))
    before, after = (by_label(folder, test_memes) for folder in (checkpoint("mnn-base"), tmp_path / "child"))
    np.testing.assert_allclose(after["picnic", "picnic"], before["picnic", "picnic"], atol=1e-5)
    assert np.isfinite(after["even", "even"]).all()
    assert len(load_checkpoint(tmp_path / "child").model.memory) == 42


def test_a_joined_ensemble_reads_what_its_members_read(checkpoint, newer, tmp_path):
    hateful_memes.ensemble([checkpoint("txtbert"), checkpoint("txtrac")], tmp_path / "joined")
    texts = {name: split.remove_columns("image") for name, split in newer.items()}
    run = train(texts, output_dir=tmp_path / "child", init_from=tmp_path / "joined", **STILL)
    assert run["unchosen_thresholds"] == []
    assert [member.config.system for member in load_checkpoint(tmp_path / "child").model.members] == [
        "txtbert",
        "txtrac",
    ]


def test_memes_that_the_parent_was_trained_on_are_not_held_out(checkpoint, demo_memes, newer, tmp_path):
    options = {"init_from": checkpoint("txtbert"), **STILL}
    run = train({**newer, "test": demo_memes["train"]}, output_dir=tmp_path / "child", **options)
    assert run["held_out"] == {}
    with pytest.raises(UserError, match="was trained on all of val"):
        train({**newer, "val": demo_memes["train"]}, output_dir=tmp_path / "other", **options)


def test_what_contradicts_the_parent_is_refused(command, checkpoint, demo_folder, newer, tiny, tmp_path):
    parent = shutil.copytree(checkpoint("txtbert"), tmp_path / "parent")
    for options, message in {
        ("--system", "imgbert"): "which is txtbert",
        ("--text-model", "another/encoder"): "Leave out --text-model",
        ("--output-dir", parent, "--overwrite"): "would write over",
    }.items():
        outcome = command("train", demo_folder, "--init-from", parent, "--output-dir", tmp_path / "a", *options)
        assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    train(newer, output_dir=tmp_path / "a", init_from=parent, **tiny)
    with pytest.raises(UserError, match="another model to start from"):
        train(newer, output_dir=tmp_path / "a", **tiny, system="txtbert")
