"""Checkpoints that a release wrote must open, with the same scores, in every later one.

Never change the files of a released format. For a new format, store a new set:

    HATEFUL_MEMES_STORE=1 pytest tests/test_stored.py -k store_this_format
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hateful_memes
from hateful_memes.models.config import FORMAT_VERSION
from hateful_memes.models.registry import MODEL_CLASSES

STORED = Path(__file__).with_name("stored")
SYSTEMS = ("captionbert", "imgbert", "mnn-base", "txtrac", "ensemble", "fusion")


def picture(seed):
    return Image.fromarray(np.arange(seed, seed + 4 * 4 * 3 * seed, seed).astype(np.uint8).reshape(4, 4, 3)).resize(
        (48, 48)
    )


MEMES = [
    {"image": picture(37), "text": "time for pizza all weekend long", "caption": "a little jazz"},
    {"image": picture(11), "text": "We love OPERA", "caption": "cake"},
    {"image": picture(90), "text": "chess as usual", "caption": ""},
]


def scores(folder):
    return [[entry["score"] for entry in result] for result in hateful_memes.pipeline(folder, precision="fp32")(MEMES)]


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/*/")), ids=lambda folder: str(folder.relative_to(STORED)))
def test_a_stored_checkpoint_gives_its_scores(folder):
    np.testing.assert_allclose(scores(folder), json.loads((folder / "expected.json").read_text()), atol=1e-4)


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/*/")), ids=lambda folder: str(folder.relative_to(STORED)))
def test_a_stored_checkpoint_keeps_its_thresholds_and_figures(folder):
    stored, config = json.loads((folder / "config.json").read_text()), hateful_memes.pipeline(folder).model.config
    assert (config.thresholds, config.run) == (stored["thresholds"], stored["run"])


def test_every_model_class_is_stored_in_this_format():
    stored = {
        json.loads(file.read_text())["model_type"] for file in STORED.glob(f"format-{FORMAT_VERSION}/*/config.json")
    }
    assert stored == {"bert", *MODEL_CLASSES}


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/fusion")), ids=lambda folder: folder.parent.name)
def test_a_stored_added_meme_keeps_its_label(folder):
    (added,) = hateful_memes.list_memory(folder)
    assert (added["text"], added["labels"]) == ("chess as usual", ["golden"])


@pytest.mark.skipif("HATEFUL_MEMES_STORE" not in os.environ, reason="it writes the stored checkpoints")
@pytest.mark.parametrize("system", SYSTEMS)
def test_store_this_format(system, checkpoint):
    folder = STORED / f"format-{FORMAT_VERSION}" / system
    shutil.copytree(checkpoint(system), folder, ignore=shutil.ignore_patterns("*.py", "*.md", "requirements.txt", ".*"))
    settings = json.loads((folder / "processor_config.json").read_text()) | {"captioner": None}  # It is a local path.
    (folder / "processor_config.json").write_text(json.dumps(settings, indent=2))
    if system == "fusion":
        hateful_memes.add_to_memory(folder, [{**MEMES[2], "labels": ["golden"]}])
    (folder / "expected.json").write_text(json.dumps(scores(folder)))
    assert np.std(scores(folder), axis=0).max() > 1e-3
