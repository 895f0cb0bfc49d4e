import json

import datasets
import numpy as np
import pytest
from datasets import ClassLabel, Dataset, Features, List, Value

from hateful_memes import UserError, load_memes
from hateful_memes.data.columns import column_of, gold_of, is_labelled, memes_of, origin_of, tasks_of
from hateful_memes.data.load import load_table
from hateful_memes.data.origin import Origin
from hateful_memes.models.labels import HATE, PC, Task
from hateful_memes.models.meme import Meme
from tests.data.samples import picture, write, write_woah


def test_a_dataset_that_the_user_built():
    features = Features(
        text=Value("string"),
        image=datasets.Image(),
        label=ClassLabel(names=["Hateful", "Not Hateful"]),
        pc=List(ClassLabel(names=["pc_empty", "sex", "race"])),
        mood=ClassLabel(names=["calm", "loud"]),
        pet=ClassLabel(names=["cat", "dog", "owl"]),
    )
    rows = {"text": ["a", None], "image": [None, picture(0)], "label": [0, 1], "pc": [[1, 2], [0]]}
    dataset = Dataset.from_dict(rows | {"mood": [0, 1], "pet": [2, 0]}, features).select([1, 0]).with_format("numpy")

    assert tasks_of(dataset) == [HATE, PC, Task("mood", ("loud",)), Task("pet", ("cat", "dog", "owl"))]
    gold = gold_of(dataset, tasks_of(dataset))
    assert gold.dtype == np.float32
    assert gold.tolist() == [[0, 0, 0, 0, 0, 0, 1, 1, 0, 0], [1, 1, 0, 0, 0, 1, 0, 0, 0, 1]]
    assert gold_of(dataset, [Task("pet", ("owl", "fox"))]).tolist() == [[0, 0], [1, 0]]
    assert memes_of(dataset) == [Meme(id=1, image=picture(0)), Meme(id=2, text="a")]
    assert column_of(dataset, "PC") == ["pc_empty", "sex;race"]
    assert origin_of(dataset) == Origin()


def test_any_column_can_name_groups(tmp_path):
    table = load_table(write(tmp_path / "t.csv", "text,labels,Source\na,dog,web\nb,cat;dog,\n"))
    assert (column_of(table, "SOURCE"), column_of(table, "labels")) == (["web", ""], ["dog", "cat;dog"])
    with pytest.raises(UserError, match="Expected a column 'site'"):
        column_of(table, "site")


def test_minus_one_means_unlabelled():
    assert not is_labelled(Dataset.from_dict({"label": [-1]}, Features(label=ClassLabel(names=["0", "1"]))))


def test_the_annotators_votes_are_kept(tmp_path):
    voted, harmless = load_memes(write_woah(tmp_path / "woah"))["dev_seen"].select([0, 1])["pc_votes"]
    assert [sum(label in vote for vote in voted) / len(voted) for label in PC.labels] == [1, 0, 0.25, 0, 0.75]
    assert not harmless


def test_the_origin_survives_the_usual_operations_and_json(tmp_path):
    memes = load_memes(write_woah(tmp_path / "notes"), split="paper", split_seed=4, label_columns=["pc"])
    changed = memes["train"].select([2, 1]).filter(lambda row: True).map(lambda row: {"text": "new"})
    origin = origin_of(datasets.concatenate_datasets([changed, memes["dev"]]))
    assert origin == Origin("notes", "paper", 4, label_columns=("pc",))
    assert Origin.from_json(json.loads(json.dumps(origin.to_json()))) == origin
