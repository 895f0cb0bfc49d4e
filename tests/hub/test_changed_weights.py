"""Figures of earlier weights neither go to the Hub nor are believed from there."""

import json
import shutil

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoProcessor

import hateful_memes
from hateful_memes.checkpoint.folder import read_config
from tests.test_trainer import assert_withdrawn

REPO = "your-name/memes"


def changed(folder):
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.no_grad():
        list(model.parameters())[-1].add_(0.1)
    return model


@pytest.mark.parametrize("system", ["txtbert", "fusion"])
@pytest.mark.parametrize("over_the_original", [True, False])
def test_push_uploads_a_true_config_and_card(system, over_the_original, checkpoint, hub, command, tmp_path):
    folder = tmp_path / "model"
    if over_the_original:
        shutil.copytree(checkpoint(system), folder)
    else:
        AutoProcessor.from_pretrained(checkpoint(system)).save_pretrained(folder)
    changed(checkpoint(system)).save_pretrained(folder)
    before = {file: file.read_bytes() for file in folder.iterdir() if file.is_file()}
    assert command("push", folder, REPO).status == 0
    files = hub.models[REPO].files
    assert_withdrawn(json.loads(files["config.json"]))
    assert b"earlier scores do not describe them" in files["README.md"]
    assert "handler.py" in files
    assert not [name for name in files if "outdated-" in name]
    assert {file: file.read_bytes() for file in before} == before


def test_weights_that_were_replaced_on_the_hub_are_noticed(checkpoint, hub):
    hateful_memes.push(checkpoint("txtbert"), REPO)
    assert read_config(REPO)["run"]["held_out"]
    changed(checkpoint("txtbert")).push_to_hub(REPO)
    assert_withdrawn(read_config(REPO))
    assert_withdrawn(hateful_memes.pipeline(REPO).model.config.to_dict())
