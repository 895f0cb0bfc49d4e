"""`--device` and `device=`. PyTorch's `meta` device, on which nothing can be computed, stands in for a GPU."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch

import hateful_memes
from hateful_memes import UserError
from hateful_memes.app.review import refit
from hateful_memes.models.meme import Meme
from hateful_memes.runtime import processes
from hateful_memes.runtime.devices import current_device, on_device
from hateful_memes.runtime.processes import launched
from tests.app.running import running
from tests.tiny import LABELS, as_arguments

ABSENT = "cuda:99"


@pytest.fixture
def models(checkpoint, tmp_path):
    return {"text": checkpoint("txtbert"), "fusion": shutil.copytree(checkpoint("fusion"), tmp_path / "fusion")}


@pytest.fixture
def useless_default(models, monkeypatch):
    monkeypatch.setitem(launched()._shared_state, "device", torch.device("meta"))


@pytest.fixture
def commands(models, demo_folder, tiny, tmp_path):
    text, table, out = models["text"], demo_folder / "test.jsonl", ["--output-dir", tmp_path / "out"]
    captions = ["--captioner", tiny["captioner"], "--output", tmp_path / "captions.jsonl"]
    return {
        "train": ["train", demo_folder, "--system", "imgbert", *LABELS, *as_arguments(tiny), *out],
        "benchmark": ["benchmark", demo_folder, "--system", "txtbert", *LABELS, *as_arguments(tiny), *out],
        "predict": ["predict", text, table],
        "evaluate": ["evaluate", text, table],
        "calibrate": ["calibrate", text, demo_folder, "--dry-run"],
        "explain": ["explain", text, "--text", "jazz"],
        "ensemble": ["ensemble", text, text, "--data", demo_folder, *out],
        "memory add": ["memory", "add", models["fusion"], table],
        "data captions": ["data", "captions", table, *LABELS, *captions],
        "app": ["app", text, "--port", 0],
        "demo": ["demo", *out],
    }


def test_the_device_that_is_named_replaces_the_default(commands, useless_default, command, tmp_path):
    with pytest.raises((RuntimeError, NotImplementedError), match="meta"):
        command(*commands["predict"])
    for name in commands.keys() - {"app", "demo"}:
        outcome = command(*commands[name], "--device", "cpu")
        assert outcome.status == 0, outcome.err
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
    assert "HATEFUL_MEMES_DEVICE" not in os.environ


@pytest.mark.parametrize("device", [ABSENT, "gpu", "meta", ""])
def test_an_absent_or_unknown_device_is_refused_before_any_work(device, commands, command, tmp_path):
    for arguments in commands.values():
        outcome = command(*arguments, "--device", device)
        assert outcome.status == 2
        assert "finds on this machine (cpu" in outcome.err
        assert f"but found {device!r}" in outcome.err
    assert not (tmp_path / "out").exists()


def test_the_python_functions_take_it(models, useless_default, demo_memes, demo_folder, tiny, tmp_path):
    text, out = models["text"], tmp_path / "out"
    calls = [
        lambda device: hateful_memes.pipeline(text, device=device)({"text": "jazz"}),
        lambda device: hateful_memes.train(demo_memes, "txtbert", output_dir=out, device=device, **tiny),
        lambda device: hateful_memes.benchmark(demo_memes, ["txtbert"], output_dir=out, device=device, **tiny),
        lambda device: hateful_memes.ensemble([text, text], out, data=demo_folder, device=device),
        lambda device: hateful_memes.calibrate(text, demo_folder, dry_run=True, device=device),
        lambda device: hateful_memes.explain(text, {"text": "jazz"}, device=device),
        lambda device: hateful_memes.add_to_memory(models["fusion"], demo_memes["val"], device=device),
    ]
    for call in calls:
        with pytest.raises(UserError, match=ABSENT):
            call(ABSENT)
        assert not out.exists()
        call(torch.device("cpu"))
        shutil.rmtree(out, ignore_errors=True)


def test_the_variable_names_it_for_every_command(commands, useless_default, command, monkeypatch):
    monkeypatch.setenv("HATEFUL_MEMES_DEVICE", "cpu")
    assert len(command(*commands["predict"]).rows) == 11


def test_one_threads_device_is_not_anothers(useless_default):
    with on_device("cpu"), on_device(None), ThreadPoolExecutor() as pool:
        assert (current_device().type, pool.submit(current_device).result().type) == ("cpu", "meta")
    assert current_device().type == "meta"


def test_the_apps_refit_runs_on_the_apps_device(models, useless_default, tmp_path, monkeypatch):
    monkeypatch.setattr(refit, "_is_held_out", bool)
    monkeypatch.setattr(refit, "FEWEST_DECISIONS", 1)
    monkeypatch.setattr(refit, "subprocess", started := Mock())
    with on_device("cpu"), running(models["text"], [Meme("jazz", id=1)], store=tmp_path / "store") as served:
        served.client.act(1, "yes")
        served.client.post("/model/refit").raise_for_status()
    assert started.Popen.call_args.kwargs["env"]["HATEFUL_MEMES_DEVICE"] == "cpu"


def test_a_lone_rank_on_the_cpu_does_not_join_through_the_gpu(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(processes, "PartialState", dict)
    for name, value in {"LOCAL_RANK": "0", "WORLD_SIZE": "1", "HATEFUL_MEMES_DEVICE": "cpu"}.items():
        monkeypatch.setenv(name, value)
    assert launched() == {"cpu": True}


@pytest.mark.parametrize("ranks", ["1", "2"])
def test_a_rank_cannot_take_another_gpu_than_its_own(ranks, commands, command, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)
    monkeypatch.setitem(launched()._shared_state, "device", torch.device("cuda:0"))
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", ranks)
    outcome = command(*commands["predict"], "--device", "cuda:1")
    assert outcome.status == 2
    assert "CUDA_VISIBLE_DEVICES" in outcome.err
