"""Training on several DATA, on rows that lack a task's labels, and on few memes."""

import json

import numpy as np
import pytest
import torch

from hateful_memes import UserError, load_memes, train
from hateful_memes.training.optimiser import prior_logits
from tests.tiny import as_arguments


def write_table(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def two_tables(tmp_path, demo_folder):
    """`jazz` decides one task in one table and another in the other, so an unlabelled row must not count as 0."""
    words = sorted(
        {json.loads(line)["word"] for line in (demo_folder / "train.jsonl").read_text().splitlines()} - {"jazz"}
    )
    texts = [f"{a} {b} {c}" for a in ("jazz", words[0]) for b in words[1:7] for c in words[1:7]]
    return [
        write_table(tmp_path / f"{task}.jsonl", [{"text": f"{text} {mark}", task: "jazz" in text} for text in texts])
        for task, mark in (("first", "."), ("second", "!"))
    ]


def test_a_row_counts_only_for_the_tasks_that_it_is_labelled_for(command, two_tables, tiny, tmp_path):
    options = as_arguments(tiny | {"epochs": 8, "learning_rate": 5e-3})
    columns = ["--label-column", "first", "--label-column", "second"]
    outcome = command("train", *two_tables, *columns, "--output-dir", tmp_path / "run", *options)
    assert outcome.status == 0, outcome.err
    assert "memes that are labelled for it" in outcome.err
    run = json.loads((tmp_path / "run/config.json").read_text())["run"]
    assert [source["name"] for source in run["sources"]] == ["first.jsonl", "second.jsonl"]
    assert run["prevalence"] == pytest.approx([0.5, 0.5], abs=0.06)
    assert 0 < run["history"][-1]["loss"] < 0.1
    text = json.loads(two_tables[0].read_text().splitlines()[0])["text"]
    (row,) = command("predict", tmp_path / "run", "--text", text).rows
    assert min(row["pred_first"]["first"], row["pred_second"]["second"]) > 0.85


def test_fusion_takes_texts_beside_pictures_but_no_gap_among_pictures(demo_folder, demo_memes, tiny, tmp_path):
    texts = write_table(tmp_path / "texts.jsonl", [{"text": f"jazz {row}", "picnic": row % 2} for row in range(20)])
    memes = load_memes([demo_folder, texts], label_columns=["picnic"])
    assert train(memes, output_dir=tmp_path / "run", **tiny)["training_memes"] >= 60
    holed = demo_memes["val"].map(lambda row, index: {"image": row["image"] if index else None}, with_indices=True)
    with pytest.raises(UserError, match="1 of 7 images are missing"):
        train({**demo_memes, "val": holed}, output_dir=tmp_path / "holed", **tiny)


def test_a_prior_is_taken_over_the_labelled_memes():
    gold = np.array([[1, 1], [0, np.nan], [0, np.nan]], np.float32)
    assert torch.allclose(prior_logits(gold).sigmoid(), torch.tensor([1.5 / 4, 1.5 / 2]))


def test_one_class_is_refused_before_any_work(tiny, tmp_path):
    table = write_table(tmp_path / "memes.jsonl", [{"text": f"meme {row}", "label": 0} for row in range(20)])
    with pytest.raises(UserError, match="two classes"):
        train(load_memes(table), output_dir=tmp_path / "run", **tiny)
    assert not (tmp_path / "run").exists()


def test_a_system_that_cross_validates_trains_on_all_of_a_few_memes(demo_folder, tiny, tmp_path):
    run = train(load_memes(demo_folder / "train.jsonl", label_columns=["picnic"]), output_dir=tmp_path, **tiny)
    assert (run["training_memes"], run["held_out"], run["data"]["validation_from_train"]) == (42, {}, False)
    assert run["selection"]["split"] == "cross-validation of train"
