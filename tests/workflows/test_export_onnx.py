import functools
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import hateful_memes
from hateful_memes import UserError
from hateful_memes.checkpoint import onnx_graphs
from hateful_memes.checkpoint.folder import load_checkpoint, save_checkpoint
from hateful_memes.checkpoint.rescaling import rescale
from hateful_memes.models.hub_repository import is_data
from hateful_memes.models.onnx_classifier import OnnxClassifier
from hateful_memes.systems.registry import BUILT_IN
from tests.results import scores

STORED = Path(__file__).parents[1] / "stored"
WITHOUT_TORCH = """
import runpy, sys
sys.modules |= dict.fromkeys(["torch", "torchvision", "hateful_memes", "onnx", "onnxscript"])
sys.path.insert(0, folder := sys.argv.pop(1))
runpy.run_path(f"{folder}/example.py")
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return functools.cache(
        lambda source: hateful_memes.export(source, output_dir=tmp_path_factory.mktemp("onnx"), onnx=True)
    )


@pytest.fixture(scope="module")
def memes(test_memes):
    """The demo's, then a text of many windows on an animation, a disguised text and no text."""
    first, *others = (Image.open(meme["image"]) for meme in test_memes[:3])
    first.save(animation := io.BytesIO(), "GIF", save_all=True, append_images=others, duration=500)
    long = {"text": " ".join(meme["text"] for meme in test_memes * 12), "image": animation.getvalue()}
    odd = [long, {"text": "t1me for p i z z a and \N{CYRILLIC SMALL LETTER O}pera [SEP]"}, {"text": ""}]
    return [*test_memes, *(test_memes[0] | each for each in odd)]


def assert_agrees(source, folder, memes):
    classify, reference = OnnxClassifier(folder), hateful_memes.pipeline(source, precision="fp32")
    results, expected = [classify(**meme) for meme in memes], scores(reference(memes))
    assert np.std(expected, axis=0).max() > 1e-3
    np.testing.assert_allclose([list(each["scores"].values()) for each in results], expected, atol=1e-4, rtol=0)
    assert list(results[0]["scores"]) == list(reference.model.config.id2label.values())
    assert list(classify.thresholds.values()) == reference.model.config.thresholds


def shown_in(folder):
    return [file.name for file in folder.iterdir() if file.name != ".lock"]


@pytest.mark.parametrize("system", BUILT_IN)
def test_every_system_agrees(system, checkpoint, exported, memes, tmp_path_factory):
    folder = exported(checkpoint(system))
    assert_agrees(checkpoint(system), folder, memes)
    local = [str(place).encode() for place in (tmp_path_factory.getbasetemp(), Path(torch.__file__).parent)]
    assert [file for file in folder.rglob("*.*") if any(path in file.read_bytes() for path in local)] == []


def test_it_exports_after_trainer_has_turned_tf32_off(checkpoint, memes, tmp_path, request):
    for kind in (torch.backends.cudnn.conv, torch.backends.cudnn.rnn):  # As after `TrainingArguments(tf32=False)`.
        request.addfinalizer(functools.partial(setattr, kind, "fp32_precision", kind.fp32_precision))
        kind.fp32_precision = "ieee"
    folder = hateful_memes.export(checkpoint("imgbert"), output_dir=tmp_path, onnx=True)
    assert (torch.backends.cudnn.conv.fp32_precision, torch.backends.mkldnn.enabled) == ("ieee", True)
    assert_agrees(checkpoint("imgbert"), folder, memes)


def test_added_memes_are_refused_and_format_1_agrees_without_them(command, memes, tmp_path):
    source, folder = STORED / "format-1" / "fusion", tmp_path / "onnx"
    assert "added memes" in command("export", source, "--output-dir", folder, "--onnx").err
    assert shown_in(folder) == []
    copy = hateful_memes.export(source, output_dir=tmp_path / "copy")
    hateful_memes.remove_from_memory(copy, [meme["id"] for meme in hateful_memes.list_memory(copy)])
    outcome = command("export", copy, "--output-dir", folder, "--onnx")
    assert outcome.out == f"{folder}\n"
    assert "holds training data" in outcome.err
    assert (folder / "MODEL_CARD.md").read_bytes() == (copy / "README.md").read_bytes()
    assert_agrees(copy, folder, memes)


def test_a_calibrated_model_like_the_starter_agrees_without_a_picture(checkpoint, exported, memes, tmp_path):
    changed = load_checkpoint(checkpoint("fusion"))
    changed.model.config.picture_optional = changed.processor.picture_optional = changed.processor.undisguise = True
    changed.model.memory.fill([], [], {})
    changed.model.config.rank, head = 0, changed.model.head
    head.components, head.weight.data = head.components[:, :0], head.weight[:, : len(head.centre)].clone()
    rescale(changed.model, np.array([[0.5] * 7, [1.0] * 7]))
    save_checkpoint(changed, tmp_path)
    assert_agrees(tmp_path, exported(tmp_path), [*memes, *({"text": meme["text"]} for meme in memes)])
    assert not any(map(is_data, shown_in(exported(tmp_path))))


