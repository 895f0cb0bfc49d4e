import json
import shlex
from threading import Event

import pytest

from hateful_memes.hub.run_uploads import RunUploads
from hateful_memes.hub.upload import check_access
from hateful_memes.workflows import train as training
from tests.hub.stand_in import Refusal, Repo
from tests.tiny import as_arguments

REPO = "your-name/memes"


@pytest.fixture
def train(command, demo_folder, tiny, tmp_path):
    options = ["--output-dir", tmp_path / "run", "--label-column", "picnic", *as_arguments(tiny)]
    return lambda system, *more: command("train", demo_folder, "--system", system, *options, *more)


def test_training_goes_on_while_its_best_epoch_uploads(train, hub, command, demo_folder, tmp_path, monkeypatch):
    uploading, trained, finish = Event(), Event(), training.mark_finished

    def hold_the_upload():
        uploading.set()
        assert trained.wait(60)

    def finish_during_the_upload(*arguments):
        assert uploading.wait(60)
        finish(*arguments)
        trained.set()

    hub.before["batch"] = hold_the_upload
    monkeypatch.setattr(training, "mark_finished", finish_during_the_upload)
    assert train("txtrac", "--push-to-hub", REPO).status == 0

    _, best, *_, final = hub.models[REPO].history.values()
    assert [json.loads(files["config.json"])["run"]["finished"] for files in (best, final)] == [False, True]
    assert [b"Unfinished" in files["README.md"] for files in (best, final)] == [True, False]
    assert best.keys() == final.keys()
    assert hub.models[REPO].private
    table = demo_folder / "test.jsonl"
    assert command("predict", REPO, table).rows == command("predict", tmp_path / "run", table).rows != []


@pytest.mark.parametrize("failing", ["store", "commit"])
def test_a_server_error_in_mid_upload_loses_nothing(failing, train, hub, command, tmp_path, monkeypatch):
    def fail():
        raise Refusal(500)

    hub.before[failing] = fail
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client waits between its retries.
    outcome = train("txtbert", "--push-to-hub", REPO, "--public")
    assert outcome.status == 1
    assert "Held-out scores" in outcome.out
    assert hub.models[REPO].files == {}

    hub.before.clear()
    assert command(*shlex.split(outcome.err.splitlines()[-1])[1:]).status == 0
    assert hub.models[REPO].files["model.safetensors"] == (tmp_path / "run" / "model.safetensors").read_bytes()
    assert "trained_on.json" not in hub.models[REPO].files


def test_refusals_come_before_training(train, hub, tmp_path, monkeypatch):
    hub.models[REPO] = Repo(private=False)
    assert "is public" in train("fusion", "--push-to-hub", REPO).err
    assert "Add --push-to-hub" in train("fusion", "--public").err
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    outcome = train("txtbert", "--push-to-hub", REPO)
    assert outcome.status == 2
    assert "token was refused" in outcome.err
    assert not (tmp_path / "run").exists()


def test_a_repository_made_public_during_the_run_gets_no_memory(checkpoint, hub):
    uploads = RunUploads(checkpoint("fusion"), check_access(REPO, holds_data=True))
    hub.models[REPO].private = False
    assert not uploads.push_final()
    assert not hub.blobs
