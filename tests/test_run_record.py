import json
from pathlib import Path

import pytest

from hateful_memes.checkpoint.run_record import RunRecord

CONFIGS = sorted(Path(__file__).with_name("stored").glob("*/*/config.json"))


@pytest.mark.parametrize("file", CONFIGS, ids=lambda file: f"{file.parents[1].name}/{file.parent.name}")
def test_a_stored_record_is_read_and_written_whole(file):
    config = json.loads(file.read_text())
    record = RunRecord.of(config)
    assert record.to_json().items() >= config["run"].items()
    assert record.threshold_warning() is None


def test_models_that_format_1_joined_have_no_chosen_thresholds():
    record = RunRecord.of({"tasks": [{"name": "picnic"}], "run": {"base_models": [], "members": ["txtbert"] * 2}})
    assert (record.finished, record.selection, record.details) == (True, None, {"members": ["txtbert"] * 2})
    assert "No thresholds were chosen for picnic" in record.threshold_warning()
