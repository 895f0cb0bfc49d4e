"""The example in docs/systems.md works as a plugin."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import transformers

import hateful_memes
from hateful_memes import UserError, register_system
from hateful_memes.checkpoint.folder import read_config
from hateful_memes.models.registry import MODEL_CLASSES
from hateful_memes.runtime.plugins import load_plugins
from hateful_memes.systems import registry
from tests import test_contract
from tests.results import scores
from tests.tiny import LABELS, as_arguments

PAGE = Path(__file__).parents[2] / "docs/systems.md"


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)
    (tmp_path / "mean_pool.py").write_text(example)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("HATEFUL_MEMES_PLUGINS", "mean_pool")
    monkeypatch.setattr(registry, "_registered", {})
    load_plugins.cache_clear()
    yield
    sys.modules.pop("mean_pool", None)
    MODEL_CLASSES.pop("mean_pool", None)


def test_the_commands_take_it_and_it_keeps_the_contract(command, demo_folder, tiny, test_memes, tmp_path):
    options = [demo_folder, *LABELS, *as_arguments(tiny), "--output-dir"]
    outcome = command("benchmark", "--system", "mean-pool", *options, tmp_path / "all")
    assert "Mean pooling" in outcome.out, outcome.err
    first, child = tmp_path / "all/checkpoints/mean-pool-seed0", tmp_path / "child"
    assert command("train", "--init-from", first, *options, child).status == 0
    test_contract.test_forward_pipeline_and_command_agree("mean-pool", lambda _: child, test_memes, command, tmp_path)
    as_its_card_says = transformers.pipeline("meme-classification", model=str(child), trust_remote_code=True)
    np.testing.assert_allclose(
        scores(as_its_card_says(test_memes)), test_contract.forward(child, test_memes), atol=1e-5
    )


def test_a_variant_has_its_own_name_and_card(demo_memes, tiny, tmp_path):
    (card := tmp_path / "card.md").write_text('{% extends "card.md" %}{% block about %}All mine.{% endblock %}')
    register_system(replace(registry.BUILT_IN["txtbert"], name="mine", card=card, go_on=None))
    hateful_memes.train(demo_memes, "mine", output_dir=tmp_path / "run", **tiny)
    assert read_config(tmp_path / "run")["system"] == "mine"
    assert "All mine." in (tmp_path / "run/README.md").read_text()
    with pytest.raises(UserError, match="cannot go on"):
        hateful_memes.train(demo_memes, output_dir=tmp_path / "child", init_from=tmp_path / "run")


def test_mistakes_are_named(monkeypatch):
    for name, message in {"txtbert": "built-in", "../up": "lower-case letters"}.items():
        with pytest.raises(UserError, match=message):
            register_system(replace(registry.BUILT_IN["txtbert"], name=name))
    monkeypatch.setenv("HATEFUL_MEMES_PLUGINS", "absent_module")
    with pytest.raises(UserError, match="Cannot import the plugin 'absent_module'"):
        registry.all_systems()
