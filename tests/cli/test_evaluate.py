import json

import pytest

import hateful_memes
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
