"""Two nodes of two ranks, with no disk in common, against one process.

Four ranks take long to start, so there are three launches of many commands each. The first two end in a death.
"""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import hateful_memes
from hateful_memes import starter
from hateful_memes.cli.main import main
from hateful_memes.data.demo import LABEL_COLUMNS
from hateful_memes.starter import assembly
from hateful_memes.systems.registry import BUILT_IN
from tests.nodes import NO_DROPOUT, launch
from tests.results import scores
from tests.tiny import LABELS, as_arguments

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named as on Linux")

TRAINED_ALIKE, SCORED_ALIKE = 2e-4, 1e-5  # With dropout in its head alone, ImgBERT would differ by 2e-2.
STEP = "hateful_memes.training.loop.set_learning_rate"  # 4 an epoch, so 8 for each stage.

# The second node's copy of something differs, and the refusal names this.
DIFFERENCES = {
    "a label": "data",
    "a picture": "data",
    "a benchmark's data": "data",
    "an encoder": "weights to start txtbert from",
    "a tokenizer": "tokenizer",
    "a frozen encoder": "model, precision and inputs for embedding texts",
    "a parent": "model to start from",
    "the model that predicts": "model",
    "a picture to score": "inputs",
    "one more row to score": "inputs",
}


def copy(source, target):
    """With new times, as a copy to another machine may have."""
    return shutil.copytree(source, target, copy_function=shutil.copyfile)


@pytest.fixture(scope="module")
def options(tiny):
    """Each node finds the encoders in its own folder. A batch is shared unevenly, and the last leaves a rank none."""
    names = {name: Path(value).name for name, value in tiny.items() if isinstance(value, str)}
    return tiny | names | {"batch_size": 13}


@pytest.fixture(scope="module")
def root(tmp_path_factory, demo_folder, tiny, checkpoint):
    root = tmp_path_factory.mktemp("nodes")
    for place in ("alone", "node0", "node1"):
        folder = copy(Path(tiny["text_model"]).parent, root / place)
        shutil.make_archive(folder / "memes", "zip", demo_folder)
        for name in ("memes", "labels", "pictures"):
            copy(demo_folder, folder / name)
        for name in ("weights", "words"):
            copy(folder / "tiny-bert", folder / name)
        for name in ("parent", "model"):
            copy(checkpoint("txtbert"), folder / name)
        save_starter_parts(folder / "parts", tiny)
        rows = [{"id": id, "text": f"a little jazz {id}"} for id in range(2100)]  # More than ranks gather at once.
        (folder / "long.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + "no JSON\n")
        (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[: 2048 + (place == "node1")]))
    make_different(root / "node1")
    return root


def save_starter_parts(folder, tiny):
    """The starter's description with tiny encoders, and a head for them."""
    description = json.loads((starter.PARTS / starter.DESCRIPTION_FILE).read_bytes()) | {"pixels": 32}
    for role, encoder in description["encoders"].items():
        encoder["name"] = tiny[role]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assembly, "snapshot_download", lambda name, **_: name)
        head = assembly.before_training(description).model.head.state_dict()
    torch.manual_seed(0)
    weights = {f"head/{name}": torch.randn_like(tensor) for name, tensor in head.items()}
    folder.mkdir()
    save_file(weights | {"trained_on": torch.ones(1, 2, dtype=torch.uint8)}, folder / starter.WEIGHTS_FILE)
    (folder / starter.DESCRIPTION_FILE).write_text(json.dumps(description))