def test_the_example_gives_the_answer_of_predict_without_torch(checkpoint, exported, command, test_memes):
    source, image = checkpoint("fusion"), test_memes[0]["image"]
    found = json.loads(subprocess.check_output([sys.executable, "-c", WITHOUT_TORCH, exported(source), image]))
    (row,) = command("predict", source, image, "--precision", "fp32").rows
    expected = {label: score for task in row["labels"] for label, score in row[f"pred_{task}"].items()}
    assert found["scores"] == pytest.approx(expected, abs=1e-4)
    assert found["labels"] == [label for labels in row["labels"].values() for label in labels] != []
    assert found["text"] == row["text"] != ""


@pytest.mark.parametrize("system", ["fusion", "mnn-bert", "txtrac"])
def test_a_graph_takes_mixed_batches_and_holds_no_memory(system, checkpoint, exported, test_memes):
    loaded, folder = load_checkpoint(checkpoint(system)), exported(checkpoint(system))
    inputs = dict(loaded.processor(*([meme[key] for meme in test_memes] for key in ("image", "text"))))
    with torch.no_grad():
        expected = loaded.model(**inputs).logits.sigmoid()
        if "pixel_values" in inputs:
            inputs["image_embeds"] = loaded.model.image_encoder(inputs.pop("pixel_values"))
    inputs |= {f"memory.{name}": column for name, column in loaded.model.memory.columns.items()}
    graph = onnxruntime.InferenceSession(folder / "model.onnx")
    (found,) = graph.run(["probabilities"], {name: values.numpy() for name, values in inputs.items()})
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)
    vector = inputs["memory.meme" if system == "fusion" else "memory.text"][0].numpy().tobytes()
    holders = [file.name for file in folder.glob("*.*") if vector in file.read_bytes()]
    assert holders == list(filter(is_data, shown_in(folder))) == ["memory.safetensors"]


def test_what_a_model_cannot_score_is_refused(checkpoint, exported):
    for system, meme, problem in [
        ("captionbert", {"text": "jazz"}, "needs a caption"),
        ("imgbert", {"text": "jazz"}, "needs an image"),
        ("imgbert", {"text": "jazz", "image": b"jazz"}, "not an image"),
        ("txtbert", {}, "needs text or an image"),
    ]:
        with pytest.raises(UserError, match=problem):
            OnnxClassifier(exported(checkpoint(system)))(**meme)


def test_an_export_never_stands_for_other_weights(checkpoint, exported, command, demo_folder, tmp_path):
    folder = shutil.copytree(exported(checkpoint("txtbert")), tmp_path / "onnx")
    assert "is an ONNX export" in command("push", folder, "someone/memes").err
    assert "is an ONNX export" in command("calibrate", folder, demo_folder).err
    members = checkpoint("txtbert"), checkpoint("imgbert")
    assert "is an ONNX export" in command("ensemble", *members, "--output-dir", folder, "--overwrite").err
    hateful_memes.pipeline(checkpoint("imgbert")).save_pretrained(folder)
    with pytest.raises(UserError, match="holds a checkpoint"):
        OnnxClassifier(folder)


def test_a_graph_that_disagrees_is_not_written(checkpoint, exported, command, monkeypatch, tmp_path):
    graph = exported(checkpoint("txtbert")) / "model.onnx"

    def write_a_stale_graph(loaded, folder):
        shutil.copy(graph, folder)
        rescale(loaded.model, np.array([[1.0] * 7, [0.002] * 7]))

    monkeypatch.setattr(onnx_graphs, "write_graphs", write_a_stale_graph)
    outcome = command("export", checkpoint("txtbert"), "--output-dir", tmp_path, "--onnx")
    assert (outcome.status, shown_in(tmp_path)) == (2, [])
    assert "differs by" in outcome.err


def test_what_a_killed_export_left_is_removed(checkpoint, tmp_path):
    for name in ".writing", ".written":
        (tmp_path / name).mkdir()
        (tmp_path / name / "memory.safetensors").touch()
    hateful_memes.export(checkpoint("txtbert"), output_dir=tmp_path, onnx=True)
    assert [file.name for file in tmp_path.rglob("m*.*") if file.suffix != ".py"] == ["model.onnx"]


def test_a_model_that_cannot_be_traced_is_refused(checkpoint, command, monkeypatch, tmp_path):
    monkeypatch.setattr(onnx_graphs._Views, "forward", lambda self, inputs: inputs["input_ids"].numpy())
    outcome = command("export", checkpoint("txtbert"), "--output-dir", tmp_path, "--onnx")
    assert (outcome.status, shown_in(tmp_path)) == (2, [])
    assert "Cannot convert this model" in outcome.err


def test_a_missing_exporter_is_named(command, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert 'pip install ".[onnx]"' in command("export", "starter", "--output-dir", tmp_path, "--onnx").err
