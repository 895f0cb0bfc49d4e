import errno
import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import hateful_memes
from hateful_memes import UserError, train
from hateful_memes.checkpoint import folder as checkpoints
from hateful_memes.data.columns import memes_of
from hateful_memes.data.demo import LABEL_COLUMNS
from hateful_memes.features import cached
from hateful_memes.models.meme import Meme
from hateful_memes.runtime import hardware
from hateful_memes.runtime.files import locked
from hateful_memes.systems import pretrained
from hateful_memes.systems.settings import RECIPES, Settings
from hateful_memes.training.batches import parts_of, share_of, shuffled_batches
from hateful_memes.training.cpu_steps import cheaper_steps
from hateful_memes.training.loop import best_epoch
from hateful_memes.training.optimiser import suited_to
from tests.tiny import as_arguments


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


@pytest.fixture
def data(demo_folder, tmp_path):
    """A copy of the demo set to spoil."""
    return shutil.copytree(demo_folder, tmp_path / "data")


def load(folder, **options):
    return hateful_memes.load_memes(folder, label_columns=LABEL_COLUMNS, **options)


def test_a_seed_reproduces_a_run(demo_memes, tiny, checkpoint, tmp_path):
    train(demo_memes, "imgbert", output_dir=tmp_path / "same", **tiny)
    train(demo_memes, "imgbert", output_dir=tmp_path / "other", seed=1, **tiny)
    assert weights(tmp_path / "same") == weights(checkpoint("imgbert")) != weights(tmp_path / "other")


def test_it_learns_a_label_that_one_word_decides(demo_memes, tiny, tmp_path):
    memes = demo_memes.map(lambda row: {"text": "jazz" if row["picnic"] else "chess"})
    run = train(memes, "txtbert", task="picnic", output_dir=tmp_path, **tiny | {"epochs": 15, "learning_rate": 5e-3})
    assert run["history"][-1]["loss"] < 0.1
    assert run["held_out"]["test"]["scores"]["picnic"]["f1_micro"] == 1


def test_the_paper_recipe_stops_three_epochs_after_the_best_loss_and_keeps_it(demo_memes, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "has_bf16", lambda device: False)  # Or else each epoch is scored in bf16.
    options = tiny | {"epochs": 30, "learning_rate": 0.02}
    run = train(demo_memes, "txtbert", output_dir=tmp_path, recipe="paper", **options)
    losses = [epoch["loss"] for epoch in run["history"]]
    assert len(losses) == np.argmin(losses) + 4 < 30
    figures = run["selection"]["scores"].values()
    kept = np.mean([task["macro_roc_auc"] for task in figures if task["macro_roc_auc"] is not None])
    assert kept == pytest.approx(run["history"][np.argmin(losses)]["macro_roc_auc"])


@pytest.mark.parametrize(
    ("encoder", "options", "rate"),
    [
        ("text", {}, 1.5e-4),
        ("text", {"learning_rate": 1e-3}, 1e-3),
        ("text", {"recipe": "paper"}, 2e-5),
        ("wide", {}, 6e-5),
        ("image", {}, 6e-5),
    ],
)
def test_only_a_narrow_text_encoder_learns_faster_and_only_by_default(tiny, encoder, options, rate):
    model = (
        pretrained.image_encoder(tiny["image_model"])
        if encoder == "image"
        else pretrained.text_encoder(tiny["text_model"])
    )
    if encoder == "wide":
        model.config.hidden_size = 768
    assert suited_to(model, Settings(**options).loop).learning_rate == rate


def test_only_the_papers_recipe_starts_from_bert_base():
    def encoder(**options):
        return Settings.from_options(["txtbert"], options).text_model

    assert encoder() == "sentence-transformers/all-MiniLM-L6-v2"
    assert encoder(recipe="paper") == "google-bert/bert-base-uncased"
    assert encoder(recipe="paper", text_model="my/encoder") == "my/encoder"


def test_image_size_is_fusions_where_it_is_alone():
    alone, both = (
        Settings.from_options(systems, {"image_size": 64}) for systems in (["fusion"], ["fusion", "imgbert"])
    )
    assert (alone.image_size, alone.fusion_size, both.image_size, both.fusion_size) == (None, 64, 64, None)


def test_cheaper_steps_drop_the_same_share_and_leave_the_model_as_it_was(tiny):
    torch.manual_seed(0)
    encoder = pretrained.text_encoder(tiny["text_model"]).train()
    dropout = encoder.embeddings.dropout
    with cheaper_steps(encoder, torch.device("cpu")):
        dropped = dropout(torch.ones(100_001, 4))
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.1] * 4, abs=0.004)
    assert ("forward" in vars(dropout), encoder.config._attn_implementation) == (False, "sdpa")


def test_the_best_epoch_falls_back_on_loss_where_roc_auc_is_undefined():
    history = [{"macro_roc_auc": None, "loss": loss} for loss in (0.5, 0.3, 0.4)]
    assert best_epoch(history, RECIPES["default"]) == 1


