import argparse
import json

from hateful_memes.cli.data_options import add_data_options, data_options
from hateful_memes.cli.main import main
from tests.data.samples import half_an_animation, meta_rows, picture, write, write_images, write_rows, write_woah


def test_sound_data_passes_and_no_text_is_shown(tmp_path, capsys):
    assert main(["data", "check", str(write_woah(tmp_path / "woah"))]) == 0
    output = capsys.readouterr().out
    lines = [line.split() for line in output.splitlines()]
    assert ["train", "dev_seen", "dev_unseen", "test"] in lines
    assert ["pc/race", "10", "3", "3", "-"] in lines
    assert ["dev_unseen,", "also", "in", "dev_seen", "2", "2", "0"] in lines
    assert "meme 1" not in output


def test_every_fault_is_reported(tmp_path, capsys):
    write_images(tmp_path, [1, 2, 5])
    write(tmp_path / "img" / "00004.png", "<html>Not found</html>")
    write(tmp_path / "img" / "00006.png", picture(2))
    write_rows(tmp_path / "train.jsonl", [*meta_rows([1, 2, 3, 4, 1]), meta_rows([2])[0] | {"label": 1}])
    write_rows(tmp_path / "val.jsonl", [meta_rows([5])[0] | {"text": "MEME 1"}, *meta_rows([6])])

    assert main(["data", "check", str(tmp_path), "--json"]) == 1

    report = json.loads(capsys.readouterr().out)
    assert report["splits"]["train"] == {
        "memes": 4,
        "without_text": 0,
        "labels": {"hate/hateful": 2},
        "unlabelled": {},
        "missing_images": ["00003.png"],
        "unreadable_images": ["00004.png"],
    }
    assert report["repeated_ids"] == ["1"]
    assert "The id 2 is used twice, with other labels" in report["conflicts"][0]
    assert report["overlaps"] == [{"first": "train", "second": "val", "ids": 0, "texts": 1, "images": 1}]


def test_half_an_animation_is_a_fault_unless_it_is_skipped(tmp_path, command):
    write_images(tmp_path, [1])
    write(tmp_path / "img" / "00002.png", half_an_animation())
    write_rows(tmp_path / "train.jsonl", meta_rows([1, 2]))
    found, skipped = (command("data", "check", tmp_path, "--json", *more) for more in ([], ["--skip-missing"]))
    assert (found.status, json.loads(found.out)["splits"]["train"]["unreadable_images"]) == (1, ["00002.png"])
    assert (skipped.status, json.loads(skipped.out)["splits"]["train"]["memes"]) == (0, 1)


def test_an_impossible_split_seed_is_explained(tmp_path, command):
    outcome = command("data", "check", write_woah(tmp_path / "woah"), "--split", "paper", "--split-seed", "-1")
    assert (outcome.status, "Expected a split seed" in outcome.err) == (2, True)


def test_only_given_options_are_passed_on():
    parser = argparse.ArgumentParser()
    add_data_options(parser)
    assert data_options(parser.parse_args([])) == {}
    given = parser.parse_args(["--split-seed", "0", "--label-column", "a", "--label-column", "b", "--skip-missing"])
    assert data_options(given) == {"split_seed": 0, "label_columns": ["a", "b"], "skip_missing": True}
