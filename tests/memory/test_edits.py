import io
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import ExifTags, Image

import hateful_memes
from hateful_memes import UserError, add_to_memory, list_memory, remove_from_memory
from hateful_memes.memory.added_memes import added_memes, has_key_of, stored_memory
from hateful_memes.memory.edits import added_labels, keep_memory_in
from hateful_memes.models.added import label_row
from hateful_memes.models.labels import WOAH_TASKS
from hateful_memes.models.memory import ADDED_FILE, MEMORY_FILE
from tests.results import scores
from tests.test_stored import MEMES as STORED_MEMES
from tests.test_stored import STORED

WORDS, OTHER_WORDS = "time for jazz on a monday", "never enough cake with the family"
both_systems = pytest.mark.parametrize("system", ["fusion", "mnn-base"])


def picture(seed):
    blocks = np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize((128, 128), Image.Resampling.BICUBIC)


def degraded(image):
    file = io.BytesIO()
    image.resize((80, 80)).save(file, "JPEG", quality=40)
    return file.getvalue()


def meme(seed, labels=(), text=WORDS):
    return {"image": picture(seed), "text": text, "labels": list(labels)}


def certain_labels(classify, meme):
    """The labels of a meme whose scores the memory has settled, and otherwise None."""
    result = classify(meme)
    settled = all(min(entry["score"], 1 - entry["score"]) < 1e-5 for entry in result)
    return [entry["label"] for entry in result if entry["score"] > 0.5] if settled else None


@pytest.fixture
def system():
    return "fusion"


@pytest.fixture
def folder(system, checkpoint, tmp_path):
    return shutil.copytree(checkpoint(system), tmp_path / "model")


@pytest.fixture
def classify(folder):
    return hateful_memes.pipeline(folder, precision="fp32")


@both_systems
def test_added_meme_counts_at_once_and_removal_restores_scores(classify, folder, test_memes):
    before = scores(classify([meme(0), *test_memes]))
    ids = add_to_memory(classify, [meme(0, ["picnic", "leafy"])])
    assert certain_labels(classify, meme(0)) == ["picnic", "leafy"]
    assert certain_labels(hateful_memes.pipeline(folder, precision="fp32"), meme(0)) == ["picnic", "leafy"]
    tasks = {"picnic": ["picnic"], "theme": ["leafy"], "sticker": []}
    listed = {"id": ids[0], "added": True, "text": WORDS, "labels": ["picnic", "leafy"], "tasks": tasks}
    assert list_memory(folder) == [listed]
    np.testing.assert_allclose(scores(classify(test_memes)), before[1:], atol=1e-5)

    remove_from_memory(classify, ids)
    np.testing.assert_allclose(scores(classify([meme(0), *test_memes])), before, atol=1e-6)
    assert list_memory(folder) == []


def test_only_a_copy_inherits_the_labels(classify):
    add_to_memory(classify, [meme(0, ["picnic"])])
    assert certain_labels(classify, {"image": degraded(picture(0)), "text": WORDS.upper()}) == ["picnic"]
    assert certain_labels(classify, meme(0, text=OTHER_WORDS)) is None
    assert certain_labels(classify, meme(1)) is None


def test_newest_copy_wins(classify):
    add_to_memory(classify, [meme(0, ["picnic"])])
    newer = add_to_memory(classify, [{"image": degraded(picture(0)), "text": WORDS, "labels": []}])
    assert certain_labels(classify, meme(0)) == []
    remove_from_memory(classify, newer)
    assert certain_labels(classify, meme(0)) == ["picnic"]


def test_added_meme_outranks_its_training_copy(classify, demo_memes):
    known = {name: demo_memes["train"][0][name] for name in ("image", "text")}
    add_to_memory(classify, [{**known, "labels": ["tasty", "tuneful"]}])
    assert certain_labels(classify, known) == ["tasty", "tuneful"]


def test_same_content_has_one_entry_with_the_last_labels(folder):
    first = add_to_memory(folder, [meme(0, ["tasty"]), meme(1), meme(0, ["leafy"])])
    assert first[0] == first[2] != first[1]
    assert [(row["id"], row["labels"]) for row in list_memory(folder)] == [(first[0], ["leafy"]), (first[1], [])]
    assert add_to_memory(folder, meme(1, ["picnic"])) == [first[1]]
    assert [row["labels"] for row in list_memory(folder)] == [["picnic"], ["leafy"]]


