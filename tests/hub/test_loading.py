import json
import os
import re
import subprocess
import sys

import pytest
from huggingface_hub import constants
from transformers import AutoModelForSequenceClassification, AutoProcessor

import hateful_memes
from tests.hub.stand_in import READ_TOKEN, TOKEN, Refusal
from tests.results import scores

REPO = "your-name/memes"


def auto_classes(meme, **options):
    model = AutoModelForSequenceClassification.from_pretrained(REPO, **options)
    inputs = AutoProcessor.from_pretrained(REPO, **options)(meme["image"], meme["text"], return_tensors="pt")
    return model(**inputs).logits.sigmoid()[0].tolist()


def own_pipeline(meme, **options):
    return scores(hateful_memes.pipeline(REPO, precision="fp32", **options)(meme)).tolist()


every_way = pytest.mark.parametrize("load_and_score", [auto_classes, own_pipeline])


@pytest.fixture
def expected(checkpoint, test_memes):
    classify = hateful_memes.pipeline(checkpoint("fusion"), precision="fp32")
    return pytest.approx(scores(classify(test_memes[0])).tolist(), abs=1e-5)


@pytest.fixture
def options(checkpoint, hub, tmp_path, monkeypatch):
    """Fusion is in a private repository, at a revision that is no longer the newest, and nobody is logged in."""
    hateful_memes.push(checkpoint("fusion"), REPO)
    revision = hub.models[REPO].sha("main")
    hub.models[REPO].commit({})
    monkeypatch.delenv("HF_TOKEN")
    return {"revision": revision, "cache_dir": str(tmp_path / "own-cache")}


@every_way
def test_hub_options_reach_every_file(load_and_score, options, expected, hub, test_memes, tmp_path):
    with pytest.raises((OSError, ValueError)):
        load_and_score(test_memes[0], **options)
    assert load_and_score(test_memes[0], token=READ_TOKEN, **options) == expected
    assert not list((tmp_path / "hub-cache").rglob("snapshots"))

    hub.requests.clear()
    assert load_and_score(test_memes[0], local_files_only=True, **options) == expected
    assert hub.requests == []


WITHOUT_THE_PACKAGE = """
import json, sys
sys.modules["hateful_memes"] = None
from huggingface_hub import constants
from transformers import AutoModelForSequenceClassification, AutoProcessor, pipeline

repo, meme, options, tokens = json.load(sys.stdin)
cache = {"cache_dir": options.pop("cache_dir")}
results = []
for access in ({"token": tokens["read"]}, {"local_files_only": True}):
    given = {"trust_remote_code": True, **options, **access}
    model = AutoModelForSequenceClassification.from_pretrained(repo, **given, **cache)
    inputs = AutoProcessor.from_pretrained(repo, **given, **cache)(meme["image"], meme["text"], return_tensors="pt")
    classify = pipeline("meme-classification", model=repo, model_kwargs=dict(cache), **given)
    results += [model(**inputs).logits.sigmoid()[0].tolist(), [entry["score"] for entry in classify(meme)]]
classify.push_to_hub("your-name/copy", token=tokens["write"])
print(json.dumps(results))
"""


def test_hub_options_reach_every_file_of_remote_code(options, expected, hub, test_memes, tmp_path):
    towards_the_stand_in = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}
    process = subprocess.run(
        [sys.executable, "-c", WITHOUT_THE_PACKAGE],
        input=json.dumps([REPO, test_memes[0], options, {"read": READ_TOKEN, "write": TOKEN}]),
        env=os.environ | towards_the_stand_in | {"HF_HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout) == [expected] * 4
    # Transformers keeps a pipeline's code in the default cache, whatever the options.
    assert {file.suffix for file in (tmp_path / "home").glob("hub/*/snapshots/*/*")} <= {".py"}
    original, copy = hub.models[REPO].history[options["revision"]], hub.models["your-name/copy"]
    assert original.keys() - copy.files.keys() == {"README.md", "trained_on.json", "handler.py", "requirements.txt"}
    assert copy.private


@every_way
@pytest.mark.parametrize("without_memory", [False, True])
def test_works_offline_once_cached(load_and_score, without_memory, checkpoint, hub, test_memes, monkeypatch):
    hateful_memes.push(checkpoint("fusion"), REPO, without_memory=without_memory)
    online = load_and_score(test_memes[0])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load_and_score(test_memes[0]) == online


@every_way
def test_a_memory_that_did_not_download_is_not_taken_for_none(load_and_score, checkpoint, hub, test_memes, monkeypatch):
    def fail_on_the_memory():
        if hub.requests[-1].endswith("memory.safetensors"):
            raise Refusal(500)

    hateful_memes.push(checkpoint("fusion"), REPO)
    hub.before["download"] = fail_on_the_memory
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client waits between its retries.
    for local_files_only in (False, True):
        with pytest.raises((OSError, hateful_memes.UserError)):
            load_and_score(test_memes[0], local_files_only=local_files_only)


def test_a_push_during_loading_does_not_mix_two_checkpoints(checkpoint, hub, test_memes, expected):
    def push_once_the_weights_are_asked_for():
        if hub.requests[-1].endswith("model.safetensors"):
            hub.models[REPO].commit({name: files[name] for name in files.keys() - replaced})

    hateful_memes.push(checkpoint("fusion"), REPO)
    files, replaced = hub.models[REPO].files, {"memory.safetensors", "processor_config.json"}
    hub.before["download"] = push_once_the_weights_are_asked_for
    assert own_pipeline(test_memes[0]) == expected


@pytest.mark.parametrize("system", ["txtbert", "txtimgrac"])
def test_snippet_of_a_pushed_card_runs(system, checkpoint, hub):
    hateful_memes.push(checkpoint(system), REPO)
    names = {}
    exec(re.search(r"```python\n(.*?)```", hub.models[REPO].files["README.md"].decode(), re.DOTALL)[1], names)
    assert names["checkpoint"] == REPO
    local = hateful_memes.pipeline(checkpoint(system), precision="fp32")(names["meme"])
    assert scores(names["classify"](names["meme"])) == pytest.approx(scores(local), abs=1e-5)
