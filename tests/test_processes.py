"""Two real CPU ranks."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hateful_memes
from hateful_memes.data.demo import LABEL_COLUMNS
from hateful_memes.runtime import hardware
from hateful_memes.systems.registry import BUILT_IN
from tests.results import scores
from tests.tiny import LABELS, as_arguments

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named as on Linux")


def launch(*arguments, cache):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        port,
    ]
    settings = {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo", "HATEFUL_MEMES_CACHE": str(cache)}
    settings["ATEN_CPU_CAPABILITY"] = "avx2"  # No bf16, whose rounding could make another epoch the best.
    command = [sys.executable, *map(str, [*torchrun, *arguments])]
    process = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def steady(tmp_path_factory, tiny):
    """Options without dropout, which each process draws for itself. The last batch leaves one process nothing."""
    encoder = shutil.copytree(tiny["text_model"], tmp_path_factory.mktemp("steady") / "bert")
    config = json.loads((encoder / "config.json").read_text())
    config |= {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    (encoder / "config.json").write_text(json.dumps(config))
    return tiny | {"text_model": str(encoder), "batch_size": 41}


@pytest.fixture(scope="module")
def launched(tmp_path_factory, demo_folder, tiny, steady):
    root = tmp_path_factory.mktemp("launched")
    data = [demo_folder, *LABELS]
    jobs = [
        ["benchmark", *data, *as_arguments(tiny), "--output-dir", root / "all"],
        ["train", *data, "--system", "txtbert", *as_arguments(steady), "--output-dir", root / "txtbert"],
        ["train", *data, "--system", "txtrac", *as_arguments(tiny), "--output-dir", root / "txtbert"],  # It is taken.
        ["train", *data, "--init-from", root / "txtbert", "--report-to", "tensorboard", "--output-dir", root / "child"],
    ]
    for system in BUILT_IN:
        model, output = root / f"all/checkpoints/{system}-seed0", root / f"{system}.jsonl"
        jobs.append(["predict", model, demo_folder, "--on", "test", "--precision", "fp32", "--output", output])
    (root / "jobs.json").write_text(json.dumps([list(map(str, job)) for job in jobs]))
    launch(Path(__file__).with_name("ranks.py"), root / "jobs.json", cache=root / "cache")
    return root


def probabilities(rows):
    return [[score for task in LABEL_COLUMNS for score in row[f"pred_{task}"].values()] for row in rows]


def test_both_ranks_run_and_stop_together(launched):
    for rank in (0, 1):
        assert json.loads((launched / f"rank{rank}.json").read_text()) == [2, [0, 0, 2, 0] + [0] * len(BUILT_IN)]


@pytest.mark.parametrize("system", BUILT_IN)
def test_eleven_rows_in_give_those_rows_with_the_scores_of_one_process(system, launched, command, demo_folder):
    rows = [json.loads(line) for line in (launched / f"{system}.jsonl").read_text().splitlines()]
    assert [row["id"] for row in rows] == list(range(50, 61))
    model = launched / f"all/checkpoints/{system}-seed0"
    alone = command("predict", model, demo_folder, "--on", "test", "--precision", "fp32").rows
    np.testing.assert_allclose(probabilities(rows), probabilities(alone), atol=1e-5)


def test_the_batch_size_is_the_total_so_two_ranks_train_as_one(
    launched, demo_memes, steady, test_memes, tmp_path, monkeypatch
):
    monkeypatch.setattr(hardware, "has_bf16", lambda device: False)
    hateful_memes.train(demo_memes, "txtbert", output_dir=tmp_path, **steady)
    one, two = (hateful_memes.pipeline(folder, precision="fp32") for folder in (tmp_path, launched / "txtbert"))
    np.testing.assert_allclose(scores(one(test_memes)), scores(two(test_memes)), atol=1e-4)


def test_one_process_prints(checkpoint, demo_folder, tmp_path):
    printed = launch(
        "-m", "hateful_memes", "predict", checkpoint("txtbert"), demo_folder / "test.jsonl", cache=tmp_path
    )
    assert [json.loads(line)["id"] for line in printed.splitlines()] == list(range(50, 61))