def make_different(folder):
    rows = [json.loads(line) for line in (folder / "labels/train.jsonl").read_text().splitlines()]
    column = LABEL_COLUMNS[0]
    rows[0][column] = next(row[column] for row in rows if row[column] != rows[0][column])
    (folder / "labels/train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Image.new("RGB", (64, 64), "teal").save(folder / "pictures/img/00001.png")
    tokenizer = folder / "words/tokenizer.json"
    tokenizer.write_text(tokenizer.read_text().replace('"jazz"', '"blues"'))
    for file in (folder / "weights/model.safetensors", folder / "model/model.safetensors"):
        save_file({name: tensor * 1.01 for name, tensor in load_file(file).items()}, file, {"format": "pt"})


@pytest.fixture(scope="module")
def trainings(options):
    def train(output, *more, data="memes.zip", **changed):
        return ["train", data, *LABELS, *as_arguments(options | changed), *more, "--output-dir", f"out/{output}"]

    child = ["train", "memes.zip", *LABELS, "--batch-size", 13, "--epochs", 2, "--learning-rate", 1e-3]
    return {
        "benchmark": ["benchmark", "memes.zip", *LABELS, *as_arguments(options), "--output-dir", "out/all"],
        "fusion": train("fusion", "--system", "fusion", "--device", "cpu"),
        "taken": train("fusion", "--system", "txtbert"),
        "child": [*child, "--init-from", "{node}/parent", "--report-to", "tensorboard", "--output-dir", "out/child"],
        "a label": train("no", "--system", "txtbert", data="labels"),
        "a picture": train("no", "--system", "imgbert", data="pictures"),
        "a benchmark's data": ["benchmark", *train("no", "--system", "txtbert", data="labels")[1:]],
        "an encoder": train("no", "--system", "txtbert", "--overwrite", text_model="weights"),
        "a tokenizer": train("no", "--system", "txtbert", "--overwrite", text_model="words"),
        "a frozen encoder": train("no", "--system", "fusion", "--overwrite", sentence_model="weights"),
        "a parent": [*child, "--init-from", "model", "--output-dir", "out/no"],
        "stages": train("stages", "--system", "txtimgrac"),
    }


@pytest.fixture(scope="module")
def alone(root, trainings):
    """What one process trains. Its cache becomes the second node's, while the first node's is cold."""
    in_one_process(root, trainings["benchmark"], trainings["child"])
    return root / "alone/out/all/checkpoints"


def in_one_process(root, *jobs):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root / "alone")
        patch.setenv("HATEFUL_MEMES_CACHE", str(root / "node1/cache"))
        patch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
        patch.setattr(torch.nn.Dropout, "p", NO_DROPOUT, raising=False)
        for job in jobs:
            assert main([str(word).replace("{node}", ".") for word in job]) == 0


@pytest.fixture(scope="module")
def first(root, trainings, alone):
    jobs = {
        "the model that predicts": ["predict", "model", "--text", "jazz"],
        "a picture to score": ["predict", "parent", "pictures/img", "--text", "jazz"],
        "one more row to score": ["predict", "parent", "rows.jsonl", "--output", "out/rows.jsonl"],
        "evaluate": ["evaluate", "parent", "memes"],
        "captions": ["data", "captions", "memes", *LABELS, "--captioner", "tiny-captioner", "--output", "out/c.jsonl"],
    }
    mishaps = {
        "fusion": ["slow", 0, "hateful_memes.systems.fusion.fit_head", 1],
        "stages": ["killed", 3, STEP, 14],  # In the second epoch of the second stage.
    }
    return launch(root, "first", jobs | trainings, mishaps)


LONG = ["predict", "parent", "long.jsonl", "--precision", "fp32", "--output", "out/long.csv"]


@pytest.fixture(scope="module")
def second(root, trainings, first):
    """Now the first node's cache is warm, and the second's is cold."""
    shutil.rmtree(root / "node1/cache")
    copy(root / "node0/out/stages", root / "alone/out/stages")
    jobs = {"stages": trainings["stages"], "starter": ["predict", "starter", "memes/test.jsonl", "--precision", "fp32"]}
    for system in BUILT_IN:
        for node in ("node0", "node1"):
            copy(root / f"node0/out/all/checkpoints/{system}-seed0", root / node / system)
        jobs[system] = ["predict", f"{{node}}/{system}", "memes.zip", "--on", "test", "--precision", "fp32"]
    jobs["long"] = LONG
    return launch(root, "second", jobs, {"long": ["crashes", 2, "hateful_memes.inference.predict.as_row", 515]})


@pytest.fixture(scope="module")
def third(root, second):
    """The main process is slow to write its table, while the others have a failed row to exit for."""
    mishap = ["slow", 0, "hateful_memes.inference.output_formats._schema", 1]
    return launch(root, "third", {"long": LONG}, {"long": mishap})


def ended(launched, job, status):
    """The main process's outcome, once it is clear that there were four and that all ended alike."""
    outcomes = launched.jobs[job]
    assert [(each.processes, each.status) for each in outcomes] == [(4, status)] * 4, (outcomes, launched.logs)
    assert [each.out for each in outcomes[1:]] == [""] * 3
    return outcomes[0]


def assert_trained_alike(one, other, memes):
    found, expected = (scores(hateful_memes.pipeline(folder, precision="fp32")(memes)) for folder in (one, other))
    np.testing.assert_allclose(found, expected, rtol=0, atol=TRAINED_ALIKE)


def probabilities(rows):
    return [[score for task in LABEL_COLUMNS for score in row[f"pred_{task}"].values()] for row in rows]


