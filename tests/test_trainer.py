"""Every system under Transformers' own `Trainer`, from an exported data set to the commands."""

import functools
import json
import re
import shutil
import sys
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, Trainer, TrainerCallback, TrainingArguments

import hateful_memes
from hateful_memes import MemeCollator, UserError
from hateful_memes.checkpoint.folder import read_config
from hateful_memes.data.columns import gold_of
from hateful_memes.hub.export import export_dataset
from hateful_memes.models.encoders import Frozen
from hateful_memes.workflows.evaluate import evaluate
from tests.results import scores
from tests.test_contract import SYSTEMS, every_system, forward, inputs_for, load
from tests.test_stored import STORED

TRAINABLE = [name for name in SYSTEMS if SYSTEMS[name].model_type != "meme_mnn"]
trainable_systems = pytest.mark.parametrize("system", TRAINABLE)


@pytest.fixture(scope="module")
def export(demo_memes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports") / "my-export"
    captioned = {
        name: split.add_column("caption", ["a little jazz"] * len(split)) for name, split in demo_memes.items()
    }
    export_dataset(captioned, folder)
    return folder


@pytest.fixture(scope="module")
def memes(export):
    return datasets.load_dataset(str(export), "all")


def trainer_for(folder, memes, output_dir, **options):
    model, processor = load(folder)
    collate = MemeCollator(model, processor, memes["train"].features)
    defaults = {"max_steps": 2, "learning_rate": 1e-2, "use_cpu": True, "remove_unused_columns": False}
    arguments = TrainingArguments(output_dir, **defaults | {"disable_tqdm": True, "save_strategy": "no"} | options)
    return Trainer(
        model, arguments, collate, memes["train"], processing_class=processor, compute_metrics=collate.compute_metrics
    )


@pytest.fixture(scope="module")
def tuned(checkpoint, memes, tmp_path_factory):
    """`tuned(system)` is a `Trainer` that has trained, and has saved `checkpoint-1`, `checkpoint-2` and `final`."""

    @functools.cache
    def trained(system):
        folder = tmp_path_factory.mktemp("tuned")
        trainer = trainer_for(checkpoint(system), memes, folder, save_strategy="steps", save_steps=1)
        trainer.train()
        trainer.save_model(folder / "final")
        return trainer, folder

    return trained


def assert_withdrawn(config):
    assert set(config["thresholds"]) == {0.5}
    assert config["run"]["trained_elsewhere"]
    assert config["run"]["unchosen_thresholds"] == [task["name"] for task in config["tasks"]]
    assert not {"selection", "held_out", "calibration", "calibrated", "max_fpr", "history"} & set(config["run"])


@trainable_systems
def test_training_changes_no_frozen_encoder_and_resumes(system, tuned, checkpoint, memes, tmp_path):
    trainer, folder = tuned(system)
    before, after = load(checkpoint(system))[0].state_dict(), trainer.model.state_dict()
    frozen = tuple(f"{name}." for name, module in trainer.model.named_modules() if isinstance(module, Frozen))
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed
    assert not [name for name in changed if name.startswith(frozen)]

    resumed = trainer_for(checkpoint(system), memes, tmp_path)
    resumed.train(resume_from_checkpoint=str(folder / "checkpoint-1"))
    torch.testing.assert_close(resumed.model.state_dict(), after)


@every_system
def test_the_trainers_figures_are_those_of_the_commands(system, tuned, checkpoint, memes, export, tmp_path):
    if system in TRAINABLE:
        trainer, folder = tuned(system)[0], tuned(system)[1] / "final"
    else:
        trainer, folder = trainer_for(checkpoint(system), memes, tmp_path), checkpoint(system)
    found, classify = trainer.predict(memes["test"]), hateful_memes.pipeline(folder, precision="fp32")
    np.testing.assert_allclose(torch.tensor(found.predictions).sigmoid(), scores(classify(memes["test"])), atol=1e-5)
    np.testing.assert_array_equal(found.label_ids, gold_of(memes["test"], classify.tasks))
    expected = evaluate(folder, export, precision="fp32")["test"]
    for task, figures in expected.items():
        for name in ("macro_roc_auc", "roc_auc", "f1_micro"):
            assert found.metrics[f"test_{task}_{name}"] == pytest.approx(figures[name])
    assert found.metrics["test_macro_roc_auc"] == pytest.approx(
        np.mean([x["macro_roc_auc"] for x in expected.values()])
    )


@trainable_systems
def test_what_it_saves_has_no_old_figures_and_opens_in_the_commands(system, tuned, export, command, tmp_path):
    folder = tuned(system)[1]
    for name in ("checkpoint-1", "final"):
        assert_withdrawn(json.loads((folder / name / "config.json").read_text()))
    predicted = command("predict", folder / "checkpoint-1", export, "--on", "test")
    assert (predicted.status, len(predicted.rows)) == (0, 11)
    assert "changed outside" in predicted.err
    assert command("export", folder / "final", "--output-dir", tmp_path / "copy").status == 0
    card = (tmp_path / "copy/README.md").read_text()
    assert "earlier scores do not describe them" in card
    assert "model-index" not in card


@pytest.mark.parametrize("system", ["txtbert", "fusion"])
def test_saved_over_the_original_it_keeps_no_card_and_can_be_calibrated(
    system, tuned, checkpoint, export, command, tmp_path
):
    folder = shutil.copytree(checkpoint(system), tmp_path / "model")
    card = (folder / "README.md").read_text()
    tuned(system)[0].save_model(folder)
    assert_withdrawn(read_config(folder))
    assert [file.read_text() for file in folder.glob("README*")] == [card]
    assert not (folder / "README.md").exists()

    assert command("calibrate", folder, export, "--on", "test").status == 0
    config = read_config(folder)
    assert config["run"]["calibrated"]
    assert set(config["thresholds"]) != {0.5}
    assert "cannot tell them from new ones" in command("evaluate", folder, export).err


def test_a_readme_that_is_not_our_card_stays(tuned, tmp_path):
    (tmp_path / "README.md").write_text("My project")
    tuned("txtbert")[0].save_model(tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.glob("README*")} == {"README.md": "My project"}


def test_a_run_whose_weights_were_replaced_is_not_taken_for_done(tuned, checkpoint, demo_memes, tiny, tmp_path):
    folder = shutil.copytree(checkpoint("txtbert"), tmp_path / "model")
    tuned("txtbert")[0].save_model(folder)
    with pytest.raises(UserError, match="changed after it"):
        hateful_memes.train(demo_memes, "txtbert", output_dir=folder, **tiny)


def test_calibration_leaves_out_the_split_that_the_trainer_may_have_had(tuned, memes, export):
    found = hateful_memes.calibrate(tuned("txtbert")[1] / "final", export, dry_run=True)
    assert found["memes"] == len(memes["val"])


def test_a_tuned_model_takes_added_memes_and_its_children_know_of_the_unrecorded_ones(
    tuned, demo_memes, test_memes, tmp_path, caplog
):
    folder = shutil.copytree(tuned("fusion")[1] / "final", tmp_path / "model")
    classify = hateful_memes.pipeline(folder)
    hateful_memes.add_to_memory(classify, [{**test_memes[0], "labels": ["golden"]}])
    assert "match" in classify(test_memes[0])[0]
    record = hateful_memes.train(demo_memes, output_dir=tmp_path / "child", init_from=folder)
    assert record["trained_elsewhere"]
    assert "memes that were not recorded" in caplog.text
    assert "Held-out" in (tmp_path / "child/README.md").read_text()


def test_a_stock_classifier_that_is_changed_and_saved_alone_is_noticed(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("txtbert"), tmp_path / "model")
    model = AutoModelForSequenceClassification.from_pretrained(checkpoint("txtbert"))
    model.classifier.bias.data *= 1 + 1e-6  # Less than bf16 can show.
    model.save_pretrained(folder)
    files = {file: file.read_bytes() for file in folder.glob("*.*") if file.is_file()}
    assert_withdrawn(read_config(folder))
    assert_withdrawn(hateful_memes.pipeline(folder).model.config.to_dict())
    assert "Held-out" not in (hateful_memes.export(folder, output_dir=tmp_path / "copy") / "README.md").read_text()
    assert files == {file: file.read_bytes() for file in folder.glob("*.*") if file.is_file()}


@pytest.mark.parametrize("system", ["captionbert", "fusion"])
def test_a_checkpoint_of_format_1_trains_and_loses_its_figures(system, memes, tmp_path):
    trainer = trainer_for(STORED / "format-1" / system, memes, tmp_path)
    trainer.train()
    trainer.save_model()
    assert_withdrawn(read_config(tmp_path))


def test_a_memory_edit_keeps_no_outdated_card_of_format_1(memes, test_memes, tmp_path):
    (tmp_path / "README.md").write_text("A meme-classification model with old scores")
    trainer = trainer_for(STORED / "format-1/fusion", memes, tmp_path)
    trainer.train()
    trainer.save_model()
    hateful_memes.add_to_memory(tmp_path, [{**test_memes[0], "labels": []}])
    assert "earlier scores do not describe them" in (tmp_path / "README.md").read_text()
    assert [file.read_text()[-10:] for file in tmp_path.glob("README.outdated-*")] == ["old scores"]


@every_system
@pytest.mark.parametrize("dtype", ["auto", "bfloat16", "float16"])
def test_loading_and_saving_withdraws_nothing(system, dtype, checkpoint, tmp_path):
    for part in load(checkpoint(system), dtype=dtype):
        part.save_pretrained(tmp_path, max_shard_size="20KB")
    before, after = read_config(checkpoint(system)), read_config(tmp_path)
    assert (after["thresholds"], after["run"]) == (before["thresholds"], before["run"])
    assert after["run"]["held_out"]


@pytest.mark.parametrize("system", ["mnn-base", "mnn-bert"])
def test_mnn_says_that_it_has_nothing_to_train(system, checkpoint, memes, tmp_path):
    with pytest.raises(UserError, match=r"no weights that train.*--init-from"):
        trainer_for(checkpoint(system), memes, tmp_path).train()


@pytest.mark.parametrize("system", ["txtrac", "fusion"])
def test_the_encoders_of_a_memory_cannot_be_trained(system, checkpoint, memes, tmp_path):
    trainer = trainer_for(checkpoint(system), memes, tmp_path)
    trainer.model.requires_grad_(True)
    with pytest.raises(UserError, match="stay frozen"):
        trainer.train()


@pytest.mark.parametrize("system", ["mnn-bert", "txtrac", "txtimgrac", "fusion"])
def test_no_training_meme_finds_itself(system, checkpoint, memes):
    model, processor = load(checkpoint(system))
    rows = list(memes["train"])
    batch = MemeCollator(model, processor, memes["train"].features)(rows)
    del batch["labels"]

    def finds_itself():
        found = model(**batch).neighbours.tolist()
        return [row["id"] in [model.memory.ids[each] for each in own] for row, own in zip(rows, found, strict=True)]

    assert any(finds_itself())
    model.train()
    assert not any(finds_itself())


@pytest.mark.parametrize("system", ["txtbert", "imgbert"])
def test_an_unlabelled_task_adds_nothing_to_the_loss(system, checkpoint, memes):
    model, processor = load(checkpoint(system))
    collate = MemeCollator(model, processor, memes["train"].features)
    first, *_ = collate.tasks
    batch = collate([{**row, first.name: None} for row in memes["test"]])
    known = batch["labels"].isfinite()
    assert known.all(0).tolist() == known.any(0).tolist() == [i >= len(first.labels) for i in range(7)]
    output = model(**batch)
    (gradient,) = torch.autograd.grad(output.loss, output.logits)
    assert (gradient != 0).equal(known)
    assert gradient.isfinite().all()
    assert collate([{**memes["test"][0], **dict.fromkeys(collate.classes)}])["labels"].isnan().all()


@pytest.mark.parametrize("system", ["txtbert", "fusion"])
def test_accumulated_gradients_are_the_whole_batchs(system, checkpoint, memes, tmp_path):
    def weights(**batches):
        options = {"optim": "sgd", "max_grad_norm": 0, "max_steps": 1, "learning_rate": 1.0}
        trainer = trainer_for(checkpoint(system), memes, tmp_path, **options, **batches)
        unlabelled = {trainer.data_collator.tasks[0].name: None}
        trainer.train_dataset = [row | unlabelled if i % 3 else row for i, row in enumerate(memes["train"])]
        trainer.model.train = lambda *_: trainer.model  # No dropout.
        trainer.train()
        return trainer.model.state_dict()

    torch.testing.assert_close(weights(per_device_train_batch_size=4, gradient_accumulation_steps=2), weights())


def test_train_learns_after_a_trainer_was_interrupted(checkpoint, memes, demo_memes, tiny, tmp_path):
    class Interrupt(TrainerCallback):
        def on_substep_end(self, *_, **__):
            raise KeyboardInterrupt

    trainer = trainer_for(checkpoint("txtbert"), memes, tmp_path, gradient_accumulation_steps=2)
    trainer.add_callback(Interrupt)
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    hateful_memes.train(demo_memes, "txtbert", output_dir=tmp_path / "run", **tiny)
    torch.testing.assert_close(load(tmp_path / "run")[0].state_dict(), load(checkpoint("txtbert"))[0].state_dict())


def test_several_gpus_in_one_process_say_what_to_do(checkpoint, monkeypatch):
    copies = lambda tensors, devices, *_, **__: [tensors] * len(devices)  # noqa: E731
    monkeypatch.setattr(sys.modules["torch.nn.parallel.replicate"], "_broadcast_coalesced_reshape", copies)
    with pytest.raises(UserError, match="torchrun"):
        torch.nn.parallel.replicate(load(checkpoint("fusion"))[0], [0, 1])


def test_labels_are_matched_by_name(checkpoint, demo_memes, caplog):
    model, processor = load(checkpoint("txtbert"))
    test = demo_memes["test"]
    expected = MemeCollator(model, processor, test.features)(list(test))["labels"]
    column, names = next((k, v.feature.names) for k, v in test.features.items() if isinstance(v, datasets.List))
    other = ["unheard of", *names[::-1]]
    features = datasets.Features(test.features | {column: datasets.List(datasets.ClassLabel(names=other))})
    rows = [{**row, column: [other.index(names[index]) for index in row[column]]} for row in test]
    assert MemeCollator(model, processor, features)(rows)["labels"].equal(expected)
    assert "no output for unheard of" in caplog.text
    with pytest.raises(UserError, match="some of the model's labels"):
        MemeCollator(model, processor, datasets.Features(spam=datasets.ClassLabel(names=["ham", "spam"])))

    assert "count as false" not in caplog.text
    MemeCollator(model, processor, datasets.Features({column: datasets.List(datasets.ClassLabel(names=names[1:]))}))
    assert f"no label {names[0]}, so those count as false" in caplog.text
    apart = datasets.Features({f"is_{name}": datasets.ClassLabel(names=["no", name]) for name in names})
    with pytest.raises(UserError, match="in one column"):  # They would all be NaN, and nothing would be learnt.
        MemeCollator(model, processor, apart)


def test_default_arguments_say_what_to_pass(checkpoint, memes, tmp_path):
    for data in memes, {"train": list(memes["train"])}:
        trainer = trainer_for(checkpoint("txtbert"), memes, tmp_path, remove_unused_columns=True)
        trainer.train_dataset = data["train"]
        with pytest.raises(ValueError, match="remove_unused_columns=False"):
            trainer.train()


def test_long_texts_missing_captions_and_undecoded_pictures(checkpoint, memes, caplog):
    model, processor = load(checkpoint("captionbert"))
    rows = memes["test"].cast_column("image", datasets.Image(decode=False)).remove_columns("caption")
    collate = MemeCollator(model, processor, rows.features)
    expected = scores(hateful_memes.pipeline(checkpoint("captionbert"), precision="fp32")([rows[0]]))
    np.testing.assert_allclose(model(**collate([rows[0]])).logits.sigmoid().detach(), expected, atol=1e-5)
    assert collate([{**rows[0], "text": "jazz " * 500}])["input_ids"].shape == (1, processor.max_length)
    assert "first window" in caplog.text


def test_rows_of_tensors_give_the_same_batch(checkpoint, memes):
    collate = MemeCollator(*load(checkpoint("fusion")), memes["val"].features)
    torch.testing.assert_close(collate(list(memes["val"].with_format("torch"))), collate(list(memes["val"])))


def test_memes_with_and_without_a_picture_share_a_batch(checkpoint, memes):
    model, processor = load(checkpoint("fusion"))
    collate = MemeCollator(model, processor, memes["test"].features)
    rows = [memes["test"][0], {**memes["test"][1], "image": None}]
    with pytest.raises(UserError, match="Expected a picture"):
        collate(rows)
    model.config.picture_optional = processor.picture_optional = True
    alone = torch.cat([model(**collate([row])).logits for row in rows])
    torch.testing.assert_close(model(**collate(rows)).logits, alone, atol=1e-4, rtol=0)


@trainable_systems
@pytest.mark.filterwarnings("ignore::FutureWarning")  # Newer releases call it activation checkpointing.
def test_gradient_checkpointing_gives_the_same_training(system, tuned, checkpoint, memes, tmp_path):
    trainer = trainer_for(checkpoint(system), memes, tmp_path, gradient_checkpointing=True)
    trainer.train()
    assert any(getattr(module, "gradient_checkpointing", False) for module in trainer.model.modules())
    torch.testing.assert_close(trainer.model.state_dict(), tuned(system)[0].model.state_dict())


@every_system
def test_auto_model_gives_hidden_states_of_every_token(system, checkpoint, test_memes):
    classifier, processor = load(checkpoint(system))
    inputs = inputs_for(processor, test_memes)
    output = classifier(**inputs, output_hidden_states=True, return_dict=True)
    np.testing.assert_allclose(output.logits.sigmoid().detach(), forward(checkpoint(system), test_memes), atol=1e-5)
    assert classifier(**inputs).hidden_states is None
    assert len(output.hidden_states) == (1 if system == "mnn-base" else 3)
    ((batch, length, _),) = {state.shape for state in output.hidden_states}
    assert batch == 11
    assert length >= inputs["input_ids"].shape[1]
    model = AutoModel.from_pretrained(checkpoint(system), output_hidden_states=True)
    torch.testing.assert_close(model(**inputs).hidden_states, output.hidden_states)


def test_the_example_in_the_docs_runs(checkpoint, export, command, tmp_path, monkeypatch):
    shutil.copytree(checkpoint("fusion"), tmp_path / "my-model")
    shutil.copytree(export, tmp_path / "my-export")
    monkeypatch.chdir(tmp_path)
    page, names = (Path(__file__).parents[1] / "docs/trainer.md").read_text(), {}
    for snippet in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(snippet, names)
    assert 0 < names["figures"]["eval_macro_roc_auc"] <= 1
    assert_withdrawn(read_config("runs/tuned"))
