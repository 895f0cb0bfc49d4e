import json
import shutil

import numpy as np
import pytest

import hateful_memes
from hateful_memes import UserError
from hateful_memes.data.demo import LABEL_COLUMNS
from hateful_memes.systems.registry import BUILT_IN
from hateful_memes.training import loop
from tests.tiny import LABELS, as_arguments


@pytest.fixture
def stages_trained(monkeypatch):
    names, train = [], loop._train
    monkeypatch.setattr(loop, "_train", lambda stage, *rest: (names.append(stage.name), train(stage, *rest)))
    return names


def test_all_systems_share_their_stages_and_resume(command, demo_folder, tiny, tmp_path, stages_trained, checkpoint):
    own = tmp_path / "own.jsonl"
    assert command("predict", checkpoint("imgbert"), demo_folder, "--on", "test", "--output", own).status == 0
    stages_trained.clear()
    folder = tmp_path / "out"
    arguments = ["benchmark", demo_folder, "--output-dir", folder, *LABELS, *as_arguments(tiny)]

    outcome = command(*arguments, "--predictions", f"mine={own}")
    assert outcome.status == 0, outcome.err
    assert len(stages_trained) == len(set(stages_trained))
    assert {"txtbert", "image-encoder", "imgbert", "txtrac"} <= set(stages_trained)
    assert {path.name for path in (folder / "checkpoints").iterdir()} == {f"{name}-seed0" for name in BUILT_IN}
    assert "mine" in outcome.out
    assert "recall" in outcome.out.lower()
    assert "in place of fastText" in outcome.out

    stages_trained.clear()
    assert command(*arguments, "--predictions", f"mine={own}").out == outcome.out
    assert stages_trained == []
    assert command(*arguments, "--system", "txtbert", "--seed", 0, "--seed", 1).status == 0
    assert stages_trained == ["txtbert"]


def test_a_system_is_the_same_in_a_benchmark_as_alone(demo_memes, tiny, tmp_path, checkpoint, test_memes):
    hateful_memes.benchmark(demo_memes, ["txtbert", "mnn-bert", "txtimgrac"], output_dir=tmp_path, **tiny)
    alone, together = checkpoint("txtimgrac"), tmp_path / "checkpoints" / "txtimgrac-seed0"
    assert hateful_memes.pipeline(alone)(test_memes) == hateful_memes.pipeline(together)(test_memes)


def test_the_papers_recipe_trains_a_model_per_task_and_says_what_is_left_out(demo_memes, tiny, tmp_path):
    report = hateful_memes.benchmark(demo_memes.remove_columns("image"), output_dir=tmp_path, recipe="paper", **tiny)
    assert {path.name for path in (tmp_path / "checkpoints").iterdir()} == {
        f"{system}-seed0-{task}" for system in ("txtbert", "txtrac") for task in LABEL_COLUMNS
    }
    left_out = json.loads((tmp_path / "results.json").read_text())["left_out"]
    assert set(left_out) == set(BUILT_IN) - {"txtbert", "txtrac"}
    assert "needs images" in report


def test_a_lone_val_is_held_out_and_chooses_nothing(demo_folder, tiny, tmp_path):
    data = shutil.copytree(demo_folder, tmp_path / "data", ignore=shutil.ignore_patterns("test.jsonl"))
    memes = hateful_memes.load_memes(data, label_columns=LABEL_COLUMNS)
    hateful_memes.benchmark(memes, ["txtbert"], output_dir=tmp_path / "out", **tiny)
    run = json.loads((tmp_path / "out/checkpoints/txtbert-seed0/config.json").read_text())["run"]
    assert (list(run["held_out"]), run["selection"]["split"]) == (["val"], "a tenth of train")
    assert run["training_memes"] + run["selection"]["scores"]["picnic"]["memes"] == 42


def test_data_with_nothing_to_hold_out_is_refused(demo_folder, tiny, tmp_path):
    memes = hateful_memes.load_memes(demo_folder / "train.jsonl", label_columns=LABEL_COLUMNS)
    with pytest.raises(UserError, match="--split grouped"):
        hateful_memes.benchmark(memes, output_dir=tmp_path, **tiny)


def test_one_task_models_join_into_one_submission(command, demo_memes, demo_folder, tiny, tmp_path):
    for task in LABEL_COLUMNS:
        hateful_memes.train(demo_memes, "txtbert", task=task, output_dir=tmp_path / task, **tiny)
    assert (
        command("ensemble", *(tmp_path / task for task in LABEL_COLUMNS), "--output-dir", tmp_path / "all").status == 0
    )
    options = [demo_folder, "--on", "test", "--precision", "fp32"]
    joined = command("predict", tmp_path / "all", *options).rows
    assert [row["set_name"] for row in joined] == ["test"] * 11
    for task in LABEL_COLUMNS:
        alone = command("predict", tmp_path / task, *options).rows
        found, expected = ([list(row[f"pred_{task}"].values()) for row in rows] for rows in (joined, alone))
        np.testing.assert_allclose(found, expected, atol=1e-5)
        assert [row["labels"][task] for row in joined] == [row["labels"][task] for row in alone]


def test_a_later_call_keeps_earlier_systems_and_added_memes(demo_memes, tiny, tmp_path, test_memes):
    hateful_memes.benchmark(demo_memes, ["mnn-bert"], output_dir=tmp_path, **tiny | {"word_vectors": "absent.vec"})
    report = hateful_memes.benchmark(demo_memes, ["mnn-base"], output_dir=tmp_path, **tiny)
    assert "MNN:BERT" in report
    model = tmp_path / "checkpoints" / "mnn-bert-seed0"
    added = hateful_memes.add_to_memory(model, [{**test_memes[0], "labels": ["golden"]}])
    hateful_memes.benchmark(demo_memes, ["mnn-bert"], output_dir=tmp_path, overwrite=True, **tiny)
    assert [meme["id"] for meme in hateful_memes.list_memory(model)] == added


def test_an_ensemble_keeps_its_members_split(command, demo_folder, tiny, tmp_path):
    for task in ("picnic", "theme"):
        memes = hateful_memes.load_memes(demo_folder, label_columns=[task], split="paper")
        hateful_memes.train(memes, "txtbert", output_dir=tmp_path / task, **tiny)
    hateful_memes.ensemble([tmp_path / "picnic", tmp_path / "theme"], tmp_path / "both")
    (result,) = command("evaluate", tmp_path / "both", demo_folder, "--on", "dev", "--json").rows
    assert {task: figures["trained_on"] for task, figures in result.items()} == {"picnic": 0, "theme": 0}