@pytest.mark.parametrize("system", BUILT_IN)
def test_four_ranks_train_as_one_process_does(system, first, root, alone, test_memes):
    ended(first, "benchmark", 0)
    assert_trained_alike(root / f"node0/out/all/checkpoints/{system}-seed0", alone / f"{system}-seed0", test_memes)


def test_the_others_wait_for_the_main_process_beyond_the_time_limit_of_a_step(first, root, alone, test_memes):
    assert "Saved in out/fusion" in ended(first, "fusion", 0).out
    assert_trained_alike(root / "node0/out/fusion", alone / "fusion-seed0", test_memes)


def test_going_on_from_a_parent_that_each_node_keeps_elsewhere(first, root, test_memes):
    ended(first, "child", 0)
    assert any((root / "node0/out/child").rglob("events.out.*"))
    assert_trained_alike(root / "node0/out/child", root / "alone/out/child", test_memes)


def test_captions_are_written_once(first, root):
    ended(first, "captions", 0)
    assert len((root / "node0/out/c.jsonl").read_text().splitlines()) == 60


def test_a_refusal_of_the_main_process_stops_all(first):
    ended(first, "taken", 2)
    assert all("out/fusion holds a run with" in each.err for each in first.jobs["taken"])


def test_a_command_that_each_process_would_repeat_is_refused(first):
    assert "without torchrun" in ended(first, "evaluate", 2).err


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_nodes_that_differ_are_refused(difference, first):
    expected = f"Expected the same {DIFFERENCES[difference]} in every process, but process 2 differs"
    assert expected in ended(first, difference, 2).err


def test_a_killed_rank_ends_the_run_and_it_resumes(first, second, root, alone, test_memes):
    assert all(first.statuses)
    assert "SIGKILL" in first.logs[1]
    said = ended(second, "stages", 0).err
    assert "image-encoder: resuming after epoch 1" in said
    assert "txtbert, epoch" not in said
    assert_trained_alike(root / "node0/out/stages", alone / "txtimgrac-seed0", test_memes)


def test_one_process_can_resume_what_four_began(second, root, trainings, alone, test_memes, capsys):
    in_one_process(root, trainings["stages"])
    assert "image-encoder: resuming after epoch 1" in capsys.readouterr().err
    assert_trained_alike(root / "alone/out/stages", alone / "txtimgrac-seed0", test_memes)


@pytest.mark.parametrize("system", BUILT_IN)
def test_eleven_rows_in_give_those_rows_with_the_scores_of_one_process(system, second, root, command, demo_folder):
    rows = [json.loads(line) for line in ended(second, system, 0).out.splitlines()]
    assert [row["id"] for row in rows] == list(range(50, 61))
    expected = command("predict", root / "node0" / system, demo_folder, "--on", "test", "--precision", "fp32").rows
    np.testing.assert_allclose(probabilities(rows), probabilities(expected), rtol=0, atol=SCORED_ALIKE)


def test_each_node_assembles_its_own_starter(second, root, command):
    rows = [json.loads(line) for line in ended(second, "starter", 0).out.splitlines()]
    (assembled,) = root.glob("node1/cache/starter/*/starter")
    expected = command("predict", assembled, root / "node1/memes/test.jsonl", "--precision", "fp32").rows
    found, expected = ([row["pred_hate"]["hateful"] for row in each] for each in (rows, expected))
    np.testing.assert_allclose(found, expected, rtol=0, atol=SCORED_ALIKE)


def test_an_error_in_one_rank_ends_predict_and_it_resumes(second, third, root, command):
    assert all(second.statuses)
    assert "an error that nothing expects" in second.logs[1]
    assert "Another process has stopped" in second.jobs["long"][0].err
    with (root / "node0/out/long.csv").open(encoding="utf-8-sig") as file:
        *rows, failed = csv.DictReader(file)
    assert failed["error"]
    assert third.jobs["long"][0].status == 1
    assert "Resuming after row 2,048" in third.jobs["long"][0].err
    expected = command("predict", root / "node0/parent", root / "node0/long.jsonl", "--precision", "fp32").rows[:-1]
    assert [int(row["id"]) for row in rows] == list(range(2100))
    found = [[float(value) for name, value in row.items() if name.startswith("pred_")] for row in rows]
    np.testing.assert_allclose(found, probabilities(expected), rtol=0, atol=SCORED_ALIKE)


def test_the_second_node_writes_no_output(third, root):
    assert not (root / "node1/out").exists()
