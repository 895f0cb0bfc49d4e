"""Real processes are killed, and the same command then ends as an unbroken run does."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hateful_memes
from hateful_memes import UserError
from tests.tiny import LABELS, as_arguments

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the children are forks")

STEP = "hateful_memes.training.loop.set_learning_rate"  # 3 an epoch: 6 for the image encoder, then 6 for ImgBERT.

# Where a training run dies, and whether it has saved a checkpoint by then.
DEATHS = {
    "in the first epoch": (STEP, 2, False),
    "in the image encoder's second epoch": (STEP, 5, False),
    "in the last epoch": (STEP, 11, True),
    "while writing the first checkpoint": ("hateful_memes.models.processor.copy_code", 1, False),
    "while writing a later checkpoint": ("hateful_memes.models.processor.copy_code", 2, True),
    "while moving a checkpoint into place": ("pathlib.Path.replace", 12, True),
    "between a checkpoint and the state": ("hateful_memes.training.state.write_tensors", 3, True),
    "before marking the run finished": ("hateful_memes.workflows.train.mark_finished", 1, True),
}


@pytest.fixture(scope="module")
def killed(tmp_path_factory, demo_folder, tiny, checkpoint):
    """The arguments and the output path of each command, after it has been killed."""
    root = tmp_path_factory.mktemp("killed")
    options = [*LABELS, *as_arguments(tiny)]
    train = ["train", demo_folder, "--system", "imgbert", *options, "--output-dir"]
    plans = {name: (train, function, nth) for name, (function, nth, _) in DEATHS.items()}
    benchmark = ["benchmark", demo_folder, "--system", "txtbert", "--system", "txtrac", *options, "--output-dir"]
    plans["benchmark"] = benchmark, STEP, 11
    predict = ["predict", checkpoint("imgbert"), demo_folder / "train.jsonl", "--precision", "fp32", "--output"]
    plans["predict"] = predict, "hateful_memes.inference.output.Output.write", 36
    jobs = {name: [[*map(str, start), str(root / name)], *death] for name, (start, *death) in plans.items()}
    killer = Path(__file__).with_name("killer.py")
    process = subprocess.run(
        [sys.executable, killer], input=json.dumps([*jobs.values()]), capture_output=True, text=True
    )
    assert json.loads(process.stdout.splitlines()[-1]) == [-signal.SIGKILL] * len(jobs), process.stderr
    return {name: (job[0], root / name) for name, job in jobs.items()}


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize("death", DEATHS)
def test_train(death, killed, command, checkpoint, test_memes):
    arguments, folder = killed[death]
    if DEATHS[death][2]:
        assert len(hateful_memes.pipeline(folder)(test_memes[0])) == 7
    else:
        with pytest.raises(UserError, match="holds no config"):
            hateful_memes.pipeline(folder)
    outcome = command(*arguments)
    assert outcome.status == 0, outcome.err
    assert ("image-encoder, epoch 1/2" in outcome.err) == (death == "in the first epoch")
    assert weights(folder) == weights(checkpoint("imgbert"))


def test_benchmark(killed, command, checkpoint):
    arguments, folder = killed["benchmark"]
    assert not (folder / "results.json").exists()
    outcome = command(*arguments)
    assert "txtrac: resuming after epoch 1" in outcome.err
    assert "txtbert, epoch" not in outcome.err
    assert weights(folder / "checkpoints" / "txtrac-seed0") == weights(checkpoint("txtrac"))


def test_predict(killed, command):
    arguments, output = killed["predict"]
    assert not output.exists()
    assert "after row 35" in command(*arguments).err
    resumed, unbroken = [json.loads(line) for line in output.read_text().splitlines()], command(*arguments[:-2]).rows
    assert [row["id"] for row in resumed] == list(range(1, 43))
    for found, expected in zip(resumed, unbroken, strict=True):
        assert found["pred_theme"] == pytest.approx(expected["pred_theme"], abs=1e-5)
