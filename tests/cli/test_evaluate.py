import io
import json
import shutil

import pytest

import hateful_memes
from hateful_memes.cli.main import main
from hateful_memes.data.recognition import meme_keys
from hateful_memes.models.ocr import Reading
from tests.tiny import LABELS


def test_evaluate_equals_predict_then_score(command, checkpoint, demo_folder, tmp_path):
    model, table = checkpoint("imgbert"), demo_folder / "test.jsonl"
    command("predict", model, table, "--output", tmp_path / "out.jsonl")
    (scored,) = command("score", tmp_path / "out.jsonl", table, "--json", *LABELS).rows
    (whole,) = command("evaluate", model, table, "--json").rows
    assert command("evaluate", model, demo_folder, "--json").rows == [{"test": whole}]
    assert command("evaluate", model, demo_folder, "--on", "test", "--json").rows == [whole]
    for task, figures in scored.items():
        assert next(iter(whole[task])) == "macro_roc_auc"
        assert figures == {name: whole[task][name] for name in figures}
        assert 0 <= whole[task]["f1_micro_tuned"] <= 1


def test_it_says_how_many_memes_were_trained_on(command, checkpoint, demo_folder):
    assert "trained on 42 of these 42" in command("evaluate", checkpoint("txtbert"), demo_folder / "train.jsonl").err
    assert "trained on 0 of these 11" in command("evaluate", checkpoint("txtbert"), demo_folder).err


def test_it_uses_the_checkpoints_own_split(command, demo_folder, tiny, tmp_path):
    memes = hateful_memes.load_memes(demo_folder, label_columns=["picnic"], split="paper", split_seed=7)
    hateful_memes.train(memes, "txtbert", output_dir=tmp_path, **tiny)
    rows = command("predict", tmp_path, demo_folder, "--on", "dev").rows
    assert [row["id"] for row in rows] == list(memes["dev"]["id"])
    (own,) = command("evaluate", tmp_path, demo_folder, "--json").rows
    (other,) = command("evaluate", tmp_path, demo_folder, "--json", "--split-seed", 8).rows
    assert list(own) == ["dev", "test"]
    assert own["dev"]["picnic"]["trained_on"] == 0 < other["dev"]["picnic"]["trained_on"]


def test_it_says_that_a_single_table_is_not_split(command, checkpoint, demo_folder):
    arguments = ["evaluate", checkpoint("txtbert"), demo_folder / "test.jsonl"]
    plain, split = command(*arguments), command(*arguments, "--split", "grouped")
    assert split.out == plain.out
    assert ("scored whole" in plain.err, "scored whole" in split.err) == (False, True)


def test_by_a_column(command, checkpoint, demo_folder):
    table = demo_folder / "train.jsonl"
    (result,) = command("evaluate", checkpoint("txtbert"), table, "--by", "object", "--json").rows
    rows = [json.loads(line) for line in table.read_text().splitlines()]
    flagged = [bool(row["labels"]["picnic"]) for row in command("predict", checkpoint("txtbert"), table).rows]
    boats = [flag for flag, row in zip(flagged, rows, strict=True) if row["object"] == "boat"]
    boat = result["picnic"]["groups"]["boat"]
    assert (boat["memes"], boat["macro_roc_auc"], boat["recall"]) == (len(boats), None, None)
    assert boat["false_positive_rate"] == pytest.approx(sum(boats) / len(boats))
    assert "boat" in command("evaluate", checkpoint("txtbert"), table, "--by", "object").out


@pytest.mark.parametrize(("arguments", "message"), [(["--on", "dev"], "one of train"), (["--by", "mood"], "'mood'")])
def test_mistakes_get_one_message(command, checkpoint, demo_folder, arguments, message):
    outcome = command("evaluate", checkpoint("txtbert"), demo_folder, *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_tables_without_ids_and_with_their_own_columns(command, demo_folder, tiny, tmp_path):
    rows = [json.loads(line) for line in (demo_folder / "train.jsonl").read_text().splitlines()]
    lines = [f"{row['text']},{row['picnic']}" for row in rows]
    (tmp_path / "train.csv").write_text(
        "\n".join(["body,picnic,spare", *(f"{line},{i % 2}" for i, line in enumerate(lines))])
    )
    (tmp_path / "other.csv").write_text("\n".join(["body,picnic", "chess chess,0", *reversed(lines)]))
    memes = hateful_memes.load_memes(tmp_path / "train.csv", text_column="body", label_columns=["picnic", "spare"])
    run = hateful_memes.train(memes, output_dir=tmp_path / "run", **tiny)
    (result,) = command("evaluate", tmp_path / "run", tmp_path / "other.csv", "--json").rows
    assert list(result) == ["picnic"]
    assert (result["picnic"]["memes"], result["picnic"]["trained_on"]) == (43, run["training_memes"])


def test_bare_images_are_recognised_by_content(demo_memes):
    train, test = (meme_keys(demo_memes[name].remove_columns(["text", "id"])) for name in ("train", "test"))
    assert len(set().union(*train, *test)) == 42 + 11


def test_joined_thresholds_are_said_not_to_be_chosen_until_data_chooses_them(
    command, checkpoint, demo_folder, tmp_path
):
    bounded = shutil.copytree(checkpoint("txtbert"), tmp_path / "bounded")
    first = json.loads((bounded / "config.json").read_text())
    first["run"] |= {"max_fpr": 0.5, "fpr_upper_bounds": [0.5] * len(first["thresholds"])}
    (bounded / "config.json").write_text(json.dumps(first))
    joined = tmp_path / "joined"
    assert (
        "No thresholds were chosen" in command("ensemble", bounded, checkpoint("imgbert"), "--output-dir", joined).err
    )
    config = json.loads((joined / "config.json").read_text())
    assert not any(config["run"][name] for name in ("max_fpr", "fpr_upper_bounds", "selection", "held_out"))
    assert "No thresholds were chosen" in command("evaluate", joined, demo_folder).err
    assert "No thresholds were chosen" not in command("evaluate", checkpoint("ensemble"), demo_folder).err
    chosen = command("ensemble", bounded, bounded, "--data", demo_folder, "--output-dir", joined, "--overwrite")
    assert (chosen.status, "No thresholds were chosen" in chosen.err) == (0, False), chosen.err
    assert json.loads((joined / "config.json").read_text())["run"]["unchosen_thresholds"] == []


def test_a_name_that_standard_output_cannot_encode_is_escaped(checkpoint, tmp_path, monkeypatch):
    table, output = tmp_path / "audit.csv", io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    table.write_text("text,picnic,place\ncake,1,Łódź\njazz,0,Łódź\n", encoding="utf-8")
    monkeypatch.setattr("sys.stdout", output)
    assert main(["evaluate", str(checkpoint("txtbert")), str(table), "--by", "place"]) == 0
    output.seek(0)
    assert "\\u0141ód" in output.read()


def test_unread_memes_are_counted(command, checkpoint, demo_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("hateful_memes.models.pipeline.read_picture", lambda *_, **__: Reading("cake", unread=True))
    first, second = sorted((demo_folder / "img").iterdir())[:2]
    (tmp_path / "new.jsonl").write_text(
        json.dumps({"img": first.name, "picnic": 1})
        + "\n"
        + json.dumps({"img": second.name, "text": "jazz", "picnic": 0})
    )
    outcome = command("evaluate", checkpoint("txtbert"), tmp_path / "new.jsonl", "--image-dir", first.parent, "--json")
    assert outcome.rows[0]["picnic"]["unread"] == 1
    assert "1 of these 2 memes hold text that could not be read" in outcome.err
