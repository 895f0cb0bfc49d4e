import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import hateful_memes
from hateful_memes import UserError, add_to_memory, list_memory, remove_from_memory
from hateful_memes.models.memory import MEMORY_FILE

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


def scores(classify, *memes):
    return np.array([[entry["score"] for entry in result] for result in classify(list(memes))])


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
    before = scores(classify, meme(0), *test_memes)
    ids = add_to_memory(classify, [meme(0, ["picnic", "leafy"])])
    assert certain_labels(classify, meme(0)) == ["picnic", "leafy"]
    assert certain_labels(hateful_memes.pipeline(folder, precision="fp32"), meme(0)) == ["picnic", "leafy"]
    assert list_memory(folder) == [{"id": ids[0], "added": True, "text": WORDS, "labels": ["picnic", "leafy"]}]

    remove_from_memory(classify, ids)
    np.testing.assert_allclose(scores(classify, meme(0), *test_memes), before, atol=1e-6)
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
    long = {"image": file.getvalue(), "text": f"{WORDS} {OTHER_WORDS} " * 4, "labels": []}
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
    before = scores(classify, *test_memes)
    assert before.std(axis=0).max() > 1e-3
    ids = add_to_memory(classify, [meme(0, ["picnic"])])
    assert certain_labels(classify, meme(0)) == ["picnic"]
    np.testing.assert_array_equal(scores(classify, *test_memes), before)
    remove_from_memory(classify, ids)
    assert not (folder / MEMORY_FILE).exists()


def test_edits_at_once_lose_nothing(folder):
    pipelines = [hateful_memes.pipeline(folder, precision="fp32") for _ in range(3)]

    def add_some(index):
        return [add_to_memory(pipelines[index], [meme(10 * index + step)])[0] for step in range(4)]

    with ThreadPoolExecutor(3) as pool:
        ids = [id_ for some in pool.map(add_some, range(3)) for id_ in some]
    assert sorted(row["id"] for row in list_memory(folder)) == sorted(ids)


def test_interrupted_edit_changes_nothing(classify, folder, monkeypatch):
    def write_half(_, path):
        path.write_bytes(b"half a file")
        raise KeyboardInterrupt

    before = (folder / MEMORY_FILE).read_bytes()
    monkeypatch.setattr("hateful_memes.models.modeling_base.save_file", write_half)
    with pytest.raises(KeyboardInterrupt):
        add_to_memory(classify, [meme(0, ["picnic"])])
    assert (folder / MEMORY_FILE).read_bytes() == before
    assert certain_labels(classify, meme(0)) is None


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
    assert command("memory", "list", folder).rows == [{"id": id_, "added": True, "text": WORDS, "labels": ["picnic"]}]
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
