import shutil

import numpy as np
import pytest

import hateful_memes
from hateful_memes import UserError
from hateful_memes.checkpoint.folder import read_config
from tests.results import scores


def scores_of(folder, memes):
    return scores(hateful_memes.pipeline(folder, precision="fp32")(memes))


def test_the_default_is_the_mean_of_txtbert_and_imgbert(checkpoint, test_memes):
    text, image, both = (scores_of(checkpoint(system), test_memes) for system in ("txtbert", "imgbert", "ensemble"))
    np.testing.assert_allclose(both, (text + image) / 2, atol=1e-5)


@pytest.mark.parametrize(
    "systems",
    [("txtbert", "captionbert"), ("mnn-bert", "captionbert", "txtimgrac"), ("ensemble", "txtrac", "captionbert")],
)
def test_any_members_are_averaged(checkpoint, test_memes, tmp_path, systems):
    hateful_memes.ensemble([checkpoint(system) for system in systems], tmp_path)
    expected = np.mean([scores_of(checkpoint(system), test_memes) for system in systems], axis=0)
    np.testing.assert_allclose(scores_of(tmp_path, test_memes), expected, atol=1e-5)


def test_only_a_task_that_one_member_has_keeps_its_thresholds(checkpoint, demo_memes, tiny, tmp_path, caplog):
    hateful_memes.train(demo_memes, "txtbert", task="picnic", output_dir=tmp_path / "picnic", **tiny)
    hateful_memes.ensemble([checkpoint("txtbert"), tmp_path / "picnic"], tmp_path / "both")
    config = read_config(tmp_path / "both")
    assert config["run"]["unchosen_thresholds"] == ["picnic"]
    assert config["thresholds"][1:] == read_config(checkpoint("txtbert"))["thresholds"][1:]
    assert "No thresholds were chosen for picnic" in caplog.text


def test_members_that_need_other_inputs_are_refused(checkpoint, demo_memes, tiny, tmp_path):
    with pytest.raises(UserError, match="different tokenizers"):
        hateful_memes.ensemble([checkpoint("txtbert"), checkpoint("mnn-base")], tmp_path / "out")
    hateful_memes.train(demo_memes, "imgbert", output_dir=tmp_path / "larger", image_size=48, **tiny)
    with pytest.raises(UserError, match="different image sizes"):
        hateful_memes.ensemble([checkpoint("imgbert"), tmp_path / "larger"], tmp_path / "out")


def test_members_that_disagree_on_a_tasks_labels_are_refused(checkpoint, tmp_path):
    config = shutil.copytree(checkpoint("txtbert"), tmp_path / "other") / "config.json"
    config.write_text(config.read_text().replace("leafy", "wooden"))
    with pytest.raises(UserError, match="agree on the labels of the task 'theme'"):
        hateful_memes.ensemble([checkpoint("txtbert"), config.parent], tmp_path / "out")
