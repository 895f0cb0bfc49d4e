"""What holds for every registered system, a plugin's too."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoProcessor

import hateful_memes
import hateful_memes.auto
from hateful_memes.data.columns import gold_of
from hateful_memes.evaluation.scores import score_tasks
from hateful_memes.runtime.hardware import has_bf16
from hateful_memes.systems.registry import BUILT_IN, all_systems
from tests.results import scores

SYSTEMS = all_systems()
every_system = pytest.mark.parametrize("system", SYSTEMS)


def load(folder, **options):
    return AutoModelForSequenceClassification.from_pretrained(folder, **options), AutoProcessor.from_pretrained(folder)


def inputs_for(processor, memes, **options):
    images, text, caption = ([meme[key] for meme in memes] for key in ("image", "text", "caption"))
    return processor(images=images, text=text, caption=caption, return_tensors="pt", **options)


def forward(folder, memes, **options):
    model, processor = load(folder, **options)
    with torch.no_grad():
        return model(**inputs_for(processor, memes)).logits.float().sigmoid().numpy()


@every_system
def test_forward_pipeline_and_command_agree(system, checkpoint, test_memes, command, tmp_path):
    folder = checkpoint(system)
    expected = forward(folder, test_memes)
    assert expected.shape == (11, 7)
    assert expected.std(axis=0).max() > 1e-3

    results = hateful_memes.pipeline(folder, precision="fp32")(test_memes)
    np.testing.assert_allclose(scores(results), expected, atol=1e-5)
    assert [entry["label"] for entry in results[0]] == list(load(folder)[0].config.id2label.values())

    table = tmp_path / "memes.jsonl"
    table.write_text("".join(json.dumps(meme) + "\n" for meme in test_memes))
    rows = command("predict", folder, table, "--precision", "fp32").rows
    written = [[row[f"pred_{entry['task']}"][entry["label"]] for entry in results[0]] for row in rows]
    np.testing.assert_allclose(written, expected, atol=1e-5)


@every_system
def test_same_scores_alone_and_in_a_batch(system, checkpoint, test_memes):
    memes = [*test_memes[:4], {**test_memes[4], "text": ""}]
    classify = hateful_memes.pipeline(checkpoint(system), precision="fp32")
    np.testing.assert_allclose(scores(map(classify, memes)), scores(classify(memes)), atol=1e-5)


@every_system
def test_text_forms_do_not_change_scores(system, checkpoint, test_memes):
    classify = hateful_memes.pipeline(checkpoint(system), precision="fp32")
    forms = ["time for jazz caf\xe9", "TIME FOR\nJAZZ CAF\xc9", " time\xa0for  jazz cafe\u0301\r\n"]
    plain, *others = scores(classify([{**test_memes[0], "text": text} for text in forms]))
    np.testing.assert_allclose(others, [plain, plain], atol=1e-6)


@every_system
def test_reloaded_model_has_the_scores_it_was_saved_with(system, checkpoint, demo_memes):
    classify = hateful_memes.pipeline(checkpoint(system), precision="fp32")
    found = score_tasks(
        classify.tasks, scores(classify(demo_memes["test"])), gold_of(demo_memes["test"], classify.tasks)
    )
    saved = classify.model.config.run["held_out"]["test"]["scores"]
    tolerance = 0.15 if system == "fusion" and has_bf16(classify.device) else 1e-9  # Its features are then in bf16.
    for task, figures in found.items():
        assert figures["roc_auc"] == pytest.approx(saved[task]["roc_auc"], abs=tolerance)


@every_system
def test_saves_again_whole(system, checkpoint, test_memes, tmp_path):
    hateful_memes.pipeline(checkpoint(system), precision="fp32").save_pretrained(tmp_path)
    np.testing.assert_array_equal(forward(tmp_path, test_memes), forward(checkpoint(system), test_memes))


@every_system
def test_loads_in_bfloat16(system, checkpoint, test_memes):
    model, _ = load(checkpoint(system), dtype=torch.bfloat16)
    assert {parameter.dtype for parameter in model.parameters()} == {torch.bfloat16}
    difference = forward(checkpoint(system), test_memes, dtype=torch.bfloat16) - forward(checkpoint(system), test_memes)
    assert np.median(np.abs(difference)) < 0.02


@every_system
def test_checkpoint_holds_no_pickle_and_no_local_path(system, checkpoint, tmp_path_factory):
    files = [file for file in checkpoint(system).rglob("[!.]*") if file.is_file() and ".run" not in file.parts]
    assert {file.suffix for file in files} <= {".json", ".safetensors", ".py", ".md", ".txt"}
    root = str(tmp_path_factory.getbasetemp()).encode()
    # A captioner in a local folder can only be named by its path.
    assert [file.name for file in files if root in file.read_bytes()] == ["processor_config.json"] * (
        system == "captionbert"
    )


@pytest.mark.parametrize("system", ["txtbert", "captionbert"])
def test_text_systems_are_stock_classifiers(system, checkpoint, test_memes):
    meme = test_memes[0]
    classify = transformers.pipeline("text-classification", model=checkpoint(system), top_k=None)
    given = {"text": meme["text"], "text_pair": meme["caption"]} if system == "captionbert" else meme["text"]
    found = {entry["label"]: entry["score"] for entry in classify([given])[0]}
    in_order = [found[label] for label in classify.model.config.id2label.values()]
    np.testing.assert_allclose(in_order, forward(checkpoint(system), [meme])[0], atol=1e-5)


WITHOUT_THE_PACKAGE = """
import json, sys
for absent in ("hateful_memes", "rapidocr", "pillow_heif", "sentence_transformers"):
    sys.modules[absent] = None
from transformers import AutoModel, AutoModelForSequenceClassification, AutoProcessor, pipeline

folders, memes, again = json.load(sys.stdin)
results = {}
for folder in folders:
    model = AutoModelForSequenceClassification.from_pretrained(folder, trust_remote_code=True)
    processor = AutoProcessor.from_pretrained(folder, trust_remote_code=True)
    images, text, caption = ([meme[key] for meme in memes] for key in ("image", "text", "caption"))
    inputs = processor(images=images, text=text, caption=caption, return_tensors="pt")
    logits = model(**inputs).logits
    assert AutoModel.from_pretrained(folder, trust_remote_code=True)(**inputs, output_hidden_states=True).hidden_states
    pipeline("meme-classification", model=folder, trust_remote_code=True).save_pretrained(again)
    piped = pipeline("meme-classification", model=again, trust_remote_code=True)(memes)
    results[folder] = [logits.sigmoid().tolist(), [[entry["score"] for entry in result] for result in piped]]
print(json.dumps(results))
"""


def test_loads_in_a_fresh_process_without_the_package_or_the_base_models(checkpoint, test_memes, tiny, tmp_path):
    folders = [str(checkpoint(system)) for system in BUILT_IN]
    encoders = Path(tiny["text_model"]).parent
    hidden = encoders.rename(tmp_path / "hidden")
    try:
        given = json.dumps([folders, test_memes, str(tmp_path / "again")])
        process = subprocess.run(
            [sys.executable, "-c", WITHOUT_THE_PACKAGE], input=given, capture_output=True, text=True, cwd=tmp_path
        )
    finally:
        hidden.rename(encoders)
    assert process.returncode == 0, process.stderr
    assert "token_id" not in process.stderr  # SigLIP's default config would warn of its own.
    results = json.loads(process.stdout)
    for folder in folders:
        np.testing.assert_allclose(results[folder], [forward(folder, test_memes)] * 2, atol=1e-5, err_msg=folder)
