import datasets
import evaluate
import numpy as np

import hateful_memes
from hateful_memes.data.columns import gold_of
from hateful_memes.evaluation.scores import score_tasks
from hateful_memes.models.labels import WOAH_TASKS
from tests.data.samples import write_release, write_woah
from tests.hub.stand_in import Repo

REPO = "your-name/memes"


def test_an_export_is_loaded_and_trained_on_by_its_id(demo_folder, demo_memes, tiny, hub, command, tmp_path):
    export = ["data", "export", demo_folder, "--output-dir", tmp_path / "export", "--push-to-hub", REPO]
    assert command(*export, "--label-column", "picnic").status == 0
    assert command(*export, "--label-column", "theme", "--overwrite").status == 0
    assert hub.datasets[REPO].private
    assert len(hub.datasets[REPO].files) == 1 + len(demo_memes)
    assert f'load_dataset("{REPO}"' in hub.datasets[REPO].files["README.md"].decode()

    loaded = datasets.load_dataset(REPO, "theme")["test"]
    assert list(loaded["text"]) == list(demo_memes["test"]["text"])
    assert loaded[0]["image"].size == demo_memes["test"][0]["image"].size
    run = hateful_memes.train(hateful_memes.load_memes(REPO), "txtbert", output_dir=tmp_path / "run", **tiny)
    assert run["held_out"]["test"]["scores"]["theme"]["memes"] == 11


def test_an_export_goes_public_only_with_consent(demo_folder, hub, command, tmp_path):
    export = ["data", "export", demo_folder, "--label-column", "picnic", "--output-dir", tmp_path / "export"]
    hub.datasets[REPO] = Repo(private=False)
    assert "--include-data" in command(*export, "--push-to-hub", REPO).err
    assert "--include-data" in command(*export, "--push-to-hub", "your-name/new", "--public").err
    assert not hub.blobs
    assert command(*export, "--push-to-hub", REPO, "--include-data").status == 0
    assert "README.md" in hub.datasets[REPO].files


def test_the_metric_takes_references_as_the_data_set_gives_them(hub, command, tmp_path):
    source = [write_woah(tmp_path / "woah"), "--image-dir", write_release(tmp_path / "release")]
    assert command("data", "export", *source, "--output-dir", tmp_path / "export", "--push-to-hub", REPO).status == 0
    memes = hateful_memes.load_memes(REPO)["dev_unseen"]
    for name, task in WOAH_TASKS.items():
        references = datasets.load_dataset(REPO, name, split="dev_unseen")[name]
        scores = np.random.default_rng(0).random((len(references), len(task.labels)))
        metric = evaluate.load(hateful_memes.METRIC_PATH, name, keep_in_memory=True)
        found = metric.compute(prediction_scores=scores, references=references)
        assert found == score_tasks([task], scores, gold_of(memes, [task]))[name]
