import json
import re
import shutil

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import hateful_memes
from hateful_memes.checkpoint.card import model_card
from hateful_memes.checkpoint.card_templates import TEMPLATES, register_template
from hateful_memes.evaluation.formatting import MEASURES
from hateful_memes.systems.registry import BUILT_IN


@pytest.fixture
def card_with(checkpoint, tmp_path):
    """The card of a checkpoint whose config has been through `edit`."""

    def card(edit, system="txtbert"):
        folder = shutil.copytree(checkpoint(system), tmp_path / system)
        (folder / "config.json").write_text(edit((folder / "config.json").read_text()))
        return ModelCard(model_card(folder))

    return card


def in_run(**changes):
    def edit(text):
        config = json.loads(text)
        return json.dumps(config | {"run": config["run"] | changes})

    return edit


@pytest.mark.parametrize("system", BUILT_IN)
def test_card_has_the_runs_results_and_none_of_its_memes(system, checkpoint, demo_memes, tmp_path_factory):
    card = ModelCard.load(checkpoint(system) / "README.md")
    run = json.loads((checkpoint(system) / "config.json").read_text())["run"]
    found = {(r.dataset_split, r.dataset_config, r.metric_type): r for r in card.data.eval_results}
    held_out = found["test", "theme", "macro_roc_auc"]
    assert held_out.metric_value == round(run["held_out"]["test"]["scores"]["theme"]["macro_roc_auc"], 4)
    chose = "cross-validation of train" if run.get("calibration") else "val"
    assert {split for split, *_ in found} == {chose, "val", "test"}
    assert all(("selection" in result.metric_name) == (split == chose) for (split, *_), result in found.items())
    assert (TEMPLATES / f"{system}.md").is_file()
    assert card.data.base_model is None
    assert "Unfinished" not in card.text
    assert "| theme | constant | 11 | 0.500 |" in card.text
    assert ("## Memory" in card.text) == (checkpoint(system) / "memory.safetensors").exists()
    assert str(tmp_path_factory.getbasetemp()) not in card.content
    assert not [text for text in demo_memes["train"]["text"] if text and text in card.content]


@pytest.mark.parametrize("system", ["txtbert", "captionbert", "fusion"])
def test_snippet_runs_in_the_checkpoints_folder(system, checkpoint, monkeypatch):
    monkeypatch.chdir(checkpoint(system))
    names = {}
    exec(re.search(r"```python\n(.*?)```", (checkpoint(system) / "README.md").read_text(), re.DOTALL)[1], names)
    expected = hateful_memes.pipeline(".", precision="fp32")(names["meme"])
    assert names["classify"](names["meme"]) == [pytest.approx(entry, abs=1e-5) for entry in expected]


@pytest.mark.parametrize(("system", "tag"), [("txtbert", "text-classification"), ("imgbert", "image-classification")])
def test_card_names_its_task_and_the_packages_to_install(system, tag, checkpoint):
    card = ModelCard.load(checkpoint(system) / "README.md")
    assert re.search('^pip install .*"transformers>=', card.text, re.MULTILINE)
    assert card.data.pipeline_tag == tag
    assert "| macro ROC AUC | recall | precision | false-positive rate | micro ROC AUC |" in card.text


def test_only_hub_ids_are_base_models(card_with):
    card = card_with(in_run(base_models=["google-bert/bert-base-uncased", "cc.en.300.vec.gz"]))
    assert card.data.base_model == ["google-bert/bert-base-uncased"]
    assert "cc.en.300.vec.gz" in card.text


def test_a_record_names_a_template_from_outside_the_package(card_with, tmp_path):
    (tmp_path / "own.md").write_text('{% extends "card.md" %}{% block about %}{{ run.details.motto }}{% endblock %}')
    register_template("picnic-net", tmp_path / "own.md")
    sources = [{"name": "spring"}, {"name": "summer"}]
    card = card_with(in_run(card="picnic-net", motto="Bring cake.", parent="starter", sources=sources))
    assert all(line in card.text for line in ("Bring cake.", "Started from: starter", "Data: spring, summer, 42"))


def test_a_record_cannot_name_a_file_as_its_template(card_with):
    assert "# TxtBERT meme classifier" in card_with(in_run(card="../README")).text


def test_unfinished_run_is_marked(card_with):
    card = card_with(in_run(finished=False, held_out={}))
    assert "Unfinished run" in card.text
    assert {result.dataset_split for result in card.data.eval_results} == {"val"}


def test_undefined_figures_stay_out_of_the_metadata(card_with):
    card = card_with(lambda text: re.sub(r'"macro_roc_auc": [\d.]+', '"macro_roc_auc": null', text))
    assert {result.metric_type for result in card.data.eval_results} == MEASURES.keys() - {"macro_roc_auc"}
    assert "| this model | 11 | undefined |" in card.text


def test_false_positive_bounds_are_stated(card_with):
    card = card_with(in_run(max_fpr=0.05, fpr_upper_bounds=[0.0432] * 7))
    assert "at most 5.00%" in card.text
    assert card.text.count("| 4.32% |") == 7


def test_fusion_states_the_prevalence_it_assumed(checkpoint, demo_memes):
    calibration = (checkpoint("fusion") / "README.md").read_text().partition("Assumed prevalence")[2]
    assert f"| picnic | picnic | {sum(demo_memes['train']['picnic']) / 42:.2%} |" in calibration


def test_users_names_stay_text(card_with):
    name = "<b>a</b> | [b](c) {{ 1 }}: `d`"
    card = card_with(lambda text: re.sub(r'"(theme|leafy|memes(?=",))"', json.dumps(name), text))
    page = MarkdownIt().enable("table").render(card.text)
    assert "<td>&lt;b&gt;a&lt;/b&gt; | [b](c) {{ 1 }}: `d`</td>" in page
    assert "<b>" not in page
    assert name in {result.dataset_config for result in card.data.eval_results}


def test_joined_models_get_a_card_without_results(checkpoint, tmp_path):
    hateful_memes.ensemble([checkpoint("txtbert"), checkpoint("imgbert")], tmp_path)
    card = ModelCard.load(tmp_path / "README.md")
    assert card.data.eval_results is None
    assert "The members are txtbert, imgbert." in card.text
    assert "no thresholds were chosen" in card.text
