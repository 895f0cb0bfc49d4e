"""`--config` and `--report-to`."""

import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.tiny import LABELS, as_arguments


def test_a_run_reports_to_a_tracker_and_its_file_reruns_it(command, demo_folder, tiny, tmp_path):
    first, options = tmp_path / "first", ["--system", "txtbert", "--seed", 3, *LABELS, *as_arguments(tiny)]
    assert command("train", demo_folder, *options, "--report-to", "tensorboard", "--output-dir", first).status == 0
    run = json.loads((first / "config.json").read_text())["run"]
    events = EventAccumulator(str(first / ".run/logs/hateful-memes")).Reload()
    losses = [event.value for event in events.Scalars("txtbert/loss")]
    assert losses == pytest.approx([epoch["loss"] for epoch in run["history"]])
    (auc,) = events.Scalars("held_out/test/picnic/roc_auc")
    assert auc.value == pytest.approx(run["held_out"]["test"]["scores"]["picnic"]["roc_auc"])

    file = first / "run_config.json"
    assert json.loads(file.read_text())["recipe"] == "default"
    assert command("train", "--config", file, "--output-dir", tmp_path / "same").status == 0
    assert command("train", "--config", file, "--seed", 0, "--output-dir", tmp_path / "other").status == 0
    weights = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("first", "same", "other")]
    assert weights[0] == weights[1] != weights[2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epochs: 3", "a JSON object"),
        ("[1]", "a JSON object"),
        ('{"epoch": 3}', "found 'epoch'"),
        ('{"push_to_hub": "a/b"}', "found 'push_to_hub'"),
        ('{"epochs": "many"}', "--epochs"),
        ('{"seed": [1, 2]}', "one value"),
        ('{"skip_missing": "no"}', "--skip-missing"),
        ("{}", "Expected DATA"),
    ],
)
def test_a_wrong_file_is_named(command, tmp_path, content, message):
    (tmp_path / "options.json").write_text(content)
    outcome = command("train", "--config", tmp_path / "options.json", "--output-dir", tmp_path / "run")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize(("tracker", "message"), [("board", "one of"), ("aim", "not installed")])
def test_a_tracker_that_cannot_be_had_is_refused(command, demo_folder, tmp_path, tracker, message):
    outcome = command("train", demo_folder, *LABELS, "--report-to", tracker, "--output-dir", tmp_path / "run")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
