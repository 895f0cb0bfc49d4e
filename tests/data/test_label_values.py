import numpy as np
import pytest

from hateful_memes import UserError, load_memes
from hateful_memes.data.columns import gold_of, tasks_of
from hateful_memes.data.labelled import read_labelled
from hateful_memes.models.labels import HATE, PC, Task
from tests.data.samples import write, write_rows


@pytest.fixture
def read(tmp_path):
    def read(column, values, form="t.jsonl", **options):
        rows = [{"text": f"meme {n}", column: value} for n, value in enumerate(values)]
        table = read_labelled(write_rows(tmp_path / form, rows), **options)
        return table.tasks, table.gold(table.tasks).tolist()

    return read


@pytest.mark.parametrize("form", ["t.jsonl", "t.csv", "t.parquet"])
@pytest.mark.parametrize(
    "values",
    [
        [1, 0],
        [1.0, 0.0],
        ["1.00", "0E+00"],
        [True, False],
        ["YES", "no "],
        ["hateful", "Not Hateful"],
        [["hateful"], ["not-hateful"]],
    ],
)
def test_every_spelling_of_a_binary_label(read, form, values):
    assert read("label", values, form) == ([HATE], [[1], [0]])


@pytest.mark.parametrize(
    ("form", "values"),
    [
        ("t.jsonl", [["religion", "race"], []]),
        ("t.jsonl", ["Race; religion", "pc_empty"]),
        ("t.parquet", [["race", "religion"], []]),
        ("t.csv", ["race;religion", ""]),
        ("t.csv", ["['race', 'religion']", "[]"]),
        ("t.csv", ['["race","religion"]', '["pc_empty"]']),
    ],
)
@pytest.mark.parametrize("column", ["gold_pc", "pc"])
def test_every_spelling_of_a_list(read, form, values, column):
    assert read(column, values, form, label_columns=[column]) == ([PC], [[1, 0, 1, 0, 0], [0] * 5])


def test_only_a_semicolon_separates(read):
    tasks, gold = read("labels", ["cats, dogs;a/b", "a/b", "A/B"], "t.csv")
    assert (tasks, gold) == ([Task("labels", ("a/b", "cats, dogs"))], [[1, 1], [1, 0], [1, 0]])


def test_a_label_is_the_same_however_its_accents_are_stored(read):
    assert read("labels", ["caf\u00e9", "cafe\u0301", "caf\u00e9"]) == ([Task("labels", ("café",))], [[1]] * 3)


def test_a_full_stop_makes_no_new_label(read):
    assert read("labels", ["food", "Food.", "food"]) == ([Task("labels", ("food",))], [[1]] * 3)


def test_a_yes_no_column_is_one_label_named_after_it(read):
    assert read("Spam", ["yes", "no"], label_columns=["SPAM"]) == ([Task("spam", ("spam",))], [[1], [0]])


@pytest.mark.parametrize("column", ["kind", "label"])
@pytest.mark.parametrize("empty", ["fine", ""])
def test_another_column_gives_its_values_less_the_empty_label(read, column, empty):
    found = read(column, ["scam", empty, "ad"], "t.csv", label_columns=[column], empty_label=empty)
    assert found == ([Task(column, ("ad", "scam"))], [[0, 1], [0, 0], [1, 0]])


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("label", [1, 2], r"line 2: expected 0 or 1 in 'label', but found '2'.*--label-column label"),
        ("label", [1, 0.5], r"found '0.5'"),
        ("label", [1, "0;1"], r"either 0 or 1"),
        ("gold_pc", [["race"], ["age"]], r"line 2: expected race, .* but found 'age'"),
        ("gold_pc", ["race", "race,sex"], r"found 'race,sex'"),
        ("labels", ["cat", "cat, dog"], r"line 2: 'cat, dog' in 'labels' may be one label or several"),
        ("labels", [[{"name": "cat"}]], r"line 1: expected labels"),
        ("labels", [[0, 1, 0], [1, 0, 0]], r"line 1: expected the names of labels"),
        ("labels", ["['a' 'b']", "a"], r"line 1: expected labels"),
        ("label", [None, None], r"has no labels"),
        ("label", [-1, -1], r"has no labels"),
    ],
)
def test_an_unknown_value_is_named(read, column, values, message):
    with pytest.raises(UserError, match=message):
        read(column, values)