def test_every_frame_and_window_of_an_added_meme_counts(classify):
    file = io.BytesIO()
    picture(0).save(file, "GIF", save_all=True, append_images=[picture(1)])
    long = {"image": file.getvalue(), "text": f"{WORDS} {OTHER_WORDS} " * 50, "labels": []}
    assert len(classify.processor.windows(long["text"])) > 1
    add_to_memory(classify, [long])
    assert certain_labels(classify, long) == []


def test_blank_picture_without_words_can_be_added(classify):
    blank = {"image": Image.new("RGB", (40, 40), "grey"), "text": "", "labels": ["leafy"]}
    add_to_memory(classify, [blank])
    assert certain_labels(classify, blank) == ["leafy"]


def test_checkpoint_without_memory_works_and_can_be_taught(folder, test_memes):
    (folder / MEMORY_FILE).unlink()
    classify = hateful_memes.pipeline(folder, precision="fp32")
    before = scores(classify(test_memes))
    assert before.std(axis=0).max() > 1e-3
    ids = add_to_memory(classify, [meme(0, ["picnic"])])
    assert certain_labels(classify, meme(0)) == ["picnic"]
    np.testing.assert_array_equal(scores(classify(test_memes)), before)
    remove_from_memory(classify, ids)
    assert not (folder / ADDED_FILE).exists()


def test_edits_at_once_lose_nothing(folder):
    pipelines = [hateful_memes.pipeline(folder, precision="fp32") for _ in range(3)]

    def add_some(index):
        return [add_to_memory(pipelines[index], [meme(10 * index + step)])[0] for step in range(4)]

    with ThreadPoolExecutor(3) as pool:
        ids = [id_ for some in pool.map(add_some, range(3)) for id_ in some]
    assert sorted(row["id"] for row in list_memory(folder)) == sorted(ids)


def test_a_killed_edit_changes_nothing_and_leaves_nothing(classify, folder):
    ids, files = add_to_memory(classify, [meme(0, ["picnic"])]), sorted(folder.iterdir())
    before = (folder / ADDED_FILE).read_bytes()
    killed = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("DELETE FROM memes")
