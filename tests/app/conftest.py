import json
import shutil

import pytest


def edited_copy(source, folder, change):
    shutil.copytree(source, folder)
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def first_task_as_hate(config):
    config["tasks"][0] = {"name": "hate", "labels": ["hateful"]}
    config["id2label"]["0"], config["label2id"] = "hateful", None
    config["thresholds"] = [1e-4] + [0.99999] * 6


@pytest.fixture(scope="session")
def model(checkpoint, tmp_path_factory):
    """A tiny Fusion whose first label is `hateful`. It flags every meme as that, and none as anything else."""
    return edited_copy(checkpoint("fusion"), tmp_path_factory.mktemp("models") / "moderator", first_task_as_hate)


@pytest.fixture(scope="module")
def app(model):
    """With no store and no token."""
    from tests.app.running import running

    with running(model) as served:
        yield served


@pytest.fixture
def stocked(model, test_memes, tmp_path):
    """With a store of four memes, whose ids are 1 to 4."""
    from tests.app.running import as_inputs, running

    with running(model, as_inputs(test_memes[:4]), store=tmp_path / "store") as served:
        yield served
