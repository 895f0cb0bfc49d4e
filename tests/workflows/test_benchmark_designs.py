"""Benchmarks of several encoders, split seeds, folds and data sets."""

import csv
import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import hateful_memes
from hateful_memes import UserError
from hateful_memes.data.splits import deal_folds
from hateful_memes.training import loop
from hateful_memes.workflows.benchmarking import data_sets, models
from hateful_memes.workflows.building import SystemRun
from tests.tiny import LABELS, as_arguments, save_text_encoder, words_of


@pytest.fixture
def quick(tiny):
    return tiny | {"epochs": 1}


def results(folder):
    return json.loads((folder / "results.json").read_text())


def table(file):
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


def rows_of(demo_folder, split):
    return [json.loads(line) for line in (demo_folder / f"{split}.jsonl").read_text().splitlines()]


def write_texts(folder, **splits):
    folder.mkdir(parents=True)
    for name, rows in splits.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def test_each_system_varies_over_the_encoders_that_it_reads(command, demo_folder, quick, tmp_path, monkeypatch):
    stages, train = [], loop._train
    monkeypatch.setattr(loop, "_train", lambda stage, *rest: (stages.append(stage.name), train(stage, *rest)))
    other = save_text_encoder(tmp_path / "Tiny-bert", words_of(demo_folder))
    image = shutil.copytree(quick["image_model"], tmp_path / "<i>_net")
    systems = ["--system", "txtbert", "--system", "imgbert", "--task", "picnic"]
    first = ["benchmark", demo_folder, *systems, *LABELS, *as_arguments(quick), "--text-model", other]
    folder = tmp_path / "out"
    assert command(*first, "--output-dir", folder).status == 0
    assert sorted(stages) == ["image-encoder", "imgbert", "imgbert", "txtbert", "txtbert"]
    models = [folder / "checkpoints" / f"txtbert-{name}-seed0" for name in ("tiny-bert-1", "Tiny-bert-2")]
    assert len({(model / "model.safetensors").read_bytes() for model in models}) == 2

    stages.clear()
    outcome = command(
        "benchmark", "--config", folder / "run_config.json", "--image-model", image, "--output-dir", folder
    )
    assert sorted(stages) == ["image-encoder", "imgbert", "imgbert"], outcome.err
    assert set(results(folder)["held_out"]["test"]["tasks"]["picnic"]["systems"]) == {
        "constant",
        *(f"txtbert ({text})" for text in ("tiny-bert-1", "Tiny-bert-2")),
        *(
            f"imgbert ({text} + {net})"
            for text in ("tiny-bert-1", "Tiny-bert-2")
            for net in ("tiny-densenet", "<i>_net")
        ),
    }
    assert "<i>_" not in (folder / "report.html").read_text() + outcome.out + (folder / "report.tex").read_text()


def test_split_seeds_give_a_mean_and_a_spread_and_can_be_added(command, demo_folder, quick, tmp_path):
    options = {"split": "paper", "label_columns": ["picnic"], "output_dir": tmp_path, **quick}
    hateful_memes.benchmark(demo_folder, ["txtbert", "txtrac"], split_seed=3, **options)
    arguments = ["--system", "txtbert", "--split", "paper", "--label-column", "picnic", *as_arguments(quick)]
    outcome = command(
        "benchmark", demo_folder, *arguments, "--split-seed", 3, "--split-seed", 4, "--output-dir", tmp_path
    )
    assert outcome.err.count("Training txtbert") == 1
    assert "TxtRAC with seed 0 was left out, because an earlier call trained it on only some" in outcome.out
    records = [
        json.loads((tmp_path / "checkpoints" / name / "config.json").read_text())["run"]
        for name in ("txtbert-seed0", "txtbert-split4-seed0")
    ]
    assert [record["data"]["split_seed"] for record in records] == results(tmp_path)["split_seeds"] == [3, 4]
    aucs = [record["held_out"]["test"]["scores"]["picnic"]["macro_roc_auc"] for record in records]
    figure = results(tmp_path)["held_out"]["test"]["tasks"]["picnic"]["systems"]["txtbert"]["macro_roc_auc"]
    assert (figure["value"], figure["split_sd"]) == pytest.approx((np.mean(aucs), np.std(aucs, ddof=1)))


