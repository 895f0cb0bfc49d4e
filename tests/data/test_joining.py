import json

import numpy as np
import pytest

from hateful_memes import UserError, load_memes
from hateful_memes.data.columns import gold_of, labelled_rows, memes_of, origin_of, tasks_of
from hateful_memes.data.origin import Origin
from hateful_memes.data.recognition import meme_keys
from hateful_memes.models.labels import ATTACK, HATE, PC, Task
from tests.data.samples import picture, write, write_release, write_woah


@pytest.fixture
def posts(tmp_path):
    write(tmp_path / "posts" / "train.csv", "id,words,label,spam\n1,tea,0,1\n2,jam,1,0\n")
    return write(tmp_path / "posts" / "val.csv", "id,words,label,spam\n3,bun,0,0\n").parent


def test_tasks_are_united_splits_joined_and_ids_kept_apart(tmp_path, posts):
    woah = write_woah(tmp_path / "woah")
    memes = load_memes([woah, posts], text_column="words", label_columns=["spam"])
    train, spam = memes["train"], Task("spam", ("spam",))

    assert memes.num_rows == {"train": 20, "validation": 3, "dev_seen": 5, "dev_unseen": 7, "test": 3}
    assert tasks_of(train) == [HATE, PC, ATTACK, spam]
    assert {"woah/1", "posts/1"} <= set(train["id"])
    np.testing.assert_equal(gold_of(train, [HATE, spam])[[0, -2, -1]], [[1, np.nan], [0, 1], [1, 0]])
    assert np.isnan(gold_of(train, [PC])[-2:]).all()
    assert labelled_rows(train, [spam])["text"] == ["tea", "jam"]
    assert len(labelled_rows(memes["dev_seen"], [spam])) == 0
    origin = origin_of(train)
    assert (origin.name, [source.name for source in origin.sources]) == ("woah + posts", ["woah", "posts"])
    assert not origin.validation_from_train
    assert Origin.from_json(json.loads(json.dumps(origin.to_json()))) == origin
    assert meme_keys(train)[:18] == meme_keys(load_memes(woah)["train"])


def test_data_that_was_loaded_with_its_own_options_can_be_joined(tmp_path, posts):
    memes = load_memes([load_memes(posts, text_column="words", label_columns=["spam"]), write_woah(tmp_path / "woah")])
    assert (memes["train"]["id"][:2], memes["train"]["spam"][:3]) == (["posts/1", "posts/2"], [1, 0, None])


def test_a_list_of_one_is_that_one(posts):
    assert load_memes([posts], text_column="words")["train"]["id"] == ["1", "2"]


def test_labels_of_one_task_are_united_and_equal_names_told_apart(tmp_path):
    tables = [write(tmp_path / name / "test.csv", f"text,labels\na,{name};Owl\n").parent for name in ("cat", "dog")]
    memes = load_memes([folder / "test.csv" for folder in tables])["train"]
    assert (memes["id"], tasks_of(memes)) == (["test.csv-1/1", "test.csv-2/1"], [Task("labels", ("cat", "Owl", "dog"))])
    assert gold_of(memes, tasks_of(memes)).tolist() == [[1, 1, 0], [0, 1, 1]]


def test_an_image_folder_serves_only_the_data_that_names_its_images(tmp_path, posts):
    own = write(tmp_path / "own" / "train.csv", "img,label\nimg/00001.png,1\n").parent
    image = write(own / "img" / "00001.png", picture(99))
    data, release = [write_woah(tmp_path / "woah"), posts, own], write_release(tmp_path / "release")
    images = {m.id: m.image for m in memes_of(load_memes(data, text_column="words", image_dir=release)["train"])}
    assert [images[id] for id in ("woah/1", "posts/1", "own/1")] == [str(release / "img/00001.png"), None, str(image)]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"label_columns": ["spim"]}, "no DATA has one"), ({"task": "spim"}, "has hate"), ({"captions": "c"}, "caption")],
)
def test_an_option_that_fits_no_data_is_refused(posts, options, message):
    with pytest.raises(UserError, match=message):
        load_memes([posts, posts], text_column="words", **options)