def test_the_command_prints_labels_and_marks_selection_scores(command, demo_folder, tiny, tmp_path):
    options = ["--system", "txtbert", "--label-column", "picnic", *as_arguments(tiny | {"learning_rate": 1e-9})]
    outcome = command("train", demo_folder, "--output-dir", tmp_path, *options)
    assert outcome.status == 0
    assert "picnic: picnic 13" in outcome.err
    assert "Selection scores on val" in outcome.out
    assert "Held-out scores on test" in outcome.out
    assert "beat constant scores on picnic" in outcome.out


def test_a_diverging_loss_stops_the_run(demo_memes, tiny, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        train(demo_memes, "txtbert", output_dir=tmp_path, **tiny | {"learning_rate": 1e20})
    assert not (tmp_path / "config.json").exists()


def test_other_work_is_never_overwritten_unasked(demo_memes, tiny, checkpoint, tmp_path, data):
    folder = shutil.copytree(checkpoint("mnn-bert"), tmp_path / "run")
    before = weights(folder)
    assert train(demo_memes, "mnn-bert", output_dir=folder, **tiny)["finished"]
    with pytest.raises(UserError, match=r"epochs 2 \(now 3\)"):
        train(demo_memes, "mnn-bert", output_dir=folder, **tiny | {"epochs": 3})
    shutil.copy(data / "img/00002.png", data / "img/00001.png")
    with pytest.raises(UserError, match="other data"):
        train(load(data), "mnn-bert", output_dir=folder, **tiny)
    with pytest.raises(UserError, match="is not empty"):
        train(demo_memes, "txtbert", output_dir=data, **tiny)
    assert weights(folder) == before

    (folder / "notes.txt").write_text("mine")
    train(demo_memes, "txtbert", output_dir=folder, overwrite=True, **tiny)
    assert weights(folder) == weights(checkpoint("txtbert"))
    assert (folder / "notes.txt").read_text() == "mine"
    assert not (folder / "memory.safetensors").exists()


def test_two_runs_cannot_share_a_folder(demo_memes, tiny, tmp_path):
    with locked(tmp_path), pytest.raises(UserError, match="Another run"):
        train(demo_memes, "txtbert", output_dir=tmp_path, **tiny)


def test_a_full_disk_keeps_the_last_checkpoint_and_the_run_resumes(demo_memes, tiny, checkpoint, tmp_path, monkeypatch):
    folder = shutil.copytree(checkpoint("imgbert"), tmp_path / "run")

    def full(self, directory):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.MemeProcessor, "save_pretrained", full)
        with pytest.raises(OSError, match="No space"):
            train(demo_memes, "txtbert", output_dir=folder, overwrite=True, **tiny)
    assert hateful_memes.pipeline(folder).model.config.system == "imgbert"
    train(demo_memes, "txtbert", output_dir=folder, **tiny)
    assert weights(folder) == weights(checkpoint("txtbert"))


def test_missing_images_stop_an_image_system_before_any_work(data, tiny, tmp_path):
    (data / "img/00003.png").unlink()
    with pytest.raises(UserError, match=r"1 of 42 images are missing: .*00003.png"):
        train(load(data), "imgbert", output_dir=tmp_path / "run", **tiny)
    assert not (tmp_path / "run").exists()
    assert train(load(data), "txtbert", output_dir=tmp_path / "text", **tiny)["training_memes"] == 42
    run = train(load(data, skip_missing=True), "imgbert", output_dir=tmp_path / "run", **tiny)
    assert (run["training_memes"], run["data"]["skipped"]) == (41, 1)


def test_a_broken_held_out_image_stops_the_run_before_any_work(data, tiny, tmp_path):
    (data / "img/00060.png").write_bytes((data / "img/00060.png").read_bytes()[:900])
    with pytest.raises(UserError, match=r"1 of 60 images .* --skip-missing .*00060\.png"):
        train(load(data), "imgbert", output_dir=tmp_path / "run", **tiny)
    assert not (tmp_path / "run").exists()


def test_a_table_with_no_text_is_read_by_ocr_once(data, tiny, tmp_path, monkeypatch):
    rows = [json.loads(line) for line in (data / "train.jsonl").read_text().splitlines()[:6]]
    (data / "bare.csv").write_text("img,picnic\n" + "".join(f"{row['img']},{i % 2}\n" for i, row in enumerate(rows)))
    memes = hateful_memes.load_memes(data / "bare.csv", label_columns=["picnic"])
    train(memes, "txtrac", output_dir=tmp_path / "first", **tiny)
    texts = hateful_memes.pipeline(tmp_path / "first").model.memory.texts
    assert len(texts) == 5
    assert all(any(row["word"] in text for row in rows) for text in texts)
    monkeypatch.setattr(cached, "read_picture", None)
    train(memes, "txtrac", output_dir=tmp_path / "second", **tiny)
    assert weights(tmp_path / "first") == weights(tmp_path / "second")


