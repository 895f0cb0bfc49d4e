import runpy
import sys

import pytest

from dataset_script import hateful_memes_dataset
from dataset_script.hateful_memes_dataset import HatefulMemes
from hateful_memes import UserError, load_memes
from hateful_memes.data.columns import origin_of, tasks_of
from tests.data.samples import write, write_release, write_woah


@pytest.fixture
def options(tmp_path):
    images = write_release(tmp_path / "release")
    return {"data": write_woah(tmp_path / "woah"), "image_dir": images, "cache_dir": str(tmp_path / "built")}


def build(*args, **options):
    builder = HatefulMemes(*args, **options)
    builder.download_and_prepare()
    return builder.as_dataset()


@pytest.mark.parametrize(
    ("config", "columns"),
    [
        ("hate", ["hate"]),
        ("pc", ["pc", "pc_votes"]),
        ("attack", ["attack", "attack_votes"]),
        ("all", ["hate", "pc", "attack", "pc_votes", "attack_votes"]),
    ],
)
def test_each_config_has_its_task_and_votes(options, config, columns):
    dev = build(config, **options)["dev_seen"]
    assert dev.column_names == ["id", "text", "image", "set_name", *columns]
    assert [task.name for task in tasks_of(dev)] == [name for name in columns if "votes" not in name]
    assert dev[0]["image"].size == (16, 16)


@pytest.mark.parametrize("split", ["official", "paper", "grouped"])
def test_streaming_gives_the_rows_of_the_built_split(options, split):
    built = build("pc", split=split, **options)["validation"]
    streamed = HatefulMemes("pc", split=split, **options).as_streaming_dataset("validation")
    rows = [[(row["id"], row["pc"], row["image"].tobytes()) for row in rows] for rows in (built, streamed)]
    assert rows[0] == rows[1]
    assert (len(built), origin_of(built).split) == (2 if split == "official" else 3, split)


def test_changed_files_are_built_again(tmp_path):
    for text in ("old", "new"):
        data = write(tmp_path / "data" / "test.csv", f"text,label\n{text},1\n").parent
        assert build(data=data, cache_dir=str(tmp_path / "built"))["test"]["text"] == [text]
    with pytest.raises(UserError, match=r"\(hate, all\), but found 'pc'"):
        HatefulMemes("pc", data=data)


def test_running_the_script_exports(options, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script", str(options["data"]), "--output-dir", str(tmp_path / "out")])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(hateful_memes_dataset.__file__, run_name="__main__")
    assert load_memes(tmp_path / "out")["dev_seen"]["hate"] == [1, 0, 1, 0, 1]
