import json
import os
import shutil

import pytest
from huggingface_hub import ModelCard
from transformers import AutoModelForSequenceClassification

import hateful_memes
from hateful_memes import UserError, starter
from hateful_memes.checkpoint.folder import load_checkpoint, save_checkpoint
from hateful_memes.hub import upload
from hateful_memes.systems.registry import BUILT_IN
from tests.hub.stand_in import READ_TOKEN, TOKEN, Repo

REPO, MEMORY, TRAINED_ON = "your-name/memes", "memory.safetensors", "trained_on.json"


def saved_files(folder):
    names = (file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
    return {name for name in names if not name.startswith(".")}


@pytest.mark.parametrize("system", BUILT_IN)
def test_the_whole_checkpoint_goes_up_privately_and_nothing_else(system, checkpoint, hub, command, tmp_path):
    folder = shutil.copytree(checkpoint(system), tmp_path / "run")
    for stray in ("notes.md", "token", ".env", "mine.py", "mine.json", "optimizer.safetensors", ".run/config.json"):
        (folder / stray).write_text("private")
    assert command("push", folder, "memes").out == f"{REPO}\n"
    repo = hub.models[REPO]
    assert repo.private
    assert repo.files.keys() == saved_files(checkpoint(system))
    assert (MEMORY in repo.files) == BUILT_IN[system].has_memory
    assert not [name for name, content in repo.files.items() if os.fsencode(tmp_path.parent) in content]
    assert f'checkpoint = "{REPO}"\n' in repo.files["README.md"].decode()
    assert (folder / "README.md").read_bytes() == (checkpoint(system) / "README.md").read_bytes()


def test_a_captioner_given_by_a_relative_path_is_not_uploaded(demo_memes, tiny, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny["captioner"], "secret/captioner")
    options = tiny | {"captioner": "secret/captioner", "epochs": 1}
    memes = {name: split.add_column("caption", ["jazz"] * len(split)) for name, split in demo_memes.items()}
    hateful_memes.train(memes, "captionbert", output_dir="run", push_to_hub=REPO, **options)
    assert json.loads(hub.models[REPO].files["processor_config.json"])["captioner"] is None
    assert not [name for name, content in hub.models[REPO].files.items() if b"secret/" in content]


def test_a_folder_without_weights_does_not_replace_a_whole_checkpoint(checkpoint, hub, tmp_path):
    folder = shutil.copytree(checkpoint("txtbert"), tmp_path / "run")
    hateful_memes.push(folder, REPO)
    (folder / "model.safetensors").unlink()
    with pytest.raises(UserError, match="weights"):
        hateful_memes.push(folder, REPO)
    assert "model.safetensors" in hub.models[REPO].files


def test_edits_to_the_card_go_up(checkpoint, hub, tmp_path):
    folder = shutil.copytree(checkpoint("txtbert"), tmp_path / "run")
    (folder / "README.md").write_text((folder / "README.md").read_text() + "My own words.")
    hateful_memes.push(folder, REPO, public=True)
    assert hub.models[REPO].files["README.md"].endswith(b"My own words.")
    assert not hub.models[REPO].private


def test_a_memory_goes_public_only_with_consent(checkpoint, hub, command):
    refused = command("push", checkpoint("txtrac"), REPO, "--public")
    assert (refused.status, hub.requests) == (2, [])
    assert "--include-data" in refused.err

    hub.models[REPO] = Repo(private=False)
    assert "is public" in command("push", checkpoint("txtrac"), REPO).err
    assert "cannot work without" in command("push", checkpoint("txtrac"), REPO, "--without-memory").err
    assert not hub.blobs

    assert command("push", checkpoint("txtrac"), REPO, "--include-data").status == 0
    assert MEMORY in hub.models[REPO].files


def test_fusion_works_without_its_memory(checkpoint, hub, command, test_memes):
    assert command("push", checkpoint("fusion"), REPO, "--public", "--without-memory").status == 0
    card = ModelCard(hub.models[REPO].files["README.md"].decode())
    assert "without its memory" in card.text
    assert card.data.eval_results is None
    classify = hateful_memes.pipeline(REPO)
    assert (len(classify.model.memory), len(classify(test_memes[0]))) == (0, 7)
    assert (checkpoint("fusion") / MEMORY).exists()


def test_added_memes_are_data_even_without_a_memory_of_training_memes(checkpoint, hub, command, test_memes, tmp_path):
    folder = shutil.copytree(checkpoint("fusion"), tmp_path / "run", ignore=shutil.ignore_patterns(MEMORY))
    hateful_memes.add_to_memory(folder, [{**test_memes[0], "text": "a secret recipe", "labels": []}])
    assert "--include-data" in command("push", folder, REPO, "--public").err
    assert command("push", folder, REPO, "--public", "--without-memory").status == 0
    assert not [name for name, content in hub.models[REPO].files.items() if b"a secret recipe" in content]

    hateful_memes.push(folder, "your-name/private")
    (added,) = hateful_memes.list_memory(hateful_memes.export("your-name/private", output_dir=tmp_path / "back"))
    assert added["text"] == "a secret recipe"


def test_a_stale_memory_is_removed_and_its_history_stays_private(checkpoint, hub, command):
    hateful_memes.push(checkpoint("fusion"), REPO)
    repo = hub.models[REPO]
    repo.commit(repo.files | {"LICENSE": b"mine"})
    assert "earlier commits still hold" in command("push", checkpoint("fusion"), REPO, "--without-memory").err
    assert {MEMORY, "LICENSE"} & repo.files.keys() == {"LICENSE"}

    assert "history" in command("push", checkpoint("fusion"), REPO, "--without-memory", "--public").err
    assert repo.private
    hateful_memes.push(checkpoint("txtbert"), REPO, public=True, include_data=True)
    assert not repo.private
    assert repo.files.keys() == {"LICENSE", *saved_files(checkpoint("txtbert"))}


@pytest.mark.parametrize(
    ("was_private", "options", "goes_up"),
    [
        (None, [], True),
        (None, ["--public"], False),
        (None, ["--without-memory"], False),
        (None, ["--public", "--include-data"], True),
        (True, ["--public"], False),
        (False, [], False),
        (False, ["--include-data"], True),
    ],
)
def test_the_training_memes_hashes_are_data(was_private, options, goes_up, checkpoint, hub, command):
    hub.models |= {} if was_private is None else {REPO: Repo(private=was_private)}
    assert command("push", checkpoint("txtbert"), REPO, *options).status == 0
    assert (TRAINED_ON in hub.models[REPO].files) == goes_up
    assert bool(load_checkpoint(REPO).trained_on) == goes_up


def test_hashes_in_the_history_keep_a_repository_private(checkpoint, hub, command):
    hateful_memes.push(checkpoint("txtbert"), REPO)
    classify = hateful_memes.pipeline(checkpoint("txtbert"), precision="fp32")
    classify.push_to_hub(REPO)
    assert TRAINED_ON not in hub.models[REPO].files
    assert f"history holds {TRAINED_ON}" in command("push", checkpoint("txtbert"), REPO, "--public").err
    with pytest.raises(UserError, match="history"):
        classify.push_to_hub(REPO, private=False)
    assert hub.models[REPO].private


def test_hashes_that_are_public_already_are_taken_down(checkpoint, hub, command):
    hateful_memes.push(checkpoint("txtbert"), REPO, public=True, include_data=True)
    assert "earlier commits still hold" in command("push", checkpoint("txtbert"), REPO).err
    assert TRAINED_ON not in hub.models[REPO].files


def test_a_checkpoint_on_the_hub_can_be_pushed_on(checkpoint, hub):
    hateful_memes.push(checkpoint("imgbert"), REPO)
    hub.models["your-name/copy"] = Repo(private=True)
    hateful_memes.push(REPO, "your-name/copy", public=True)
    assert hub.models["your-name/copy"].files.keys() == hub.models[REPO].files.keys() - {TRAINED_ON}
    assert b'checkpoint = "your-name/copy"' in hub.models["your-name/copy"].files["README.md"]
    assert not hub.models["your-name/copy"].private


def test_a_checkpoint_on_the_hub_can_be_exported(checkpoint, hub, tmp_path):
    hateful_memes.push(checkpoint("fusion"), REPO)
    folder = hateful_memes.export(REPO, output_dir=tmp_path / "model")
    assert saved_files(folder) == hub.models[REPO].files.keys()
    assert (folder / "README.md").read_bytes() == hub.models[REPO].files["README.md"]


def test_the_starter_is_pushed_and_exported_by_its_name(checkpoint, hub, command, tmp_path, monkeypatch):
    folder = checkpoint("fusion")
    monkeypatch.setattr(starter, "resolve", lambda model, **_: str(folder if model == "starter" else model))
    assert command("push", "starter", REPO).status == 0
    assert command("export", "starter", "--output-dir", tmp_path / "copy").status == 0
    assert hub.models[REPO].files.keys() == saved_files(tmp_path / "copy") == saved_files(folder)


@pytest.mark.parametrize("token", ["", "hf_wrong", READ_TOKEN])
@pytest.mark.parametrize("exists", [False, True])
def test_a_token_that_cannot_write_is_refused(token, exists, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", token)
    hub.models |= {REPO: Repo(private=False)} if exists else {}
    with pytest.raises(UserError, match="hf auth login"):
        upload.check_access(REPO, holds_data=False)


@pytest.mark.parametrize("name", ["", "a/b/c", "my memes", "../memes"])
def test_a_malformed_name_is_refused(name, hub):
    with pytest.raises(UserError, match="Expected a repository"):
        upload.check_access(name, holds_data=False)


def test_a_snapshot_is_one_checkpoint_though_a_save_comes_between(checkpoint, tmp_path, monkeypatch):
    folder, listed = shutil.copytree(checkpoint("txtrac"), tmp_path / "run"), upload.checkpoint_files

    def list_then_save(folder):
        monkeypatch.undo()
        files = listed(folder)
        save_checkpoint(load_checkpoint(checkpoint("fusion")), folder)
        return files

    monkeypatch.setattr(upload, "checkpoint_files", list_then_save)
    with upload.snapshot(folder) as copy:
        save_checkpoint(load_checkpoint(checkpoint("txtbert")), folder)
        assert load_checkpoint(copy).model.config.system == "fusion"


@pytest.mark.parametrize("part", ["model", "pipeline"])
def test_own_push_follows_the_same_rules(part, checkpoint, hub, tmp_path):
    classify = hateful_memes.pipeline(checkpoint("mnn-bert"), precision="fp32")
    pushed = classify.model if part == "model" else classify
    hub.models["your-name/open"] = Repo(private=False)
    with pytest.raises(UserError, match="include_data=True"):
        pushed.push_to_hub(REPO, private=False)
    with pytest.raises(UserError, match="include_data=True"):
        pushed.save_pretrained(tmp_path / "open", push_to_hub=True)
    assert not hub.blobs

    pushed.save_pretrained(tmp_path / "open", push_to_hub=True, include_data=True)
    assert MEMORY in hub.models["your-name/open"].files
    pushed.push_to_hub(REPO)
    assert hub.models[REPO].private
    assert AutoModelForSequenceClassification.from_pretrained(REPO).memory.ids == classify.model.memory.ids


def test_a_model_from_the_hub_goes_back_without_its_token_or_cache_path(checkpoint, hub, tmp_path, test_memes):
    hateful_memes.push(checkpoint("fusion"), REPO)
    classify = hateful_memes.pipeline(REPO, precision="fp32", token=TOKEN, cache_dir=tmp_path / "cache")
    classify.model.push_to_hub("your-name/copy")
    classify.processor.push_to_hub("your-name/copy")
    contents = b"".join(hub.models["your-name/copy"].files.values())
    assert TOKEN.encode() not in contents
    assert os.fsencode(tmp_path) not in contents
    assert hateful_memes.pipeline("your-name/copy", precision="fp32")(test_memes) == classify(test_memes)
