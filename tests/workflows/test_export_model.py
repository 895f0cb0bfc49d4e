import shutil
from pathlib import Path

import numpy as np
import pytest

import hateful_memes
from hateful_memes.checkpoint.folder import load_checkpoint
from tests.results import scores

STORED = Path(__file__).parents[1] / "stored"


def names_in(folder):
    return {file.name for file in folder.glob("[!.]*")}


@pytest.mark.parametrize("system", ["captionbert", "fusion"])
def test_an_old_checkpoint_becomes_a_complete_repository(system, command, test_memes, tmp_path):
    source, folder = STORED / "format-1" / system, tmp_path / "new" / "model"
    assert command("export", source, "--output-dir", folder).out == f"{folder}\n"
    assert {"README.md", "handler.py", "requirements.txt", "pipeline.py", "processor.py"} <= names_in(folder)
    assert load_checkpoint(folder).trained_on == load_checkpoint(source).trained_on != set()
    before, after = (scores(hateful_memes.pipeline(each, precision="fp32")(test_memes)) for each in (source, folder))
    np.testing.assert_allclose(after, before, atol=1e-6)
    if system == "fusion":
        assert hateful_memes.list_memory(folder) == hateful_memes.list_memory(source) != []


def test_the_card_goes_along_and_other_files_do_not(checkpoint, tmp_path):
    source = shutil.copytree(checkpoint("txtbert"), tmp_path / "run")
    for name in ("README.md", "notes.txt"):
        (source / name).write_text("My own words.")
    folder = hateful_memes.export(source, output_dir=tmp_path / "model")
    assert (folder / "README.md").read_text() == "My own words."
    assert names_in(folder) == names_in(checkpoint("txtbert"))


def test_nothing_is_overwritten(checkpoint, command, tmp_path):
    (tmp_path / "README.md").write_text("Mine.")
    for taken in (tmp_path, tmp_path / "README.md"):
        assert "new or empty folder" in command("export", checkpoint("txtbert"), "--output-dir", taken).err
    assert command("export", tmp_path / "absent", "--output-dir", tmp_path / "new").status == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["Mine."]
