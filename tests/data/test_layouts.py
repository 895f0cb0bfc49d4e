import io
import json
from pathlib import Path

import datasets
import numpy as np
import openpyxl
import pytest
from PIL import Image

from hateful_memes import UserError, load_memes
from hateful_memes.data.columns import gold_of, memes_of, tasks_of
from hateful_memes.data.held_out import choose_splits
from hateful_memes.data.load import as_loaded, load_table
from hateful_memes.data.sources import locate
from hateful_memes.models.labels import HATE, Task
from tests.data.samples import picture, write, write_rows


@pytest.mark.parametrize(
    "files",
    [
        {"Training_set.csv": "train", "Validation_set.csv": "validation", "Testing_set.csv": "test"},
        {"training.csv": "train", "test.csv": "test", "contest.csv": None},
        {"train_v1.jsonl": "train", "memes.dev.jsonl": "dev", "TestData.jsonl": "test"},
        {"train.csv": "train", "train_old.csv": None, "train.xlsx": None, "eval_results.json": None},
        {"train/labels.csv": "train", "valid/labels.csv": "validation"},
        {"train_part1.csv": "train", "train_part2.csv": "train"},
        {"my_test_memes.csv": "train", "README.txt": None},
    ],
)
def test_split_files_under_their_usual_names(tmp_path, files):
    for name in files:
        write(tmp_path / name, "")
    found = {table.path: split for split, tables in locate(tmp_path).tables.items() for table in tables}
    assert found == {tmp_path / name: split for name, split in files.items() if split}


def test_two_versions_of_a_split_are_refused(tmp_path):
    for name in ("train_v1.csv", "train_v2.csv"):
        write(tmp_path / name, "")
    with pytest.raises(UserError, match="one table for the split 'train'"):
        locate(tmp_path)


@pytest.mark.parametrize(
    ("folders", "task"),
    [
        (["train/hateful", "train/not_hateful", "test/hateful"], HATE),
        (["memes/1/train", "memes/0/train", "memes/1/test"], HATE),
        (["Training/spam/may", "Training/not spam", "Testing/spam"], Task("labels", ("spam",))),
    ],
)
def test_class_folders(tmp_path, folders, task):
    for seed, folder in enumerate(folders):
        write(tmp_path / folder / "a.png", picture(seed))
    write(tmp_path / "dataset-metadata.json", "{}")
    write(tmp_path / "README.txt", "Some memes, sorted.")
    memes = load_memes(tmp_path)
    gold = {
        Path(m.id).parent.as_posix(): g
        for s in memes.values()
        for m, [g] in zip(memes_of(s), gold_of(s, [task]), strict=True)
    }
    assert (tasks_of(memes["test"]), len(memes["test"]), gold) == (
        [task],
        1,
        dict(zip(folders, [1, 0, 1], strict=True)),
    )


def test_a_bare_folder_of_pictures_can_be_checked(tmp_path, command):
    write(tmp_path / "a", picture(0))
    write(tmp_path / "b.png", "half")
    train = json.loads(command("data", "check", tmp_path, "--json").out)["splits"]["train"]
    assert (train["memes"], train["labels"], train["unreadable_images"]) == (2, {}, ["b.png"])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_excel(tmp_path):
    rows = [["Our memes"], [], ["ID", "Text", "label"], ["007", 1984, True], [], [8, "NA", 0]]
    memes = load_table(workbook(tmp_path / "t.xlsx", About=[["Ask us."]], Memes=rows))
    assert memes[:] == {"id": ["007", "8"], "text": ["1984", "NA"], "hate": [1, 0]}
    assert load_memes(workbook(tmp_path / "t.xlsx", Val=rows, Train=rows)).num_rows == {"train": 2, "validation": 2}
    with pytest.raises(UserError, match="but found Old, New"):
        load_memes(workbook(tmp_path / "t.xlsx", Old=rows, New=rows))


def test_label_studios_json(tmp_path):
    def task(id, *answers):
        results = [[{"from_name": "topic", "type": "choices", "value": {"choices": [answer]}}] for answer in answers]
        data = {"text": "tea", "image": "/data/upload/3/ab12cd00-a.png"}
        return {"id": id, "data": data, "annotations": [{"result": result} for result in results]}

    image = write(tmp_path / "upload" / "ab12cd00-a.png", picture(0))
    tasks = [task(5, "food"), task(6, "music", "food", "music"), task(7, "food", "music"), task(8)]
    memes = load_table(write(tmp_path / "export.json", json.dumps(tasks)), image_dir=image.parent)
    assert (memes["id"], memes_of(memes)[0].image) == ([5, 6, 7, 8], str(image))
    assert tasks_of(memes) == [Task("topic", ("food", "music"))]
    np.testing.assert_equal(gold_of(memes, tasks_of(memes)), [[1, 0], [0, 1], [np.nan] * 2, [np.nan] * 2])


def test_prodigys_answers_decide_its_labels(tmp_path):
    rows = [{"text": "tea", "label": "HATEFUL", "answer": answer} for answer in ("accept", "reject", "ignore")]
    np.testing.assert_equal(gold_of(load_table(write_rows(tmp_path / "t.jsonl", rows)), [HATE]), [[1], [0], [np.nan]])


def test_choices_are_not_taken_for_a_picture(tmp_path):
    table = write(tmp_path / "t.jsonl", json.dumps({"text": "tea", "picture_kind": {"choices": ["food"]}}))
    assert load_table(table).column_names == ["id", "text", "picture_kind"]


def test_a_dataset_in_python(tmp_path):
    pictures = [Image.open(io.BytesIO(picture(seed))) for seed in range(3)]
    columns = {"sentence": ["tea", "jam", "bun"], "photo": pictures, "label": [0, 1, 1]}
    plain = datasets.Dataset.from_dict(columns).cast_column("photo", datasets.Image())
    memes = as_loaded(datasets.DatasetDict(test=plain))
    assert (memes["test"]["text"], memes["test"]["hate"]) == (["tea", "jam", "bun"], [0, 1, 1])
    assert memes["test"][2]["image"].tobytes() == pictures[2].tobytes()
    assert as_loaded(memes) is memes
    assert load_memes(plain).num_rows == {"train": 2, "validation": 1}
    memes.save_to_disk(tmp_path / "saved")
    assert load_memes(tmp_path / "saved")["test"]["hate"] == [0, 1, 1]
    assert len(choose_splits(plain, {}, None, {})[None]) == 3
    with pytest.raises(UserError, match="from_list"):
        load_memes([{"text": "tea"}])


def test_the_classes_of_a_dataset_are_its_tasks():
    features = datasets.Features(text=datasets.Value("string"), pet=datasets.ClassLabel(names=["cat", "dog", "empty"]))
    memes = load_table(
        datasets.Dataset.from_dict({"text": list("abc"), "pet": [1, 2, -1]}, features), empty_label="empty"
    )
    np.testing.assert_equal(gold_of(memes, tasks_of(memes)), [[0, 1], [0, 0], [np.nan] * 2])