database.execute("INSERT INTO pictures VALUES ('spills to disk', zeroblob(9000000))")
os._exit(1)"""
    subprocess.run([sys.executable, "-c", killed, folder / ADDED_FILE], check=False)
    assert (folder / ADDED_FILE).read_bytes() != before
    assert [row["id"] for row in list_memory(folder)] == ids
    assert (sorted(folder.iterdir()), (folder / ADDED_FILE).read_bytes()) == (files, before)


def test_an_edit_writes_only_its_own_meme_and_reaches_other_pipelines(classify, folder):
    add_to_memory(folder, [meme(0, ["picnic"])])
    stamps = [(folder / MEMORY_FILE).stat().st_mtime_ns, (folder / ADDED_FILE).stat().st_ino]
    assert certain_labels(classify, meme(0)) == ["picnic"]
    ids = add_to_memory(folder, [meme(1, ["leafy"], "a secret recipe")])
    assert certain_labels(classify, meme(1, text="a secret recipe")) == ["leafy"]
    remove_from_memory(folder, ids)
    assert certain_labels(classify, meme(1, text="a secret recipe")) is None
    assert [(folder / MEMORY_FILE).stat().st_mtime_ns, (folder / ADDED_FILE).stat().st_ino] == stamps
    assert b"a secret recipe" not in (folder / ADDED_FILE).read_bytes()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_metadata_is_not_kept(kind, classify, folder):
    file, exif = io.BytesIO(), Image.Exif()
    exif[ExifTags.Base.Artist], exif[ExifTags.Base.Orientation] = "a private name", 6
    picture(0).rotate(90).save(file, kind, exif=exif, comment="a private name", xmp=b"a private name")
    add_to_memory(classify, [{**meme(0, ["picnic"]), "image": file.getvalue()}])
    assert b"a private name" not in (folder / ADDED_FILE).read_bytes()
    assert certain_labels(classify, meme(0)) == ["picnic"]


def test_a_task_without_a_label_keeps_the_models_scores(classify):
    before = classify(meme(0))
    add_to_memory(classify, [{**meme(0), "labels": {"picnic": ["picnic"]}}])
    expected = [1 if entry["task"] == "picnic" else entry["score"] for entry in before]
    np.testing.assert_allclose(scores(classify(meme(0))), expected, atol=1e-5)
    assert added_labels(classify, picture(0), WORDS) == {"picnic": ["picnic"]}


def test_harmless_clears_all_three_woah_tasks_and_hateful_sets_one():
    tasks = list(WOAH_TASKS.values())
    np.testing.assert_array_equal(label_row({"hate": []}, tasks), [0] * 13)
    np.testing.assert_array_equal(label_row({"hate": ["hateful"]}, tasks), [1] + [np.nan] * 12)


def test_a_memory_kept_elsewhere_leaves_the_model_alone_and_serves_another(classify, folder, checkpoint, tmp_path):
    own = add_to_memory(classify, [meme(0, ["picnic"])])
    keep_memory_in(classify, tmp_path / "store")
    add_to_memory(classify, [meme(1, ["leafy"], text="")])
    assert certain_labels(classify, meme(0)) == ["picnic"]
    remove_from_memory(classify, own)
    assert [row["id"] for row in list_memory(folder)] == own

    other = hateful_memes.pipeline(checkpoint("mnn-base"), precision="fp32")
    keep_memory_in(other, tmp_path / "store")
    assert [certain_labels(other, meme(1, text="")), len(list_memory(other))] == [["leafy"], 1]


def test_a_memory_of_format_1_matches_and_is_upgraded_by_its_first_edit(tmp_path):
    folder = shutil.copytree(STORED / "format-1" / "fusion", tmp_path / "model")
    classify, (listed,) = hateful_memes.pipeline(folder, precision="fp32"), list_memory(folder)
    assert has_key_of(classify.model, classify.processor, added_memes(classify.model)[0])
    assert classify(STORED_MEMES[2])[0]["match"] == listed["id"]
    exported = hateful_memes.export(folder, output_dir=tmp_path / "exported")
    for each in exported, classify:
        add_to_memory(each, [meme(0)])
        assert list_memory(each)[1:] == [listed]
    assert classify(STORED_MEMES[2])[0]["match"] == listed["id"]
    assert json.loads((folder / "config.json").read_text())["format_version"] > 1
    remove_from_memory(folder, [row["id"] for row in list_memory(folder)])
    assert [row for row in list_memory(folder, training=True) if row["id"] == listed["id"]] == []


def test_a_meme_of_format_1_can_be_removed_after_calibration(demo_memes, tmp_path):
    hateful_memes.calibrate(STORED / "format-1" / "fusion", demo_memes["test"], output_dir=tmp_path)
    (listed,) = list_memory(tmp_path)
    remove_from_memory(tmp_path, listed["id"])
    assert listed["id"] not in stored_memory(tmp_path).ids


def test_exported_memes_are_data(classify, folder, checkpoint, command, tmp_path):
    partly = {**meme(1, text=OTHER_WORDS), "labels": {"picnic": []}}
    add_to_memory(classify, [meme(0, ["picnic", "leafy"]), partly, meme(2, text="")])
    assert command("memory", "export", folder, "--output-dir", tmp_path / "data").status == 0
    added = command("memory", "add", checkpoint("fusion"), tmp_path / "data", "--output-dir", tmp_path / "copy")
    assert (added.status, list_memory(checkpoint("fusion"))) == (0, [])
    again, before = ({row["text"]: row["tasks"] for row in list_memory(each)} for each in (tmp_path / "copy", folder))
    assert again == before


def test_a_damaged_file_leaves_no_copy_of_the_model_without_its_memes(command, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(degraded(picture(0))[:700])
    (tmp_path / "new.jsonl").write_text(json.dumps({"img": "cut.jpg", "text": WORDS, "picnic": 1}))
    model = STORED / "format-2" / "fusion"
    refused = command("memory", "add", model, tmp_path / "new.jsonl", "--output-dir", tmp_path / "copy")
    assert (refused.status, "cut.jpg is damaged" in refused.err, (tmp_path / "copy").exists()) == (2, True, False)


def test_the_starter_is_read_only(command, demo_folder):
    refused = command("memory", "add", "starter", demo_folder)
    assert (refused.status, "--output-dir" in refused.err) == (2, True)


def test_an_ensemble_keeps_the_added_memes_of_its_members_until_they_are_removed(folder, checkpoint, tmp_path):
    ids, joined = add_to_memory(folder, [meme(0, ["picnic"])]), tmp_path / "joined"
    hateful_memes.ensemble([checkpoint("fusion"), folder], output_dir=joined)
    classify = hateful_memes.pipeline(joined, precision="fp32")
    assert certain_labels(classify, meme(0)) == ["picnic"]
    assert list_memory(joined) == list_memory(folder)
    with pytest.raises(UserError, match="can be edited"):
        add_to_memory(joined, [meme(1)])
    remove_from_memory(classify, ids)
    assert "match" not in classify(meme(0))[0]
    assert not (joined / "added_memes.db").exists()


@both_systems
def test_retraining_keeps_added_memes(system, classify, folder, demo_memes, tiny):
    add_to_memory(classify, [meme(0, ["picnic"]), meme(1, text=OTHER_WORDS)])
    before = list_memory(folder)
    fewer = {**demo_memes, "train": demo_memes["train"].select(range(36))}
    hateful_memes.train(fewer, system, output_dir=folder, overwrite=True, **tiny)
    assert list_memory(folder) == before
    assert certain_labels(hateful_memes.pipeline(folder, precision="fp32"), meme(0)) == ["picnic"]
    with pytest.raises(UserError, match="retrained after it was loaded"):
        add_to_memory(classify, [meme(2)])


@pytest.mark.parametrize(
    ("options", "reason"), [({"system": "txtbert"}, "cannot hold them"), ({"task": "picnic"}, "for the tasks")]
)
def test_retraining_that_would_lose_added_memes_is_refused(options, reason, folder, demo_memes, tiny):
    add_to_memory(folder, [meme(0, ["leafy"])])
    with pytest.raises(UserError, match=reason):
        hateful_memes.train(demo_memes, output_dir=folder, overwrite=True, **tiny, **options)
    assert len(list_memory(folder)) == 1


@pytest.mark.parametrize(
    ("memes", "message"),
    [
        ([], "found none"),
        ([meme(0), meme(1, ["picknick"])], "picknick"),
        ([{"image": picture(0), "text": WORDS}], "Expected each meme as"),
        ([{**meme(0), "labels": {"hate": []}}], "Expected tasks among"),
        ([meme(0), {**meme(1), "image": b"not a picture"}], "image"),
    ],
)
def test_mistakes_add_nothing(memes, message, classify, folder):
    with pytest.raises(UserError, match=message):
        add_to_memory(classify, memes)
    assert list_memory(folder) == []


@pytest.mark.parametrize("system", ["mnn-base"])
def test_mnn_cannot_be_emptied(folder):
    with pytest.raises(UserError, match="empty memory"):
        remove_from_memory(folder, [row["id"] for row in list_memory(folder, training=True)])


def test_commands(folder, command, tmp_path, demo_folder):
    picture(0).save(tmp_path / "new.png")
    table, row = tmp_path / "new.jsonl", {"img": "new.png", "text": WORDS, "picnic": 1, "theme": [], "sticker": []}
    table.write_text(json.dumps(row))
    (id_,) = command("memory", "add", folder, table).out.split()
    assert [(row["id"], row["labels"]) for row in command("memory", "list", folder).rows] == [(id_, ["picnic"])]
    assert len(command("memory", "list", folder, "--all").rows) == 43

    refused = command("memory", "remove", folder, id_, "no-such-id")
    assert (refused.status, "no-such-id" in refused.err, len(list_memory(folder))) == (2, True, 1)
    assert command("memory", "remove", folder, id_).status == 0
    assert command("memory", "list", folder).out == ""

    table.write_text(json.dumps(row | {"theme": ["sporty"]}))
    assert "sporty" in command("memory", "add", folder, table).err
    assert len(command("memory", "add", folder, demo_folder, "--on", "val").out.split()) == 7
    assert "trained on 7 of these 7" in command("evaluate", folder, demo_folder, "--on", "val").err
    assert len(command("memory", "add", folder, demo_folder).out.split()) == 60


def test_other_models_are_refused(checkpoint, command):
    assert "--system fusion" in command("memory", "list", checkpoint("txtbert")).err
    assert "local folder" in command("memory", "list", "someone/some-model").err


def test_a_folder_of_harmless_corrections_is_read_with_the_columns_of_training(command, demo_folder, tiny, tmp_path):
    for name, verdicts in {"data": ["clean", "rude", "odd"] * 4, "fixes": ["clean"] * 3}.items():
        rows = [f"{demo_folder}/img/{i + 1:05}.png,{name} {i},{verdict}" for i, verdict in enumerate(verdicts)]
        (tmp_path / name).mkdir()
        (tmp_path / name / "train.csv").write_text("\n".join(["img,words,verdict", *rows]))
    columns = {"text_column": "words", "label_columns": ["verdict"], "empty_label": "clean"}
    with pytest.raises(UserError, match="no training meme has any"):
        hateful_memes.train(
            hateful_memes.load_memes(tmp_path / "fixes", **columns), output_dir=tmp_path / "run", **tiny
        )
    hateful_memes.train(hateful_memes.load_memes(tmp_path / "data", **columns), output_dir=tmp_path / "run", **tiny)
    assert command("memory", "add", tmp_path / "run", tmp_path / "fixes").status == 0
    added = sorted((meme["text"], meme["labels"]) for meme in list_memory(tmp_path / "run"))
    assert added == [(f"fixes {i}", []) for i in range(3)]
