import json
import pickle
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSequenceClassification

import hateful_memes
from hateful_memes import UserError
from hateful_memes.checkpoint.folder import load_checkpoint
from hateful_memes.models.captions import Captioner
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


def test_importing_the_package_is_light():
    code = "import hateful_memes, sys; assert not {'torch', 'numpy', 'transformers'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert all(getattr(hateful_memes, name) for name in hateful_memes.__all__)


def test_no_model_asks_for_kernels_from_the_hub(folder, tiny):
    """Transformers would fetch them on the move to a GPU, which fails offline."""
    models = [load_checkpoint(folder).model, text_encoder(tiny["text_model"]), Captioner(tiny["captioner"]).model]
    assert not any(getattr(module, "use_kernels", False) for model in models for module in model.modules())


def test_convolutions_are_not_rounded_to_tf32(checkpoint):
    for system in ("imgbert", "fusion"):
        encoder, seen = load_checkpoint(checkpoint(system)).model.image_encoder, []
        encoder.encoder.register_forward_pre_hook(lambda *_, seen=seen: seen.append(torch.backends.cudnn.allow_tf32))
        encoder(torch.zeros(1, 3, 32, 32))
        assert (seen, torch.backends.cudnn.allow_tf32) == ([False], True)