@pytest.mark.parametrize(
    ("column", "values", "form", "gold"),
    [
        ("label", [1, None, 0], "t.jsonl", [[1], [np.nan], [0]]),
        ("label", [1, None, 0], "t.parquet", [[1], [np.nan], [0]]),
        ("label", ["1.0", "", "NA"], "t.csv", [[1], [np.nan], [np.nan]]),
        ("labels", [["a"], None, []], "t.jsonl", [[1], [np.nan], [0]]),
        ("labels", ["a", "", "[]"], "t.csv", [[1], [np.nan], [0]]),
        ("labels", ["a", "", "none"], "t.csv", [[1], [np.nan], [0]]),
        ("kind", ["a", "", "b"], "t.csv", [[1, 0], [np.nan, np.nan], [0, 1]]),
    ],
)
def test_a_missing_label_is_not_harmless(read, caplog, column, values, form, gold):
    np.testing.assert_equal(read(column, values, form, label_columns=[column])[1], gold)
    assert "rows are not labelled" in caplog.text


def test_a_blank_list_is_empty_only_where_the_meme_was_judged(tmp_path):
    table = read_labelled(write(tmp_path / "t.csv", "text,label,labels\na,1,cat\nb,0,\nc,,\n"))
    np.testing.assert_equal(table.gold(table.tasks), [[1, 1], [0, 0], [np.nan, np.nan]])


def test_blanks_beside_ticks_are_harmless_on_request(read):
    assert read("label", [1, ""], "t.csv", empty_label="")[1] == [[1], [0]]
    np.testing.assert_equal(read("label", [1, "", 0], "t.csv", empty_label="")[1], [[1], [np.nan], [0]])


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (["not tasty", "very tasty", "somewhat tasty"], ("somewhat tasty", "very tasty")),
        (["Non-Spicy", "spicy"], ("spicy",)),
        (["None", "tasty"], ("tasty",)),
        (["safe", "not safe"], ("not safe",)),
        (["neither", "nonsense", "no smoking"], ("no smoking", "nonsense")),
    ],
)
def test_a_value_that_says_harmless_is_no_label(read, values, labels):
    [task], gold = read("labels", values)
    assert (task.labels, [any(row) for row in gold]) == (labels, [False] + [True] * len(labels))


def test_a_model_that_has_a_harmless_output_still_gets_its_gold(tmp_path):
    table = read_labelled(write(tmp_path / "t.csv", "id,labels\n1,none\n2,cat\n"))
    assert table.gold([Task("labels", ("cat", "none"))]).tolist() == [[0, 1], [1, 0]]


def test_typed_lists_and_slips(tmp_path, caplog):
    write(tmp_path / "train.csv", 'text,labels\na,tasty\nb,tuneful\nc,"tasty, tuneful"\nd,tuneful|tasty\ne,none\n')
    write(tmp_path / "val.csv", "text,labels\nf,tasty\ng,tunefull\nh,none\n")
    memes, task = load_memes(tmp_path), Task("labels", ("tasty", "tuneful"))
    assert tasks_of(memes["train"]) == [task]
    assert gold_of(memes["train"], [task]).tolist() == [[1, 0], [0, 1], [1, 1], [1, 1], [0, 0]]
    np.testing.assert_equal(gold_of(memes["val"], [task]), [[1, 0], [np.nan, np.nan], [0, 0]])
    assert f"'tunefull' ({tmp_path / 'val.csv'}, line 3)" in caplog.text


def test_label_studios_choices(read):
    values = ["food", "music", '{"choices": ["food", "music"]}']
    assert read("topic", values, "t.csv") == ([Task("topic", ("food", "music"))], [[1, 0], [0, 1], [1, 1]])


def test_every_empty_label_counts(tmp_path, command):
    table = write(tmp_path / "t.csv", "text,spice,sweet\na,plain,syrupy\nb,hot,unsweetened\n")
    columns = ["--label-column", "spice", "--label-column", "sweet"]
    outcome = command("data", "check", table, *columns, "--empty-label", "plain", "--empty-label", "unsweetened")
    assert [line.split()[0] for line in outcome.out.splitlines() if line.startswith("s")] == [
        "spice/hot",
        "sweet/syrupy",
    ]
    assert not outcome.err


def test_own_labels_are_those_found_in_training(tmp_path, caplog):
    write(tmp_path / "train.csv", "text,labels\na,cat\nb,dog\n")
    write(tmp_path / "val.csv", "text,labels\nc,Dog;owl\n")
    val = load_memes(tmp_path)["val"]
    assert tasks_of(val) == [Task("labels", ("cat", "dog"))]
    assert gold_of(val, tasks_of(val)).tolist() == [[0, 1]]
    assert "owl" in caplog.text


def test_a_checkpoints_labels_are_matched_by_name(tmp_path):
    table = read_labelled(write(tmp_path / "t.csv", "id,labels\n1,dog\n2,cat;dog\n"))
    assert table.gold([Task("labels", ("owl", "Dog", "cat"))]).tolist() == [[0, 1, 0], [0, 1, 1]]
    with pytest.raises(UserError, match="no labels for the task 'hate', only for labels"):
        table.gold([HATE])
