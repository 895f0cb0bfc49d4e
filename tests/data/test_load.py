import shutil
import tarfile
from pathlib import Path

import datasets
import pytest

from hateful_memes import UserError, load_memes
from hateful_memes.data import fingerprints
from hateful_memes.data.columns import gold_of, has_images, is_labelled, memes_of, origin_of, require_images, tasks_of
from hateful_memes.data.load import load_table
from hateful_memes.models.labels import ATTACK, HATE, PC
from tests.data.samples import (
    half_an_animation,
    meta_rows,
    picture,
    write,
    write_images,
    write_release,
    write_rows,
    write_woah,
    write_zip,
)

RELEASE_SIZES = {"train": 18, "validation": 2, "dev_seen": 5, "dev_unseen": 7, "test_seen": 3, "test_unseen": 3}


def has_its_own_images(splits):
    memes = [meme for split in splits.values() for meme in memes_of(split)]
    return all(Path(meme.image).read_bytes() == picture(int(meme.id)) for meme in memes)


@pytest.mark.parametrize("images_in", ["data", "."])
@pytest.mark.parametrize("packed", [False, True])
def test_phase_1(tmp_path, images_in, packed):
    for name, ids in {"train": range(10), "dev": [10, 11], "test": [12]}.items():
        write_rows(tmp_path / "data" / f"{name}.jsonl", meta_rows(ids, labelled=name != "test"))
    write_images(folder := tmp_path / images_in, range(13))
    if packed:
        with tarfile.open(folder / "img.tar.gz", "w:gz") as archive:
            archive.add(folder / "img", "img")
        shutil.rmtree(folder / "img")
    before = sorted(tmp_path.rglob("*"))

    memes = load_memes(tmp_path)

    assert memes.num_rows == {"train": 9, "validation": 1, "dev": 2, "test": 1}
    assert (memes["dev"]["id"], memes["dev"]["hate"], memes["test"]["hate"]) == ([10, 11], [0, 1], [None])
    assert memes["dev"].features["hate"].names == ["not_hateful", "hateful"]
    assert has_its_own_images(memes)
    assert memes["test"][0]["image"].size == (16, 16)
    assert not is_labelled(memes["test"])
    with pytest.raises(UserError, match="'test' has no labels"):
        gold_of(memes["test"], [HATE])
    assert [path for path in sorted(tmp_path.rglob("*")) if "cache" not in path.parts] == before


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("zipped", [False, True])
def test_final_release(tmp_path, wrapped, zipped):
    data = tmp_path / "download"
    write_release(data / "hateful_memes" if wrapped else data)
    write(data / "__MACOSX" / "train.jsonl", b"\0")
    write(data / "._train.jsonl", b"\0")
    memes = load_memes(write_zip(tmp_path / "memes.zip", data) if zipped else data)
    assert memes.num_rows == RELEASE_SIZES
    assert memes["test_seen"]["id"] == ["00031", "00032", "00033"]
    assert has_its_own_images(memes)
    assert origin_of(memes["train"]).name == ("memes.zip" if zipped else "download")


def test_woah_labels_come_from_gold_columns_only(tmp_path):
    dev = load_memes(write_woah(tmp_path / "woah"))["dev_seen"]
    assert tasks_of(dev) == [HATE, PC, ATTACK]
    assert dev.column_names == ["id", "text", "set_name", "hate", "pc", "attack", "pc_votes", "attack_votes"]
    assert (dev["hate"][:2], dev["pc"][:2], dev["attack"][:2]) == ([1, 0], [[0, 4], []], [[], []])
    with pytest.raises(UserError, match="--image-dir"):
        require_images(dev)


def test_tasks_are_picked_by_name(tmp_path):
    data = write_woah(tmp_path / "woah")
    assert tasks_of(load_memes(data, "pc")["train"]) == [PC]
    assert tasks_of(load_memes(data, ["attack", "hate"])["train"]) == [ATTACK, HATE]
    with pytest.raises(UserError, match="'spam', but the data has hate, pc, attack"):
        load_memes(data, "spam")


@pytest.mark.parametrize("image_dir", ["download", "download/memes", "download/memes/img", "memes.zip"])
def test_woah_is_joined_with_the_official_images(tmp_path, image_dir):
    write_release(tmp_path / "download" / "memes")
    write_zip(tmp_path / "memes.zip", tmp_path / "download")
    assert has_its_own_images(load_memes(write_woah(tmp_path / "woah"), image_dir=tmp_path / image_dir))


