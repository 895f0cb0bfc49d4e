import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import hateful_memes
from hateful_memes import UserError, starter
from hateful_memes.checkpoint.folder import load_checkpoint
from hateful_memes.data.demo import draw_demo_set
from hateful_memes.evaluation.formatting import format_run
from hateful_memes.models.tensor_files import read_tensors, write_tensors
from hateful_memes.starter import assembly
from tests.results import scores

DESCRIPTION = json.loads((starter.PARTS / starter.DESCRIPTION_FILE).read_bytes())
ROOT = Path(__file__).parents[1]
LAYER = "encoder.encoder.layer.1.output.dense"


@pytest.fixture
def tiny_starter(tiny, tmp_path, monkeypatch):
    """The real description, with tiny encoders and weights to suit them. It lists each download."""
    description, downloads = DESCRIPTION | {"pixels": 32}, []
    folders = {each["name"]: tiny[role] for role, each in DESCRIPTION["encoders"].items()}
    monkeypatch.setattr(assembly, "snapshot_download", lambda name, **_: downloads.append(name) or folders[name])
    torch.manual_seed(0)
    head = assembly.before_training(description).model.head.state_dict()
    weights = {f"head/{name}": torch.randn_like(tensor) for name, tensor in head.items()}
    weights |= {f"update/{LAYER}.up": torch.ones(16, 2), f"update/{LAYER}.down": torch.eye(2, 32)}
    write_tensors(
        tmp_path / starter.WEIGHTS_FILE, weights | {"trained_on": torch.tensor([[1, 171]], dtype=torch.uint8)}
    )
    (tmp_path / starter.DESCRIPTION_FILE).write_text(json.dumps(description))
    monkeypatch.setattr(starter, "PARTS", tmp_path)
    monkeypatch.setenv("HATEFUL_MEMES_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    downloads.clear()
    return downloads


def test_it_is_assembled_once_from_the_encoders_and_the_update(tiny_starter, tiny):
    loaded, _ = load_checkpoint("starter"), load_checkpoint("starter")
    assert len(tiny_starter) == 2
    plain = read_tensors(Path(tiny["sentence_model"], "model.safetensors"))["encoder.layer.1.output.dense.weight"]
    change = loaded.model.sentence_encoder.get_submodule(LAYER).weight - plain
    torch.testing.assert_close(change, torch.ones(16, 2) @ torch.eye(2, 32))
    assert (loaded.trained_on, loaded.model.config.thresholds) == ({"01ab"}, DESCRIPTION["thresholds"])
    card = Path(starter.resolve("starter"), "README.md").read_text(encoding="utf-8")
    assert all(part in card for part in ("| trans people |", "| counter_quote_nh |", "| polish |", "Vidgen"))


def test_a_text_scores_the_same_beside_memes_with_pictures(tiny_starter, test_memes):
    classify, text = hateful_memes.pipeline("starter", precision="fp32"), {"text": test_memes[0]["text"]}
    mixed = scores(classify([test_memes[0], text]))
    np.testing.assert_allclose(mixed[1], scores(classify(text)), atol=1e-5)
    assert np.abs(mixed[0] - mixed[1]).max() > 1e-3
    with pytest.raises(UserError, match="does not exist"):
        classify(text | {"image": "missing.png"})


@pytest.mark.parametrize(
    "meme",
    [{"img": "meme.png"}, {"file_name": ["meme.png"], "text": ["cake"]}, {"image": {"bytes": b"", "path": None}}],
)
def test_a_picture_that_was_meant_is_never_taken_for_none(tiny_starter, meme):
    with pytest.raises(UserError, match=r"under 'image'|is empty"):
        hateful_memes.pipeline("starter")({"text": "cake"} | meme)


def test_a_handful_of_labels_is_refused(tiny_starter, demo_memes):
    with pytest.raises(UserError, match="at least 10 memes"):
        hateful_memes.train(demo_memes["train"].select(range(8)), task="picnic", init_from="starter", output_dir="mine")


def test_a_fusion_that_was_trained_on_pictures_needs_one(checkpoint):
    with pytest.raises(UserError, match="needs an image"):
        hateful_memes.pipeline(checkpoint("fusion"))({"text": "cake"})


def test_training_goes_on_from_it_and_keeps_its_tasks(tiny_starter, demo_memes, test_memes):
    record = hateful_memes.train(demo_memes, task="picnic", init_from="starter", output_dir="mine")
    before, after = (scores(hateful_memes.pipeline(name, precision="fp32")(test_memes)) for name in ("starter", "mine"))
    np.testing.assert_allclose(after[:, :13], before, atol=1e-4)
    assert (after.shape[1], record["parent"]) == (14, "starter")
    assert "01ab" in load_checkpoint("mine").trained_on
    assert "picnic" in format_run(record) and "undefined" not in format_run(record)


def test_it_is_read_only(tiny_starter, test_memes):
    for model in ("starter", hateful_memes.pipeline("starter")):
        with pytest.raises(UserError, match="output"):
            hateful_memes.add_to_memory(model, [test_memes[0] | {"labels": []}])


def test_the_demo_begins_with_it_and_compares_two_systems(tiny_starter, tiny, command, monkeypatch):
    monkeypatch.setattr("hateful_memes.cli.demo.SMALL_ENCODERS", tiny)
    monkeypatch.setattr("hateful_memes.data.demo.draw_demo_set", partial(draw_demo_set, memes=40))
    outcome = command("demo")
    first, comparison = outcome.out.split("The reloaded checkpoints")
    assert outcome.status == 0
    assert json.loads(Path("runs/demo/memes/train.jsonl").read_text().splitlines()[0])["text"] in first
    assert all(name in comparison for name in ("constant", "txtbert", "imgbert"))
    (suggested,) = (line.split()[1:] for line in comparison.splitlines() if "predict runs" in line)
    assert "picnic" in command(*suggested).rows[0]["labels"]


def test_a_local_path_wins(tiny_starter, checkpoint):
    Path("starter").symlink_to(checkpoint("txtbert"))
    assert load_checkpoint("starter").model.config.system == "txtbert"


def test_without_a_network_it_says_what_it_needs(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HATEFUL_MEMES_CACHE", str(tmp_path))
    outcome = command("predict", "starter", "--text", "cake")
    assert outcome.status == 2
    assert all(each["name"] in outcome.err for each in DESCRIPTION["encoders"].values())


def test_the_package_holds_at_most_25_megabytes_of_it():
    assert sum(file.stat().st_size for file in starter.PARTS.glob("starter.*")) < 25e6


downloads = pytest.mark.skipif("HATEFUL_MEMES_TEST_DOWNLOADS" not in os.environ, reason="it downloads 2.6 GB")


def printed_online(*arguments):
    online = {name: value for name, value in os.environ.items() if name not in ("HF_HOME", "HF_HUB_OFFLINE")}
    return json.loads(
        subprocess.check_output([sys.executable, "-m", "hateful_memes", *arguments], env=online, cwd=ROOT)
    )


@downloads
def test_the_readmes_first_command_prints_what_it_shows():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    command, shown = re.search(r"^hateful-memes (.*?)\n.*?```json\n(.*?)```", readme, re.M | re.S).groups()
    assert printed_online(*command.split()) == {
        name: pytest.approx(value, abs=0.002) if name.startswith("pred_") else value
        for name, value in json.loads(shown).items()
    }


@downloads
def test_the_real_starter_gives_the_figures_on_its_card(real_data):
    found = printed_online("evaluate", "starter", real_data / "hatecheck/english.jsonl", "--json")["hate"]
    stated = DESCRIPTION["run"]["hatecheck"]["language"]["english"]
    assert found["macro_roc_auc"] > 0.95
    for name in ("macro_roc_auc", "recall", "false_positive_rate"):
        assert found[name] == pytest.approx(stated[name], abs=0.015)
