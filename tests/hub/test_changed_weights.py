"""Figures of earlier weights neither go to the Hub nor are believed from there."""

import json
import shutil

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoProcessor

import hateful_memes
from hateful_memes.checkpoint.folder import read_config
from hateful_memes.models.hub_repository import is_data
from tests.test_trainer import assert_withdrawn, trainer_for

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


@pytest.mark.parametrize("strategy", ["end", "checkpoint"])
def test_trainers_own_push_publishes_no_memes(strategy, checkpoint, demo_memes, hub, tmp_path):
    folder = tmp_path / "tuned"
    folder.mkdir()
    (folder / ".gitignore").write_text("notes.txt")
    pushing = {"push_to_hub": True, "hub_model_id": REPO, "hub_strategy": strategy, "save_strategy": "steps"}
    trainer = trainer_for(checkpoint("fusion"), demo_memes, folder, save_steps=1, **pushing)
    trainer.train()
    trainer.push_to_hub()
    repo = hub.models[REPO]
    assert (folder / "memory.safetensors").exists() and not repo.private
    assert ("last-checkpoint/model.safetensors" in repo.files) == (strategy == "checkpoint")
    assert not [name for files in repo.history.values() for name in files if is_data(name)]
    assert repo.files[".gitignore"].startswith(b"notes.txt\n")
    assert hateful_memes.pipeline(REPO)(demo_memes["test"][0])

    hateful_memes.push(folder, REPO, include_data=True)
    assert repo.files["memory.safetensors"] == (folder / "memory.safetensors").read_bytes()