def test_images_and_captions_are_joined_by_id_whatever_its_padding(tmp_path):
    write_images(tmp_path / "download", [5429])
    captions = write(tmp_path / "captions.csv", "id,caption\n05429,a teapot\n")
    table = write_rows(tmp_path / "t.jsonl", [{"id": 5429, "text": "tea", "label": 0}])
    memes = load_table(table, image_dir=tmp_path / "download", captions=captions)
    assert has_its_own_images({"all": memes})
    assert memes["caption"] == ["a teapot"]
    with pytest.raises(UserError, match="belong together"):
        load_table(table, image_dir=tmp_path / "download", captions=write(captions, "id,caption\n1,a cup\n"))


@pytest.mark.parametrize(("hateful", "version"), [(3050, "Phase 1"), (3019, "Final release"), (3007, "WOAH")])
def test_label_version(tmp_path, hateful, version):
    path = write_rows(tmp_path / "train.jsonl", [{"text": "x", "label": int(n < hateful)} for n in range(8500)])
    origin = origin_of(load_table(path))
    assert origin.label_version.startswith(version)
    assert origin.is_woah == (version == "WOAH")


def test_missing_images_stop_only_those_who_need_them(tmp_path):
    data = write_release(tmp_path / "release")
    for n in (21, 22):
        (data / "img" / f"{n:05}.png").unlink()
    memes = load_memes(data)
    assert memes.num_rows == RELEASE_SIZES
    with pytest.raises(UserError, match=r"2 of 5 images are missing: 00021.png, 00022.png. .*--skip-missing"):
        require_images(memes["dev_seen"])
    skipped = load_memes(data, skip_missing=True)
    assert skipped["dev_seen"]["id"] == ["00023", "00024", "00025"]
    assert skipped["validation"]["id"] == list(memes["validation"]["id"])
    assert origin_of(skipped["train"]).skipped == 2


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>Not found</html>", picture(0)[:300], half_an_animation()],
    ids=["empty", "web page", "half a picture", "half an animation"],
)
def test_unreadable_images_are_skipped_like_missing_ones(tmp_path, caplog, content):
    data = write_release(tmp_path / "release")
    write(data / "img" / "00021.png", content)
    (data / "img" / "00022.png").unlink()
    assert load_memes(data).num_rows == RELEASE_SIZES
    skipped = load_memes(data, skip_missing=True)
    assert skipped["dev_seen"]["id"] == ["00023", "00024", "00025"]
    assert origin_of(skipped["train"]).skipped == 2
    assert "Left out 2 of 38 memes" in caplog.text


def test_a_plain_load_decodes_no_image(tmp_path, monkeypatch):
    monkeypatch.setenv("HATEFUL_MEMES_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(fingerprints, "read_frames", None)
    assert len(load_memes(write_release(tmp_path / "release"), split="paper")["train"]) == 24


@pytest.mark.parametrize("name", ["train", "test"])
def test_skipping_every_meme_is_an_error(tmp_path, name):
    write(tmp_path / f"{name}.csv", "img,label\na.png,1\n")
    with pytest.raises(UserError, match=r"Every image .*is missing or unreadable"):
        load_memes(tmp_path, skip_missing=True)


def test_a_url_is_a_missing_file_that_datasets_will_not_fetch(tmp_path):
    memes = load_table(write(tmp_path / "t.csv", "image,label\nhttp://memes.invalid/a.png,1\n"))
    assert has_images(memes)
    assert Path(memes_of(memes)[0].image).is_absolute()
    with pytest.raises(UserError, match="1 of 1 images are missing"):
        require_images(memes)


def test_equal_rows_count_once_and_one_text_may_have_opposite_labels(tmp_path):
    write_images(tmp_path, [1, 2])
    rows = [row | {"text": "same words"} for row in meta_rows([1, 2, 1])]
    memes = load_table(write_rows(tmp_path / "t.jsonl", [*rows, rows[1] | {"id": "00002"}]))
    assert (memes["id"], memes["hate"]) == ([1, 2], [1, 0])


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"text": "new"}, "text"),
        ({"img": "new.png"}, "image"),
        ({"label": 0}, "labels"),
        ({"id": "01", "label": 0}, ""),
    ],
)
def test_one_id_on_different_rows_is_an_error(tmp_path, change, what):
    [row] = meta_rows([1])
    with pytest.raises(UserError, match=f"used twice, with other {what}.*line 1 and .*line 2"):
        load_table(write_rows(tmp_path / "t.jsonl", [row, row | change]))


