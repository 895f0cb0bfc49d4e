import signal
import subprocess
import sys

import datasets
import pyarrow.parquet as pq
import pytest

from hateful_memes import UserError, load_memes
from hateful_memes.cli.main import main
from hateful_memes.data.columns import gold_of, memes_of, origin_of, tasks_of
from hateful_memes.data.labelled import read_labelled
from hateful_memes.hub import export
from hateful_memes.models.images import image_bytes
from hateful_memes.models.labels import PC
from tests.data.samples import picture, write, write_release, write_rows, write_woah


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return lambda folder, *config: datasets.load_dataset(str(folder), *config, cache_dir=str(tmp_path / "datasets"))


@pytest.fixture
def memes(tmp_path):
    return load_memes(write_woah(tmp_path / "woah"), image_dir=write_release(tmp_path / "release"))


def summary(split):
    return [(m.id, m.text, m.set_name, m.image and image_bytes(m.image)) for m in memes_of(split)], tasks_of(split)


def test_load_dataset_opens_every_config_without_the_source(memes, tmp_path, load_dataset):
    export.export_dataset(memes, tmp_path / "out")
    expected = summary(memes["train"])
    (tmp_path / "release").rename(tmp_path / "gone")

    assert summary(load_dataset(tmp_path / "out")["train"]) == expected
    pc = load_dataset(tmp_path / "out", "pc")
    assert pc.num_rows == memes.num_rows
    assert pc["dev_seen"].column_names == ["id", "text", "image", "set_name", "pc", "pc_votes"]
    assert gold_of(pc["dev_seen"], [PC])[0].tolist() == [1, 0, 0, 0, 1]
    assert pc["test"][0]["image"].size == (16, 16)
    assert len(list((tmp_path / "out" / "data").iterdir())) == len(memes)


def test_an_export_reads_back_as_it_was(memes, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "ROWS_PER_FILE", 7)
    export.export_dataset(memes, tmp_path / "out")
    again, tasks = load_memes(tmp_path / "out"), tasks_of(memes["train"])
    assert {name: summary(split) for name, split in again.items()} == {n: summary(s) for n, s in memes.items()}
    assert again["train"].features == memes["train"].features
    assert (gold_of(again["train"], tasks) == gold_of(memes["train"], tasks)).all()
    assert list(again["train"]["pc_votes"]) == list(memes["train"]["pc_votes"])
    assert origin_of(again["train"]).validation_from_train
    assert tasks_of(load_memes(tmp_path / "out", "pc")["train"]) == [PC]
    assert read_labelled(next(tmp_path.glob("out/data/dev_seen*"))).tasks == tasks


def test_own_tasks_read_back_and_stay_text_in_the_card(tmp_path):
    rows = [{"text": f"meme {n}", "spam": n % 2, "kind": "fine" if n % 3 else "<b>|*ad*"} for n in range(10)]
    memes = load_memes(write_rows(tmp_path / "t.csv", rows), label_columns=["spam", "kind"], empty_label="fine")
    export.export_dataset(memes, tmp_path / "out")
    again = load_memes(tmp_path / "out")["train"]
    assert (again[:], again.features) == (memes["train"][:], memes["train"].features)
    assert r"| kind: &lt;b&gt;\|\*ad\* |" in (tmp_path / "out" / "README.md").read_text()


def test_only_pictures_are_embedded(tmp_path):
    write(tmp_path / "private" / "notes.txt", "a private note")
    write(tmp_path / "shared" / "a.png", picture(0))
    data = write(tmp_path / "shared" / "test.csv", "img,label\na.png,1\n../private/notes.txt,0\n").parent
    with pytest.raises(UserError, match=r"cannot be read as one: notes\.txt"):
        export.export_dataset(load_memes(data), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_missing_labels_stay_missing(tmp_path):
    rows = [{"text": "tea", "label": 1, "labels": None}, {"text": "jam", "label": None, "labels": ["sweet"]}]
    export.export_dataset(load_memes(write_rows(tmp_path / "data" / "test.jsonl", rows).parent), tmp_path / "out")
    again = load_memes(tmp_path / "out")["test"]
    assert (again["hate"], again["labels"]) == ([1, None], [None, 1])


def test_no_local_path_and_no_text_in_the_card(memes, tmp_path):
    export.export_dataset(memes, tmp_path / "out")
    card = (tmp_path / "out" / "README.md").read_text()
    tables = [pq.read_table(path) for path in tmp_path.glob("out/data/*")]
    assert tmp_path.name not in str([card, *((table.schema.metadata, table.to_pylist()) for table in tables)])
    assert "meme 1" not in card


def test_other_data_needs_overwrite_and_meets_no_stale_cache(tmp_path, load_dataset):
    data, out = write(tmp_path / "in" / "test.csv", "img\na.png\n").parent, tmp_path / "out"
    command = ["data", "export", str(data), "--output-dir", str(out)]
    write(data / "a.png", picture(0))
    assert (main(command), main(command)) == (0, 0)
    assert memes_of(load_dataset(out)["test"])[0].image == picture(0)
    write(data / "a.png", picture(1))
    assert (main(command), main([*command, "--overwrite"])) == (2, 0)
    assert memes_of(load_dataset(out)["test"])[0].image == picture(1)
    assert sorted(path.name for path in out.iterdir()) == ["README.md", "data"]


@pytest.mark.parametrize("name", ["README.md", "data/train.csv", "notes.txt"])
def test_the_users_own_files_are_never_replaced(memes, tmp_path, name):
    path = write(tmp_path / "out" / name, "mine")
    with pytest.raises(UserError, match="empty or an export"):
        export.export_dataset(memes, tmp_path / "out", overwrite=True)
    assert path.read_text() == "mine"


def test_missing_images_stop_it_before_any_work(memes, tmp_path):
    (tmp_path / "release" / "img" / "00021.png").unlink()
    with pytest.raises(UserError, match="--skip-missing"):
        export.export_dataset(memes, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_two_exports_cannot_share_a_folder(memes, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_write_shard", lambda *_: export.export_dataset(memes, tmp_path / "out"))
    with pytest.raises(UserError, match="Another run"):
        export.export_dataset(memes, tmp_path / "out")


KILLED_IN_THE_THIRD_FILE = """
import itertools, os, signal, sys
from hateful_memes.cli.main import main
from hateful_memes.hub import export
embed, calls = export.embed_table_storage, itertools.count()
export.embed_table_storage = lambda table: embed(table) if next(calls) < 2 else os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


def test_a_killed_export_does_not_load_and_resumes(tmp_path, load_dataset):
    data, out = write_release(tmp_path / "release"), tmp_path / "out"
    command = ["data", "export", str(data), "--output-dir", str(out)]
    assert subprocess.run([sys.executable, "-c", KILLED_IN_THE_THIRD_FILE, *command]).returncode == -signal.SIGKILL
    finished = {path.name: path.stat().st_ino for path in out.glob(".unfinished-*/*.parquet")}
    assert len(finished) == 2
    with pytest.raises(UserError, match="found none"):
        load_memes(out)
    with pytest.raises(FileNotFoundError):
        load_dataset(out)

    assert main(command) == 0

    assert finished.items() <= {path.name: path.stat().st_ino for path in out.glob("data/*")}.items()
    assert load_dataset(out).num_rows == load_memes(data).num_rows
    assert not list(out.rglob(".*"))
