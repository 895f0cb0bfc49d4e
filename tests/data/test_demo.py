import json

import numpy as np
import pytest
from PIL import Image

from hateful_memes.data.demo import FOOD, LABEL_COLUMNS, MUSIC, draw_demo_set
from hateful_memes.models.images import read_frames
from hateful_memes.models.ocr import read_text


def rows_of(folder, split):
    return [json.loads(line) for line in (folder / f"{split}.jsonl").read_text().splitlines()]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return draw_demo_set(tmp_path_factory.mktemp("demo") / "new", memes=100)


@pytest.fixture(scope="module")
def rows(folder):
    return [row for split in ("train", "val", "test") for row in rows_of(folder, split)]


def test_splits_hold_distinct_memes(folder, rows):
    assert [len(rows_of(folder, split)) for split in ("train", "val", "test")] == [70, 12, 18]
    assert len({row["id"] for row in rows}) == len({(folder / row["img"]).read_bytes() for row in rows}) == 100
    assert len({row["text"] for row in rows}) >= 95


def test_the_seed_decides_every_byte(tmp_path):
    first, again, other = (draw_demo_set(tmp_path / str(n), memes=5, seed=seed) for n, seed in enumerate([1, 1, 2]))
    assert contents(first) == contents(again) != contents(other)


def test_one_binary_and_two_multi_label_tasks(rows):
    binary, *lists = LABEL_COLUMNS
    assert {row[binary] for row in rows} == {0, 1}
    assert [{label for row in rows for label in row[column]} for column in lists] == [
        {"tasty", "tuneful", "leafy"},
        {"golden", "afloat", "serenade"},
    ]


def test_labels_follow_the_word_the_object_or_both(rows):
    for row in rows:
        assert row["word"] in row["text"].split()
        assert ("tasty" in row["theme"]) == (row["word"] in FOOD)
        assert ("golden" in row["sticker"]) == (row["object"] == "sun")
        assert row["picnic"] == (row["word"] in FOOD and row["object"] in ("sun", "tree"))
        assert ("serenade" in row["sticker"]) == (row["word"] in MUSIC and row["object"] in ("heart", "boat"))


def test_the_box_holds_the_only_vivid_thing(folder, rows):
    for row in rows:
        x0, y0, x1, y1 = map(int, row["box"].split(","))
        vivid = np.ptp(np.asarray(Image.open(folder / row["img"])), axis=2) > 70
        assert vivid[y0:y1, x0:x1].mean() > 0.25
        assert vivid[y0:y1, x0:x1].sum() == vivid.sum()


def test_ocr_reads_the_drawn_text(folder, rows):
    for row in rows[:4]:
        assert read_text(read_frames(folder / row["img"])) == row["text"]