def test_string_ids_that_differ_in_padding_may_be_two_memes(tmp_path):
    assert load_table(write(tmp_path / "t.csv", "id,text\n7,seven\n007,agent\n"))["id"] == ["7", "007"]


def test_one_table_is_train_and_keeps_the_users_columns(tmp_path):
    rows = [{"Words": f"meme {n}", "spam": n % 2, "year": 2000 + n} for n in range(10)]
    memes = load_memes(write_rows(tmp_path / "mine.jsonl", rows), text_column="words", label_columns=["spam"])
    assert memes.num_rows == {"train": 9, "validation": 1}
    assert memes["train"][0] == {"id": 1, "text": "meme 0", "spam": 0, "year": "2000"}
    origin = origin_of(memes["train"])
    assert origin.validation_from_train
    assert (origin.text_column, origin.label_columns) == ("words", ("spam",))


def test_parquet_from_datasets_with_classes_and_embedded_images(tmp_path):
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["hateful", "not hateful"]))
    for shard in range(2):
        rows = {"image": [{"bytes": picture(shard + 1), "path": None}], "label": [shard]}
        datasets.Dataset.from_dict(rows, features).to_parquet(tmp_path / f"data/test-0000{shard}-of-00002.parquet")
    memes = load_memes(tmp_path)
    assert (memes["test"]["hate"], memes["test"]["text"]) == ([1, 0], [None, None])
    assert has_its_own_images(memes)


def test_changed_data_is_read_again(tmp_path):
    for text in ("old", "new"):
        write(tmp_path / "data" / "test.csv", f"text\n{text}\n")
        assert load_memes(write_zip(tmp_path / "data.zip", tmp_path / "data"))["test"]["text"] == [text]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {}, "comes from Meta.*`woah` downloads"),
        ({"a.csv": "", "b.csv": ""}, {}, "found a.csv, b.csv"),
        ({"train.csv": "", "train.jsonl": ""}, {}, "one table for the split 'train'"),
        ({"train.csv": "text,label\n"}, {}, "no rows"),
        ({"train.csv": "phrase,label\na,1"}, {}, "found phrase, label. Name yours with --text-column"),
        ({"train.csv": "text,label\na,1"}, {"image_column": "pic"}, "spelling of --image-column"),
        ({"train.csv": "text,label\na,1"}, {"label_columns": ["spam"]}, "Expected a label column 'spam'"),
        ({"train.csv": "text,label\na,1"}, {"image_dir": "/no/such/folder"}, "--image-dir to be a folder or a zip"),
        ({"train.csv": "text,label\na,1"}, {"split": "random"}, "official, paper, grouped"),
        ({"train.csv": "text,label\na,1"}, {"split": "paper", "split_seed": -1}, "split seed"),
        ({"train.csv": "text,label\na,1"}, {"split": "paper"}, "at least 3"),
        ({"train.csv": "text,label\na,1\n,0"}, {}, "line 3: expected a text or an image"),
        ({"train.csv": f"text\n{'a' * 20_001}"}, {}, "line 2: .*limit is 20,000"),
    ],
)
def test_mistakes_are_explained(tmp_path, files, options, message):
    (tmp_path / "data").mkdir()
    for name, content in files.items():
        write(tmp_path / "data" / name, content)
    with pytest.raises(UserError, match=message):
        load_memes(tmp_path / "data", **options)


def test_real_woah(real_data):
    memes = load_memes(real_data / "woah", split="paper", captions=real_data / "woah_captions.jsonl")
    assert memes.num_rows == {"train": 7312, "validation": 914, "dev": 914, "test": 1000}
    assert origin_of(memes["dev"]).is_woah
    assert None not in list(memes["train"]["caption"])


def test_real_memes_with_images(real_data):
    harmeme, propaganda = (load_memes(real_data / name) for name in ("harmeme", "propaganda"))
    assert (harmeme.num_rows, propaganda.num_rows) == ({"train": 3013, "val": 177}, {"train": 687, "val": 63})
    assert tasks_of(harmeme["val"]) == [HATE]
    assert len(tasks_of(propaganda["val"])[0].labels) == 22