def test_folds_keep_related_memes_together_resume_and_leave_no_model(
    command, demo_folder, quick, tmp_path, monkeypatch
):
    data = shutil.copytree(demo_folder, tmp_path / "data")
    rows = rows_of(data, "train")
    picture = next(key for key in ("img", "image") if key in rows[0])
    for first, second in zip(rows[:6], rows[6:12], strict=True):
        second["text"] = first["text"].upper()
    for first, second in zip(rows[12:18], rows[18:24], strict=True):
        second[picture] = first[picture]
    (data / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    trained, complete = [], SystemRun.complete

    def interrupted_once(run, *arguments, **options):
        trained.append(run.splits)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return complete(run, *arguments, **options)

    monkeypatch.setattr(SystemRun, "complete", interrupted_once)
    own = tmp_path / "own.jsonl"
    pool = [*rows, *rows_of(data, "val")]
    own.write_text(
        "\n".join(json.dumps({"id": row["id"], "pred_picnic": {"picnic": row["picnic"] / 2}}) for row in pool)
    )
    folder, options = tmp_path / "out", ["--system", "txtbert", "--label-column", "picnic", *as_arguments(quick)]
    arguments = ["benchmark", data, *options, "--predictions", f"oracle={own}", "--output-dir", folder]
    assert command(*arguments, "--folds", 3).status == 130
    outcome = command(*arguments, "--folds", 3, "--report-to", "tensorboard")
    assert (outcome.status, len(trained)) == (0, 4), outcome.err

    listed = table(folder / "folds.csv")
    assert sorted(row["id"].lstrip("'") for row in listed) == sorted(str(row["id"]) for row in pool)
    for splits in trained:
        for mark in (lambda meme: meme.text.lower()), (lambda meme: meme.image):
            sides = [set(map(mark, split.given)) for split in splits.every[:3]]
            assert sum(map(len, sides)) == len(set().union(*sides))
        assert sum(len(split.given) for split in splits.every[:3]) == len(pool)
    held_out = results(folder)["held_out"]
    assert {name: split["memes"] for name, split in held_out.items()} == {"folds": 49, "test": 11}
    systems = held_out["folds"]["tasks"]["picnic"]["systems"]
    assert [systems[name]["macro_roc_auc"]["value"] for name in ("oracle", "constant")] == [1, 0.5]
    assert [run["fold"] for run in systems["txtbert"]["runs"]] == [1, 2, 3]
    assert {file.parts[-3] for file in folder.rglob("*.safetensors")} == {"scores"}
    assert len(list(folder.glob(".run/folds/*/.run/logs/hateful-memes/events.*"))) == 2
    assert "folds 3 (now 4)" in command(*arguments, "--folds", 4).err


def test_a_run_that_is_killed_while_it_deletes_a_folds_model_resumes(demo_memes, quick, tmp_path, monkeypatch):
    def killed(checkpoint):
        (checkpoint / "config.json").unlink()
        raise KeyboardInterrupt

    options = {"task": "picnic", "folds": 2, "output_dir": tmp_path, **quick}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(models, "_delete_all_but_logs", killed)
        hateful_memes.benchmark(demo_memes, ["fusion"], **options)
    assert "| Fusion" in hateful_memes.benchmark(demo_memes, ["fusion"], **options)


def test_folds_share_out_both_classes_of_a_task_that_few_memes_are_labelled_for():
    gold = np.column_stack([np.arange(100) % 2, [1] * 5 + [0] * 5 + [np.nan] * 90])
    for seed in range(5):
        folds = deal_folds(np.arange(100), gold, 5, seed)
        assert sorted(folds[:5]) == sorted(folds[5:10]) == [0, 1, 2, 3, 4]
        assert set(np.bincount(folds)) == {20}


def test_a_fold_of_one_class_is_refused(quick, tmp_path):
    data = write_texts(tmp_path / "data", train=[{"text": f"jazz {n}", "label": int(n < 3)} for n in range(40)])
    with pytest.raises(UserError, match=r"two classes of the task 'hate' in every fold.*Lower --folds"):
        hateful_memes.benchmark(data, ["txtbert"], folds=4, output_dir=tmp_path / "out", **quick)


def test_stored_scores_are_never_set_against_other_folds(quick, tmp_path, monkeypatch):
    data = write_texts(tmp_path / "data", train=[{"text": f"jazz {n}", "label": n % 2} for n in range(20)])
    options = {"folds": 2, "output_dir": tmp_path / "out", **quick}
    hateful_memes.benchmark(data, ["txtbert"], seed=3, **options)
    runs = results(tmp_path / "out")["held_out"]["folds"]["tasks"]["hate"]["systems"]["txtbert"]["runs"]
    assert [run["seeds"] for run in runs] == [[3], [3]]
    monkeypatch.setattr(data_sets, "groups_of", lambda memes: np.arange(len(memes))[::-1])  # As other OCR could.
    with pytest.raises(UserError, match="holds a run with other data"):
        hateful_memes.benchmark(data, ["txtbert"], **options)


def test_several_data_sets_are_columns_and_are_tested_on_each_other(demo_folder, demo_memes, quick, tmp_path):
    train, test = rows_of(demo_folder, "train"), rows_of(demo_folder, "test")
    words = words_of(demo_folder)

    def texts(start, count, task="picnic"):
        return [{"id": n, "text": " ".join(words[n : n + 3]), task: n % 2} for n in range(start, start + count)]

    copies = [{"id": 900 + n, "text": row["text"].upper(), "picnic": n % 2} for n, row in enumerate(train[:3])]
    leaked = [{"id": 950, "text": test[0]["text"], "picnic": 1}]
    posts = write_texts(tmp_path / "a" / "=p_1", train=texts(0, 12) + leaked, test=texts(12, 8) + copies)
    spam = write_texts(tmp_path / "b" / "=p_1", train=texts(0, 12, "spam"), test=texts(12, 8, "spam"))
    folder, columns = tmp_path / "out", ["picnic", "spam"]
    data, systems = [demo_folder, posts, spam], ["txtbert", "fusion"]
    markdown = hateful_memes.benchmark(data, systems, label_columns=columns, output_dir=folder, **quick)

    found = results(folder)
    assert list(found["data_sets"]) == ["memes", "=p_1-2", "=p_1-3"]
    assert list(found["data_sets"]["=p_1-2"]["left_out"]) == ["fusion"]
    across = {(each["trained_on"], each["tested_on"]): each for each in found["transfer"]}
    assert len(across) == 6
    assert across["memes", "=p_1-3"]["empty"] == dict.fromkeys(systems, "no shared task")
    there = across["memes", "=p_1-2"]
    assert (there["memes"], there["memes_left_out"], there["empty"]) == (8, 3, {"fusion": "no pictures"})
    assert across["=p_1-2", "memes"]["memes_left_out"] == sum(row["text"] == test[0]["text"] for row in test)
    classify = hateful_memes.pipeline(folder / "checkpoints" / "memes" / "txtbert-seed0", precision="fp32")
    scores = [each[0]["score"] for each in classify([{"text": row["text"]} for row in texts(12, 8)])]
    auc = roc_auc_score([row["picnic"] for row in texts(12, 8)], scores)
    assert there["systems"]["txtbert"]["macro_roc_auc"]["value"] == pytest.approx(auc)

    cells = {(row["row"], row["data"]): row for row in table(folder / "report.csv") if "another" in row["table"]}
    cell = cells["TxtBERT, trained on memes", "'=p_1-2"]
    assert (float(cell["value"]), cell["note"]) == (pytest.approx(auc), "3 of 11 memes left out")
    assert cells["Fusion, trained on memes", "'=p_1-2"]["note"] == "no pictures"
    latex = (folder / "report.tex").read_text()
    assert latex.count(r"\begin{tabular}") == markdown.count("\n| --")
    assert r"TxtBERT, trained on =p\_1-2 &" in latex


def test_shared_labels_are_matched_by_name_in_every_fold(demo_folder, quick, tmp_path):
    words = words_of(demo_folder)

    def data(name, start, labels):
        rows = [
            {"text": " ".join(words[n : n + 3]), "kind": [labels[n % 3]][: n % 3]} for n in range(start, start + 18)
        ]
        folder = write_texts(tmp_path / name, train=rows[:12], val=rows[12:])  # Both number their rows from 1.
        return hateful_memes.load_memes(folder, label_columns=["kind"])

    sets = [data("one", 0, ["", "ant", "bee"]), data("two", 18, ["", "Bee", "cat"])]
    markdown = hateful_memes.benchmark(sets, ["txtbert"], folds=2, output_dir=tmp_path / "out", **quick)
    there, back = results(tmp_path / "out")["transfer"]
    assert [label.lower() for each in (there, back) for label in each["labels"]] == ["bee", "bee"]
    assert [run["memes"] for run in there["systems"]["txtbert"]["runs"]] == [9, 9]
    assert there["systems"]["txtbert"]["labels"][there["labels"][0]]["positives"] == 6
    assert "1 of 2 labels" in markdown
    assert len({(row["data"], row["id"]) for row in table(tmp_path / "out" / "folds.csv")}) == 36


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--folds", 1], "at least 2"),
        (["--folds", 500], "Lower --folds"),
        (["--split-seed", 0, "--split-seed", 1], "no seed changes"),
        (["--split-seed", 0, "--split-seed", -1, "--folds", 2], "a split seed from 0"),
        (["--seed", 0, "--seed", -1], "a seed from 0"),
        (["--image-model", "other"], "a system that reads --image-model"),
        (["--text-model", "./absent"], "cannot load ./absent"),
        (["DATA", "--predictions", "mine=mine.jsonl"], "any of several DATA"),
        (["DATA", "--task", "absent"], "each --task in some DATA"),
    ],
)
def test_a_mistake_is_refused_before_any_work(command, demo_folder, quick, tmp_path, arguments, message):
    arguments = [demo_folder if word == "DATA" else word for word in arguments]
    options = ["--system", "txtbert", *LABELS, *as_arguments(quick), "--output-dir", tmp_path / "out"]
    outcome = command("benchmark", demo_folder, *arguments, *options)
    assert (outcome.status, message in outcome.err, (tmp_path / "out").exists()) == (2, True, False), outcome.err


def test_loaded_memes_cannot_be_split_again(demo_memes, tmp_path):
    with pytest.raises(UserError, match="loaded already"):
        hateful_memes.benchmark(demo_memes, split_seed=[0, 1], output_dir=tmp_path)
