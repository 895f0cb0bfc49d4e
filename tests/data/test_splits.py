import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from hateful_memes import UserError, load_memes
from hateful_memes.data import fingerprints
from hateful_memes.data.columns import origin_of
from hateful_memes.data.load import load_table
from hateful_memes.data.splits import deal, groups_of, set_aside_validation, validation_name
from hateful_memes.models.meme import Meme
from tests.data.samples import picture, write, write_release, write_rows


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.integers(0, 40), min_size=3).filter(lambda g: len(set(g)) > 2), st.integers(1, 2), st.integers(0, 9))
def test_parts_are_disjoint_complete_and_keep_groups(groups, held_out, seed):
    parts = deal(np.array(groups), held_out, seed)
    assert all(parts)
    assert sorted(row for part in parts for row in part) == list(range(len(groups)))
    assert sum(len({groups[row] for row in part}) for part in parts) == len(set(groups))


def test_the_papers_sizes_and_a_draw_that_never_changes():
    assert [len(part) for part in deal(np.arange(9140), 2, 0)] == [7312, 914, 914]
    assert deal(np.arange(10), 2, 0)[1:] == [[2], [8]]
    assert deal(np.arange(10), 2, 1)[1:] == [[2], [9]]


def test_groups_follow_chains_of_texts_and_images(tmp_path):
    again = io.BytesIO()
    Image.open(io.BytesIO(picture(1))).save(again, "BMP")
    linked = [Meme("Good  Morning", picture(0)), Meme("good\nmorning", picture(1)), Meme("other", again.getvalue())]
    missing = str(tmp_path / "missing.png")
    alone = [Meme("", missing), Meme(" ", missing), Meme(None, b"broken"), Meme(None, b"broken"), Meme("x", picture(2))]
    assert groups_of(linked + alone).tolist() == [0, 0, 0, 1, 2, 3, 4, 5]


def test_hashes_are_cached_by_content(tmp_path, monkeypatch):
    path = str(write(tmp_path / "a.png", picture(0)))
    first, second = fingerprints.image_keys([path, picture(1)])
    monkeypatch.setattr(fingerprints, "read_frames", None)
    write(tmp_path / "a.png", picture(1))
    assert fingerprints.image_keys([path]) == [second] != [first]


def test_a_failure_to_decode_is_not_cached(tmp_path, monkeypatch):
    def without_a_decoder(image):
        raise UserError("Install the decoder.")

    monkeypatch.setenv("HATEFUL_MEMES_CACHE", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "read_frames", without_a_decoder)
        assert fingerprints.image_keys([picture(0)]) == [None]
    assert fingerprints.image_keys([picture(0)]) != [None]


@pytest.mark.parametrize("scheme", ["paper", "grouped"])
def test_pooling_drops_repeats_and_never_takes_test_files(tmp_path, scheme):
    memes = load_memes(write_release(tmp_path / "release"), split=scheme)
    assert memes.num_rows == {"train": 24, "validation": 3, "dev": 3, "test_seen": 3, "test_unseen": 3}
    assert sorted(int(id) for name in ("train", "validation", "dev") for id in memes[name]["id"]) == list(range(1, 31))
    assert not origin_of(memes["train"]).validation_from_train


def test_row_numbers_of_different_files_are_not_repeats(tmp_path):
    write(tmp_path / "train.csv", "text,label\na,0\nb,1\n")
    write(tmp_path / "val.csv", "text,label\nc,1\n")
    memes = load_memes(tmp_path, split="paper")
    assert sorted(id for split in memes.values() for id in split["id"]) == ["train-1", "train-2", "val-1"]


@pytest.fixture
def pairs(tmp_path):
    return write_rows(tmp_path / "t.csv", [{"text": f"meme {n // 2}", "label": n % 2} for n in range(100)])


@pytest.mark.parametrize("scheme", ["official", "grouped"])
def test_memes_with_one_text_stay_together(pairs, scheme):
    memes = load_memes(pairs, split=scheme, split_seed=3)
    assert len(memes["validation"]) == 10
    assert sum(len(set(split["text"])) for split in memes.values()) == 50


def test_setting_aside_gives_the_split_that_loading_gives(pairs):
    whole = load_table(pairs)
    train, validation = set_aside_validation(whole, 3)
    assert validation[:] == load_memes(pairs, split_seed=3)["validation"][:]
    assert (origin_of(train).validation_from_train, origin_of(whole).validation_from_train) == (True, False)


def test_one_template_for_all_memes_still_gives_validation(tmp_path, caplog):
    write(tmp_path / "a.png", picture(0))
    rows = [{"text": f"meme {n}", "img": "a.png", "label": n % 2} for n in range(20)]
    assert load_memes(write_rows(tmp_path / "t.csv", rows)).num_rows == {"train": 18, "validation": 2}
    assert "linked by shared" in caplog.text


@pytest.mark.parametrize("name", ["val", "validation"])
def test_a_validation_file_keeps_its_name(tmp_path, name):
    for file in ("train", name):
        write(tmp_path / f"{file}.csv", "text,label\na,0\nb,1\n")
    memes = load_memes(tmp_path)
    assert (memes.num_rows, validation_name(memes)) == ({"train": 2, name: 2}, name)
    assert validation_name(["train", "dev_seen"]) is None