def test_the_image_encoder_is_fine_tuned_and_then_frozen(checkpoint, tiny):
    def encoder(tensors):
        return {name.partition("timm_model.")[2] or name: tensor for name, tensor in tensors.items()}

    def part(system):
        tensors = load_file(checkpoint(system) / "model.safetensors")
        return encoder({name: tensor for name, tensor in tensors.items() if name.startswith("image_encoder.")})

    base, imgbert, mnn = (
        encoder(load_file(f"{tiny['image_model']}/model.safetensors")),
        part("imgbert"),
        part("mnn-bert"),
    )
    assert not torch.equal(base["features.norm5.weight"], imgbert["features.norm5.weight"])
    assert all(torch.equal(imgbert[name], mnn[name]) for name in base)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"system": "bert"}, "one of txtbert"),
        ({"task": "mood"}, "mood"),
        ({"epochs": 0}, "--epochs"),
        ({"recipe": "best"}, "recipe"),
        ({"max_fpr": 0.01}, "takes 299 memes"),
        ({"text_model": "no/such-model"}, "cannot load no/such-model"),
    ],
)
def test_mistakes_are_named(demo_memes, tiny, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        train(demo_memes, output_dir=tmp_path, **{"system": "txtbert"} | tiny | options)
    assert train(demo_memes, "txtbert", output_dir=tmp_path, **tiny)["finished"]


@pytest.mark.parametrize("seed", range(5))
def test_batches_hold_every_meme_once_and_shares_add_up(seed):
    rng = np.random.default_rng(seed)
    lengths, size, processes = rng.integers(3, 90, rng.integers(900, 2000)), int(rng.integers(2, 33)), seed + 1
    batches = shuffled_batches(lengths, size, rng)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    assert sum(len(batch) * lengths[batch].max() for batch in batches) < 1.1 * lengths.sum()
    for batch in batches:
        shares = [share_of(batch, rank, processes) for rank in range(processes)]
        assert np.mean([weight * lengths[share].mean() for share, weight in shares]) == pytest.approx(
            lengths[batch].mean()
        )


def test_long_texts_go_through_the_model_a_few_at_a_time():
    batch, cpu = list(range(32)), torch.device("cpu")
    assert parts_of(batch, [17] * 32, cpu) == [batch]
    assert parts_of(batch, [512] * 3 + [17] * 29, cpu) == [[0, 1], [2], batch[3:]]
    assert parts_of(batch, [512] * 3 + [17] * 29, torch.device("cuda")) == [batch]


def test_an_incomplete_text_model_is_refused(demo_memes, tiny, tmp_path):
    bare = shutil.copytree(tiny["text_model"], tmp_path / "bare", ignore=shutil.ignore_patterns("tok*", "vocab*"))
    with pytest.raises(UserError, match="no tokenizer files"):
        train(demo_memes, "txtbert", output_dir=tmp_path / "run", **tiny | {"text_model": bare})
    holed = shutil.copytree(tiny["text_model"], tmp_path / "holed")
    kept = {
        name: tensor.clone() for name, tensor in load_file(holed / "model.safetensors").items() if "layer.1" not in name
    }
    save_file(kept, holed / "model.safetensors")
    for system in ("txtbert", "imgbert"):
        with pytest.raises(UserError, match="lacks 16 of its weights"):
            train(demo_memes, system, output_dir=tmp_path / system, **tiny | {"text_model": holed})


def test_a_mistake_about_a_later_stage_is_found_before_the_first(demo_memes, tiny, tmp_path):
    mistakes = {"no/such-model": {"image_model": "no/such-model"}, "--image-size": {"image_size": 8}}
    mistakes["is a siglip"] = {"text_model": tiny["fusion_model"]}
    for message, options in mistakes.items():
        with pytest.raises(UserError, match=message):
            train(demo_memes, "ensemble", output_dir=tmp_path / "run", **tiny | options)
    captioned = {**demo_memes.map(lambda row: {"caption": row["word"]}), "test": demo_memes["test"]}
    with pytest.raises(UserError, match="held-out memes have none"):
        train(captioned, "captionbert", output_dir=tmp_path / "run", **tiny | {"captioner": None})
    assert not (tmp_path / "run").exists()


def test_captions_are_cached_until_the_captioner_changes(test_memes, tiny, tmp_path, monkeypatch):
    captioner, memes = shutil.copytree(tiny["captioner"], tmp_path / "captioner"), [Meme("", test_memes[0]["image"])]
    first = cached.with_captions(memes, str(captioner))
    monkeypatch.setattr(cached, "Captioner", lambda *_: lambda images: ["another"])
    assert cached.with_captions(memes, str(captioner)) == first
    (captioner / "model.safetensors").write_bytes(b"new weights")
    assert cached.with_captions(memes, str(captioner))[0].caption == "another"


def test_a_memory_is_exact_on_hardware_with_bf16(demo_memes, tiny, tmp_path, monkeypatch):
    for module in (hardware, cached):
        monkeypatch.setattr(module, "has_bf16", lambda device: True)
    train(demo_memes, "mnn-bert", output_dir=tmp_path, **tiny)
    predictions = hateful_memes.pipeline(tmp_path, precision="fp32").score(memes_of(demo_memes["train"]))
    assert min(cosine for prediction in predictions for _, cosine in prediction.neighbours) > 1 - 1e-5
