import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import Image

import hateful_memes
from hateful_memes.cli.main import COMMANDS
from hateful_memes.evaluation.submission import read_predictions
from hateful_memes.inference.output import Output
from hateful_memes.inference.output_formats import TABLE_WRITERS, write_challenge
from hateful_memes.models.ocr import Reading


def test_a_bad_row_costs_only_that_row(command, checkpoint, test_memes, tmp_path):
    good = test_memes[0]["image"]
    (tmp_path / "half.png").write_bytes(Path(good).read_bytes()[:900])
    rows = [
        {"id": "007", "img": good, "text": "jazz"},
        {"id": 2, "img": "half.png", "text": "jazz"},
        {"id": 3, "img": "http://127.0.0.1:9/meme.png", "text": "jazz"},
        {"id": 4, "img": good, "text": "a" * 20_001},
        {"id": 5, "img": good, "text": "jazz"},
    ]
    (tmp_path / "memes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    outcome = command("predict", checkpoint("imgbert"), tmp_path / "memes.jsonl")
    assert outcome.status == 1
    assert [row["id"] for row in outcome.rows] == ["007", 2, 3, 4, 5]
    assert [set(row) == {"id", "error"} for row in outcome.rows] == [False, True, True, True, False]
    assert outcome.rows[0]["pred_theme"] == pytest.approx(outcome.rows[4]["pred_theme"], abs=1e-5)


def test_a_folder_of_bare_images(command, checkpoint, test_memes, tmp_path):
    (tmp_path / "b").mkdir()
    paths = [
        shutil.copy(meme["image"], tmp_path / name)
        for meme, name in zip(test_memes, ["a.png", "b/c.png"], strict=False)
    ]
    outcome = command("predict", checkpoint("txtbert"), tmp_path)
    assert [row["id"] for row in outcome.rows] == list(map(str, paths))
    assert [row["text"].split() for row in outcome.rows] == [meme["text"].split() for meme in test_memes[:2]]
    assert outcome.err.count("only the words") == 1


def test_labels_are_those_that_pass_the_thresholds(command, checkpoint, demo_folder):
    config = json.loads((checkpoint("txtbert") / "config.json").read_text())
    thresholds = dict(zip(config["id2label"].values(), config["thresholds"], strict=True))
    rows = command("predict", checkpoint("txtbert"), demo_folder / "train.jsonl").rows
    assert any(row["labels"]["theme"] for row in rows)
    for row in rows:
        assert row["labels"]["theme"] == [name for name, score in row["pred_theme"].items() if score > thresholds[name]]


def test_woah_rows_are_in_the_shared_tasks_format(command, tiny, tmp_path):
    hateful = {"gold_hate": ["hateful"], "gold_pc": ["sex"], "gold_attack": ["mocking"]}
    harmless = {"gold_hate": ["not_hateful"], "gold_pc": ["pc_empty"], "gold_attack": ["attack_empty"]}
    rows = [{"id": i, "text": f"jazz {i}", **(hateful if i % 2 else harmless)} for i in range(30)]
    (tmp_path / "train.json").write_text("".join(json.dumps(row) + "\n" for row in rows))
    hateful_memes.train(hateful_memes.load_memes(tmp_path, split="paper"), output_dir=tmp_path / "run", **tiny)
    written = command("predict", tmp_path / "run", tmp_path, "--on", "dev").rows
    assert [row["set_name"] for row in written] == ["dev"] * 3
    hate, pc, attack = (written[0][f"pred_{task}"] for task in ("hate", "pc", "attack"))
    assert hate["hateful"] + hate["not_hateful"] == pytest.approx(1)
    assert (len(pc), len(attack)) == (6, 8)
    assert pc.pop("pc_empty") == pytest.approx(1 - max(pc.values()))
    command("predict", tmp_path / "run", tmp_path, "--on", "dev", "--challenge", "--output", tmp_path / "answers.csv")
    header, first, *_rest = csv.reader((tmp_path / "answers.csv").read_text().splitlines())
    assert (header, float(first[1])) == (["id", "proba", "label"], pytest.approx(hate["hateful"]))


def test_an_output_file_is_not_overwritten_or_resumed_with_other_inputs(
    command, checkpoint, demo_folder, tmp_path, monkeypatch
):
    output = tmp_path / "out.jsonl"
    train, test = (
        ["predict", checkpoint("txtbert"), demo_folder / name, "--output", output]
        for name in ("train.jsonl", "test.jsonl")
    )
    write = Output.write

    def fills_the_disk(self, row):
        if row["id"] == 9:
            self.file.write(b'\0\0\0\0\0}\n{"id": 10, "pre')
            raise OSError("No space left on device")
        write(self, row)

    with monkeypatch.context() as patch:
        patch.setattr(Output, "write", fills_the_disk)
        assert command(*train).status == 2
    assert not output.exists()
    assert "differs in its inputs" in command(*test).err
    assert "after row 8" in command(*train).err
    assert [json.loads(line)["id"] for line in output.read_text().splitlines()] == list(range(1, 43))
    assert "--overwrite" in command(*test).err
    assert command(*test, "--overwrite").status == 0
    assert len(output.read_text().splitlines()) == 11


def test_help_imports_no_heavy_library():
    code = """
import sys
from hateful_memes.cli.main import build_parser
print(build_parser().format_help())
assert not {"torch", "transformers", "datasets", "numpy"} & set(sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert all(name in process.stdout for name in COMMANDS)


def test_inputs_may_follow_options(command, checkpoint, test_memes):
    first, second = (meme["image"] for meme in test_memes[:2])
    rows = command("predict", checkpoint("imgbert"), "--text", "jazz \udcff", first, "--precision", "fp32", second).rows
    assert [(row["id"], "error" in row) for row in rows] == [(first, False), (second, False)]
    with pytest.raises(SystemExit):
        command("predict", checkpoint("imgbert"), first, "--txet", "jazz")


@pytest.mark.parametrize("name", ["predict", "explain"])
def test_an_output_that_is_no_file_is_refused(name, command, checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outputs = ["."]
    if hasattr(os, "mkfifo"):
        os.mkfifo("pipe")
        outputs.append("pipe")
    for output in outputs:
        outcome = command(name, checkpoint("txtbert"), "--text", "jazz", "--output", output, "--overwrite")
        assert (outcome.status, "to name a file" in outcome.err) == (2, True)


def test_a_table_is_read_with_the_columns_of_training(command, checkpoint, test_memes, tmp_path):
    model, image = shutil.copytree(checkpoint("imgbert"), tmp_path / "model"), test_memes[0]["image"]
    config = json.loads((model / "config.json").read_text())
    config["run"]["data"] |= {"text_column": "words", "image_column": "photo"}
    (model / "config.json").write_text(json.dumps(config))
    for name, header in {"own": "Words,photo", "plain": "text,img", "other": "body,scan"}.items():
        (tmp_path / f"{name}.csv").write_text(f"{header}\njazz,{image}\n")

    def scores(*arguments):
        return [row["pred_theme"] for row in command("predict", model, *arguments, "--precision", "fp32").rows]

    expected = [pytest.approx(scores(image, "--text", "jazz")[0], abs=1e-5)]
    assert scores(tmp_path / "own.csv", tmp_path / "plain.csv") == expected * 2
    assert scores(tmp_path / "other.csv", "--text-column", "body", "--image-column", "scan") == expected


def test_options_that_need_a_split_are_not_ignored_silently(command, checkpoint):
    outcome = command("predict", checkpoint("txtbert"), "--text", "jazz", "--split", "paper", "--skip-missing")
    assert (outcome.status, len(outcome.rows)) == (0, 1)
    assert "Without --on, these have no effect: --split, --skip-missing" in outcome.err


@pytest.fixture
def awkward_table(tmp_path):
    rows = [{"id": "007", "text": "jazz"}, {"id": "=1+1", "img": "absent.png"}, {"id": 3, "img": "a.png"}]
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    (tmp_path / "memes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "memes.jsonl"


def test_the_output_follows_its_suffix(command, checkpoint, awkward_table, tmp_path, monkeypatch):
    model = checkpoint("txtbert")
    monkeypatch.setattr("hateful_memes.models.pipeline.read_picture", lambda frames: Reading("9/11", unread=True))
    for suffix in ("jsonl", "CSV", "parquet"):
        assert command("predict", model, awkward_table, "--output", tmp_path / f"o.{suffix}").status == 1
    assert not [*tmp_path.glob("*.partial"), *tmp_path.glob(".*.settings")]
    rows = [json.loads(line) for line in (tmp_path / "o.jsonl").read_text().splitlines()]
    for row, stored in zip(rows, pq.read_table(tmp_path / "o.parquet").to_pylist(), strict=True):
        assert stored == dict.fromkeys(stored) | row | {"id": str(row["id"])}
    cells = list(csv.DictReader((tmp_path / "o.CSV").read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["id"], row["text"], row["unread"]) for row in cells] == [
        ("'007", "", ""),
        ("'=1+1", "", ""),
        ("3", "'9/11", "true"),
    ]
    assert cells[1]["error"] == rows[1]["error"]
    assert cells[0]["labels.theme"] == ";".join(rows[0]["labels"]["theme"])
    assert {name: float(cells[0][f"pred_theme.{name}"]) for name in rows[0]["pred_theme"]} == rows[0]["pred_theme"]


def test_an_unread_meme_counts_as_failed_also_on_resume(command, checkpoint, test_memes, tmp_path, monkeypatch):
    arguments = ["predict", checkpoint("txtbert"), test_memes[0]["image"], "--output", tmp_path / "out.csv"]

    def fills_the_disk(rows, path):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("hateful_memes.models.pipeline.read_picture", lambda frames: Reading("", unread=True))
        patch.setitem(TABLE_WRITERS, ".csv", fills_the_disk)
        assert command(*arguments).status == 2
    outcome = command(*arguments)
    assert (outcome.status, "after row 1" in outcome.err, "could not be read" in outcome.err) == (1, True, True)
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 2


def test_a_thin_picture_costs_only_its_row(command, checkpoint, test_memes, tmp_path):
    Image.new("1", (1_000_000, 1)).save(tmp_path / "thin.png")
    outcome = command("predict", checkpoint("txtbert"), tmp_path / "thin.png", test_memes[0]["image"])
    assert (outcome.status, ["error" in row for row in outcome.rows]) == (1, [True, False])


def test_the_challenges_columns(tmp_path):
    rows = [
        {"id": "05429", "set_name": None, "pred_hate": {"hateful": 0.75}, "labels": {"hate": ["hateful"]}},
        {"id": 10**17, "set_name": None, "pred_hate": {"hateful": 0.25}, "labels": {"hate": []}},
        {"id": "=caf\udce9.png", "error": "damaged"},
    ]
    lines, table = tmp_path / "rows.jsonl", tmp_path / "rows.csv"
    lines.write_text("".join(json.dumps(row) + "\n" for row in rows))
    write_challenge(lines, table)
    expected = [
        ["id", "proba", "label"],
        ["05429", "0.75", "1"],
        [str(10**17), "0.25", "0"],
        ["'=caf\\udce9.png", "", ""],
    ]
    assert list(csv.reader(table.read_text().splitlines())) == expected
    TABLE_WRITERS[".csv"](lines, table)
    for row in expected[1:3]:
        row[0] = f"'{row[0]}"
    assert [row[:3] for row in csv.reader(table.read_text(encoding="utf-8-sig").splitlines())] == expected
    assert [(row.id, row.scores["hate", "hateful"]) for row in read_predictions(table).rows] == [
        ("05429", 0.75),
        (str(10**17), 0.25),
    ]


def test_the_challenge_needs_a_csv_and_the_label_hateful(command, checkpoint, tmp_path):
    arguments = ["predict", checkpoint("txtbert"), "--text", "jazz", "--challenge"]
    assert "--output answers.csv" in command(*arguments).err
    assert "the label hateful" in command(*arguments, "--output", tmp_path / "answers.csv").err
