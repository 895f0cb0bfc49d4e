import pytest

from hateful_memes import UserError
from hateful_memes.data.columns import labelled_rows, tasks_of
from hateful_memes.data.load import load_table
from hateful_memes.data.trainable import require_both_classes, training_split
from hateful_memes.models.labels import HATE, PC
from tests.data.samples import write_rows


def table(tmp_path, columns, **options):
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return load_table(
        write_rows(tmp_path / "t.csv", [{"text": f"meme {n}"} | r for n, r in enumerate(rows)]), **options
    )


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": [1, 1, ""]}, "all 2 training memes are hateful"),
        ({"labels": ["[]", "none"]}, "all 2 training memes are harmless"),
        ({"label": [0, 0]}, "all 2 training memes are harmless"),
        ({"labels": ["bland", "tasty"]}, r"\(bland, tasty\).*--empty-label"),
    ],
)
def test_a_task_needs_both_classes(tmp_path, columns, message):
    train = table(tmp_path, columns)
    with pytest.raises(UserError, match=message):
        require_both_classes(labelled_rows(train, tasks_of(train)), tasks_of(train), inherited=["hate"])


def test_a_parents_task_may_have_one_class_beside_a_sound_one(tmp_path):
    train = table(tmp_path, {"label": [0, 1], "gold_pc": ["pc_empty", ""]})
    assert require_both_classes(train, [HATE, PC], inherited=["hate", "pc"]) is None
    with pytest.raises(UserError, match="two classes in the task 'pc'"):
        require_both_classes(train, [HATE, PC])


@pytest.mark.parametrize("empty", ["bland", ""])
def test_saying_what_is_harmless_is_enough(tmp_path, empty):
    train = table(tmp_path, {"labels": ["bland", "tasty"]}, empty_label=empty)
    assert require_both_classes(train, [*tasks_of(train), PC]) is None


def test_a_hate_column_is_used_where_nothing_else_is_a_label(tmp_path):
    train = table(tmp_path, {"hate": [0, 1, 1], "target": ["", 1, 2]})
    assert tasks_of(training_split({"train": train})) == [HATE]


def test_without_labels_the_likely_columns_are_named(tmp_path):
    train = table(tmp_path, {"rude": [0, 1, 1, 0], "serial": [5, 6, 7, 8]})
    with pytest.raises(UserError, match=r"--label-column. These columns look like labels: rude\.$"):
        training_split({"train": train})
    with pytest.raises(UserError, match="has only test"):
        training_split({"test": train})
