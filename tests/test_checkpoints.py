import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSequenceClassification

from hateful_memes import UserError
from hateful_memes.checkpoint.folder import load_checkpoint, save_checkpoint
from hateful_memes.models.captions import Captioner
from hateful_memes.models.modeling_base import MemeModel
from hateful_memes.models.tensor_files import read_tensors, write_tensors
from hateful_memes.systems.pretrained import text_encoder


@pytest.fixture(params=["txtbert", "txtimgrac"])
def folder(request, checkpoint, tmp_path):
    """A copy of a stock checkpoint, and of one with our own class."""
    return shutil.copytree(checkpoint(request.param), tmp_path / "model")


def refusal(command, model):
    outcome = command("predict", model, "--text", "jazz")
    assert (outcome.status, outcome.out) == (2, "")
    return outcome.err


def test_a_checkpoint_without_its_head_is_refused(command, folder):
    weights = load_file(folder / "model.safetensors")
    headless = {name: tensor.clone() for name, tensor in weights.items() if not name.endswith("classifier.weight")}
    save_file(headless, folder / "model.safetensors")
    assert "scores would be random" in refusal(command, folder)


def test_a_base_model_and_other_folders_are_refused(command, tiny, tmp_path):
    assert "not trained as one" in refusal(command, tiny["text_model"])
    assert "holds no config.json" in refusal(command, tmp_path)
    assert "cannot open" in refusal(command, tmp_path / "absent")
    assert "cannot open" in refusal(command, "runs/absent")


@pytest.mark.parametrize(
    "name", ["model.safetensors", "config.json", "tokenizer.json", "processor_config.json", "trained_on.json"]
)
def test_half_a_file_is_refused(command, folder, name):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: len(content) // 2])
    assert str(folder) in refusal(command, folder)


def test_a_missing_tokenizer_is_refused(command, folder):
    (folder / "tokenizer.json").unlink()
    assert "tokenizer" in refusal(command, folder)


def test_a_missing_memory_is_refused(command, checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("txtrac"), tmp_path / "model", ignore=shutil.ignore_patterns("memory.s*"))
    assert "without its memory" in refusal(command, folder)


def test_a_newer_format_is_refused(command, folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"format_version": 99}))
    assert "format version 99" in refusal(command, folder)
    if config["system"] != "txtbert":
        with pytest.raises(UserError, match="Upgrade"):
            AutoModelForSequenceClassification.from_pretrained(folder)


def test_a_checkpoints_own_code_is_not_run(command, folder, test_memes):
    for file in folder.glob("*.py"):
        file.write_text("raise SystemExit('The code of the checkpoint ran.')")
    assert command("predict", folder, test_memes[0]["image"], "--text", "jazz").status == 0


def test_pickled_weights_are_not_read(command, folder, monkeypatch):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    monkeypatch.setattr(torch, "load", None)
    monkeypatch.setattr(pickle, "load", None)
    assert "model.safetensors" in refusal(command, folder)


def test_an_image_encoders_config_cannot_name_a_file_to_unpickle(command, checkpoint, tmp_path, monkeypatch):
    folder = shutil.copytree(checkpoint("imgbert"), tmp_path / "model")
    torch.save({}, folder / "weights.pth")
    config = json.loads((folder / "config.json").read_text())
    config["image_encoder"]["model_args"]["checkpoint_path"] = str(folder / "weights.pth")
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(torch, "load", None)
    assert "checkpoint_path" in refusal(command, folder)


def test_no_model_asks_for_kernels_from_the_hub(folder, tiny):
    """Transformers would fetch them on the move to a GPU, which fails offline."""
    models = [load_checkpoint(folder).model, text_encoder(tiny["text_model"]), Captioner(tiny["captioner"]).model]
    assert not any(getattr(module, "use_kernels", False) for model in models for module in model.modules())


@pytest.mark.parametrize("system", ["imgbert", "fusion"])
@pytest.mark.parametrize("chosen", ["none", "ieee", "tf32"])  # `TrainingArguments(tf32=...)` sets the last two.
def test_convolutions_are_not_rounded_to_tf32(system, chosen, checkpoint, monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", chosen)
    convolutions, seen = torch.backends.cudnn.conv, []
    before, encoder = convolutions.fp32_precision, load_checkpoint(checkpoint(system)).model.image_encoder
    encoder.encoder.register_forward_pre_hook(lambda *_: seen.append(convolutions.fp32_precision))
    encoder(torch.zeros(1, 3, 32, 32))
    assert (seen, convolutions.fp32_precision) == (["ieee"], before)


@pytest.mark.parametrize("umask", [0o027, 0o077])
def test_every_file_has_the_mode_of_the_umask(umask, folder, tmp_path):
    loaded, before = load_checkpoint(folder), os.umask(umask)
    try:
        save_checkpoint(loaded, tmp_path / "saved" / "whole")
        if isinstance(loaded.model, MemeModel):
            loaded.model.save_pretrained(tmp_path / "saved" / "model")
    finally:
        os.umask(before)
    files = [file for file in (tmp_path / "saved").rglob("*") if file.is_file()]
    assert {file.stat().st_mode & 0o777 for file in files} == {0o666 & ~umask}


@pytest.mark.parametrize("tensors", [{"new": torch.ones(1)}, {}])
def test_what_a_killed_write_left_goes_with_the_next(tensors, tmp_path, monkeypatch):
    file = tmp_path / "memory.safetensors"
    write_tensors(file, {"old": torch.ones(1)})
    with monkeypatch.context() as killed:  # Neither the last step nor the clearing up takes place.
        killed.setattr(Path, "replace", lambda *_: None)
        killed.setattr(shutil, "rmtree", lambda *_, **__: None)
        write_tensors(file, {"lost": torch.ones(1)})
    assert list(read_tensors(file)) == ["old"]
    write_tensors(file, tensors)
    assert list(tmp_path.iterdir()) == [file] * len(tensors)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_loaded_memory_leaves_its_file_free_to_be_replaced(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("fusion"), tmp_path / "model")
    model = load_checkpoint(folder).model
    assert len(model.memory)
    assert str(folder / "memory.safetensors") not in Path("/proc/self/maps").read_text()
