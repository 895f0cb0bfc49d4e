import json
from pathlib import Path

import pytest

from hateful_memes import UserError, load_memes
from hateful_memes.data.columns import has_images, memes_of
from hateful_memes.data.held_out import choose_splits
from hateful_memes.data.load import load_table
from tests.data.samples import picture, write, write_rows

ORDER = [3, 1, 4, 2]  # Each row's picture, which is never that of its row number.
TEXTS = [f"the words of meme {n}" for n in ORDER]


def table(folder, pictures="images", **columns):
    for n in ORDER:
        write(folder / pictures / f"{n}.jpg", picture(n))
    rows = [{name: cell.format(n=n, row=row) for name, cell in columns.items()} for row, n in enumerate(ORDER, 1)]
    return write_rows(folder / "t.csv", rows)


def has_own_pictures(memes):
    return [Path(meme.image).read_bytes() for meme in memes_of(memes)] == [picture(n) for n in ORDER]


@pytest.mark.parametrize("with_image_dir", [False, True])
@pytest.mark.parametrize("pictures", ["images", "scans"])
@pytest.mark.parametrize(
    "columns",
    [
        {"path": "{n}.jpg"},
        {"id": "{row}", "image_name": "{n}.jpg"},
        {"id": "{row}", "meme_id": "{n}"},
        {"id": "{n}.jpg"},
        {"image": "{n}"},
        {"image": "https://memes.invalid/{row}.jpg", "local": "{n}.jpg"},
        {"image": "/data/upload/3/ab12cd0{row}-{n}.jpg"},
        {"image": "/data/local-files/?d=batch%201/{n}.jpg"},
        {"image": "C:\\Users\\me\\memes\\{n}.jpg"},
    ],
)
def test_the_column_that_names_the_pictures_is_found(tmp_path, columns, pictures, with_image_dir):
    path = table(tmp_path, pictures, text="tea", **columns)
    assert has_own_pictures(load_table(path, image_dir=tmp_path / pictures if with_image_dir else None))


def test_a_row_number_finds_no_picture_and_no_caption(tmp_path):
    path = table(tmp_path, text="tea")
    with pytest.raises(UserError, match=r"image names or of ids .*--image-column"):
        load_table(path, image_dir=tmp_path / "images")
    with pytest.raises(UserError, match="belong together"):
        load_table(path, captions=write(tmp_path / "c.csv", "id,caption\n1,a cup\n"))


def test_pictures_named_like_the_ids_are_used_only_on_request(tmp_path):
    path = table(tmp_path, id="{n}", text="tea")
    with pytest.raises(UserError, match="named like its ids"):
        load_table(path)
    assert has_own_pictures(load_table(path, image_dir=tmp_path / "images"))
    assert not has_images(load_table(path, image_column=""))


def test_pictures_that_were_sorted_into_subfolders(tmp_path):
    for n in ORDER:
        write(tmp_path / "images" / f"kind{n % 2}" / f"{n}.jpg", picture(n))
    path = write_rows(tmp_path / "t.jsonl", [{"images": [f"{n}.jpg"], "text": "tea"} for n in ORDER])
    assert has_own_pictures(load_table(path))
    write(tmp_path / "images" / "kind0" / "3.jpg", picture(0))
    with pytest.raises(UserError, match=r"line 1: the image '3\.jpg' could be"):
        load_table(path)


def test_each_split_takes_the_pictures_of_its_own_folder(tmp_path):
    for seed, split in enumerate(["test", "val"]):
        write(tmp_path / f"{split}.csv", "image,text\n1.png,tea\n")
        write(tmp_path / f"{split}_images" / "1.png", picture(seed))
    assert [Path(memes_of(s)[0].image).parent.name for s in load_memes(tmp_path).values()] == [
        "val_images",
        "test_images",
    ]


@pytest.mark.parametrize("name", ["Text Transcription", "ocr", "meme_text", "tweet"])
def test_typed_text_is_found(tmp_path, name):
    path = table(tmp_path, file_name="{n}.jpg", label_text="not hateful", **{name: "the words of meme {n}"})
    assert load_table(path)["text"] == TEXTS


def test_a_header_needs_none_of_the_usual_names(tmp_path):
    memes = load_table(table(tmp_path, Filename="{n}.jpg", Transcription="the words of meme {n}"))
    assert (has_own_pictures(memes), memes["text"]) == (True, TEXTS)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"img": "{n}.jpg", "body": "the words of meme {n}"}, "them: body. Name one with --text-column"),
        ({"img": "{n}.jpg", "text_ocr": "t3a", "text_corrected": "tea"}, "text_ocr, text_corrected"),
        ({"text": "tea", "front": "{n}.jpg", "back": "{row}.jpg"}, "front, back. Name one with --image-column"),
        ({"img": "{n}.jpg", "text": "", "ocr_text": "tea"}, "them: ocr_text"),
        ({"img": "{n}.jpg", "content": "tea"}, "them: content"),
        ({"img": "/old/{row}/1.jpg"}, "could be either"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, columns, message):
    with pytest.raises(UserError, match=message):
        load_table(table(tmp_path, **columns))


def test_ocr_can_be_asked_for_beside_a_column_of_notes(tmp_path):
    assert load_table(table(tmp_path, img="{n}.jpg", notes="see also row {n}"), text_column="")["text"] == [None] * 4


def with_splits(path, column, values):
    return write_rows(path, [{"text": f"meme {n}", "label": n % 2, column: value} for n, value in enumerate(values)])


@pytest.mark.parametrize("column", ["split", "Subset", "set_name"])
def test_a_column_gives_the_splits(tmp_path, column):
    path = with_splits(tmp_path / "t.csv", column, ["train", "TEST", "Training", "val", "dev", "testing"])
    assert {name: list(split["id"]) for name, split in load_memes(path).items()} == {
        "train": [1, 3],
        "validation": [4],
        "dev": [5],
        "test": [2, 6],
    }
    assert list(load_memes(path, split_column="")) == ["train", "validation"]
    assert list(choose_splits(tmp_path, {"data": {"name": tmp_path.name, "split_column": ""}}, None, {})) == [
        "validation"
    ]
    assert list(choose_splits(tmp_path, {}, None, {})) == ["dev", "test"]
    assert len(load_table(path)) == len(choose_splits(tmp_path, {}, None, {"split_column": ""})[None]) == 6


@pytest.mark.parametrize(("column", "values"), [("usage", ["Training", "PublicTest"]), ("is_test", [0, 1])])
def test_a_column_that_hints_at_splits_is_not_passed_over(tmp_path, column, values):
    with pytest.raises(UserError, match=f"in '{column}'.*--split-column"):
        load_memes(with_splits(tmp_path / "t.csv", column, values))


def test_an_unclear_column_of_splits_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"line 3: expected train, .* but found ''"):
        load_memes(with_splits(tmp_path / "train.csv", "split", ["train", ""]))
    with_splits(tmp_path / "train.csv", "split", ["train", "test"])
    with_splits(tmp_path / "test.csv", "split", ["train"])
    with pytest.raises(UserError, match="in test, which has a file of its own"):
        load_memes(tmp_path)


def test_checking_and_loading_say_which_column_plays_which_part(tmp_path, command, caplog):
    path = table(tmp_path, path="{n}.jpg", ocr="the words of meme {n}", label="1", year="2020")
    said = "id: (row numbers)\n  text: ocr\n  image: path\n  task hate: label\n  not used: year"
    assert said in json.loads(command("data", "check", path, "--json").out)["columns"]
    caplog.set_level("INFO")
    load_memes(path)
    assert said in caplog.text
