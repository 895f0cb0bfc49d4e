import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hateful_memes import UserError
from hateful_memes.data.ids import IdIndex, canonical_id
from hateful_memes.data.inputs import read_inputs
from hateful_memes.data.labelled import read_labelled
from hateful_memes.data.tables import read_rows
from tests.data.samples import picture, write, write_rows

FORMS = ["t.jsonl", "t.json", "t.array.json", "t.csv", "t.tsv", "t.parquet"]
CLEAN = "id,text,label\n007,café “au lait”,1\n8,plain,0\n"


def cells(path):
    return [row.values for row in read_rows(path)]


def content(path):
    table = read_labelled(path)
    return [(meme.id, meme.text, *gold) for meme, gold in zip(table.memes, table.gold(table.tasks), strict=True)]


@pytest.mark.parametrize(
    "raw",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Our memes, second batch\n\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("8,", "id,text,label\n8,"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        " Label ,ID,TEXT\n1,007,café “au lait”\n0,8,plain",
        ",id,text,label\n0,007,café “au lait”,1\n1,8,plain,0\n",
    ],
)
def test_a_spreadsheets_csv_reads_as_the_clean_one(tmp_path, raw):
    assert content(write(tmp_path / "t.csv", raw)) == [("007", "café “au lait”", 1), ("8", "plain", 0)]


_texts = st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), min_size=1).map(str.strip).filter(bool)
_latin = st.text(st.characters(min_codepoint=32, max_codepoint=126), max_size=9).map("{}é ok".format).map(str.strip)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    data=st.data(),
    form=st.sampled_from(FORMS),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_what_is_written_is_read(tmp_path_factory, data, form, encoding, delimiter, newline):
    memes = data.draw(st.lists(st.tuples(_latin if encoding == "cp1252" else _texts, st.integers(0, 1)), min_size=1))
    rows = [{"id": f"0{n}", "text": text, "label": label} for n, (text, label) in enumerate(memes)]
    path = write_rows(tmp_path_factory.getbasetemp() / form, rows, encoding, delimiter, newline)
    assert content(path) == [tuple(row.values()) for row in rows]


@pytest.mark.parametrize("form", FORMS)
def test_texts_that_look_like_values_stay_text(tmp_path, form):
    texts = ["NA", "null", "None", "1984", "=1+1", "line\u2028separator", "two\nlines"]
    path = write_rows(tmp_path / form, [{"text": text} for text in texts])
    assert [(meme.id, meme.text) for meme in read_labelled(path).memes] == list(enumerate(texts, 1))


def test_json_values_become_text_and_ids_keep_their_type(tmp_path):
    lines = ['{"id": 1, "text": 1984}', '{"id": 2.0, "text": ""}', '{"id": "03", "text": NaN}', r'{"text": "a\ud83d"}']
    memes = read_labelled(write(tmp_path / "t.jsonl", "\n".join(lines))).memes
    assert [(meme.id, meme.text) for meme in memes] == [(1, "1984"), (2, ""), ("03", None), (4, "a\ufffd")]


@pytest.mark.parametrize("column", ["img", "Image", "file_name"])
def test_image_paths_with_backslashes_spaces_and_other_scripts(tmp_path, column):
    image = write(tmp_path / "私の 写真" / "a b.png", picture(0))
    [meme] = read_labelled(write(tmp_path / "t.csv", f"{column},text\n私の 写真\\a b.png,\n")).memes
    assert (meme.image, meme.text) == (str(image), None)


@pytest.mark.parametrize(
    ("name", "raw", "message"),
    [
        ("t.csv", "id,text\n1,a\n2,b,c\n", r"t.csv, line 3: expected 2 cells, but found 3"),
        ("t.csv", 'id,text\n1,"open\n2,b\n', r"t.csv, line 2: the row cannot be parsed"),
        ("t.csv", "id,text\n1,a cup of tea\n2,and a b\0un\n", r"t.csv, line 3: the row holds a NUL byte"),
        ("t.jsonl", '{"text": "tea"}\n{"text": "b\0un"}', r"line 2: the row holds a NUL byte"),
        ("t.csv", "id,text\n1,a\n".encode("utf-16-le"), r"Save it as UTF-8"),
        ("t.json", '{"1": {"text": "a"}, "1": {"text": "b"}}', r"the key '1' appears twice"),
        ("t.json", '{"old": [{"text": "a"}], "new": [{"text": "b"}]}', r"one list of memes .* found old, new"),
        ("t.csv", "id,text,label\n1,two\nlines,1\n2,tea,0", r"line 2: the row ends before the column 'label'"),
        ("t.xlsx", "", r"t.xlsx is broken"),
        ("t.csv", "text,Text\na,b\n", r"line 1: the column 'text' appears twice"),
        ("t.csv", "a,b\n1,2\n", r"Expected a header in .*--text-column"),
        ("t.csv", picture(0), r"Save it as UTF-8"),
        ("t.jsonl", '{"id": 1}\n\n{"id": ', r"t.jsonl, line 3: .*broken"),
        ("t.jsonl", '{"text": "a", "TEXT": "b"}', r"line 1: the column 'text' appears twice"),
        ("t.json", '[{"id": 1},', r"JSON array in .*t.json"),
        ("t.json", "[1]", r"row 1: expected an object"),
        ("t.parquet", "not parquet", r"t.parquet is broken"),
        ("t.doc", "", r"Expected a table \(.jsonl"),
    ],
)
def test_an_ambiguous_file_is_named_with_its_row_and_cause(tmp_path, name, raw, message):
    with pytest.raises(UserError, match=message):
        read_labelled(write(tmp_path / name, raw))


@pytest.mark.parametrize(
    "damage", [lambda raw: raw[:4] + b"\xff" * 50 + raw[54:], lambda raw: raw.replace(b"tea", b"t\xffa")]
)
def test_damage_inside_a_parquet_file_is_named(tmp_path, damage):
    path = write_rows(tmp_path / "t.parquet", [{"text": "a cup of tea"}])
    with pytest.raises(UserError, match=r"t\.parquet is broken"):
        read_labelled(write(path, damage(path.read_bytes())))


@pytest.mark.parametrize("text_first", [True, False])
@pytest.mark.parametrize(
    "texts",
    [
        ["tea", '"more soup', "a bun", 'a pizza of 12"', "milk"],
        ['"more soup" said the cat', '"whole"', 'a 12" pizza'],
        ['"never closed', "tea"],
    ],
)
def test_a_tsv_with_stray_quotes_is_read_without_quoting(tmp_path, texts, text_first):
    lines = [f"{text}\tid" if text_first else f"id\t{text}" for text in ["text", *texts]]
    lines[1:] = [line.replace("id\t", "1\t").replace("\tid", "\t1") for line in lines[1:]]
    assert [row["text"] for row in cells(write(tmp_path / "t.tsv", "\n".join(lines)))] == texts


@pytest.mark.parametrize("last", ["tea", '"tea, please"', 'a pizza of 12"'])
def test_an_open_quote_in_a_csv_costs_only_its_row(tmp_path, last):
    memes = list(read_inputs([write(tmp_path / "t.csv", f'id,text\n7,jam\n8,"jazz\n9,bun\n10,{last}\n')]))
    assert [(meme.id, bool(meme.error)) for meme in memes] == [("7", False), ("8", True), ("9", False), ("10", False)]


def test_a_quoted_cell_may_still_hold_lines_with_commas(tmp_path):
    assert cells(write(tmp_path / "t.csv", 'id,text\n1,"tea\nwell, jam"\n')) == [{"id": "1", "text": "tea\nwell, jam"}]


def test_an_id_that_pandas_made_a_float_is_the_same_meme(tmp_path):
    assert content(write(tmp_path / "t.csv", "id,text,label\n5429.0,tea,1\n1.5,jam,0\n")) == [
        ("5429", "tea", 1),
        ("1.5", "jam", 0),
    ]
    assert IdIndex([("5429.0", "tea")]).get("05429") == "tea"


ROWS = [{"id": "7", "text": "tea", "label": 1}, {"id": "8", "text": "jam", "label": 0}]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["t.json", "t.txt"])
@pytest.mark.parametrize(
    "document",
    [
        ROWS,
        {row["id"]: {"text": row["text"], "label": row["label"]} for row in ROWS},
        {"version": "1", "labels": ["no", "yes"], "memes": ROWS},
        {key: [row[key] for row in ROWS] for key in ROWS[0]},
        {key: {str(n): row[key] for n, row in enumerate(ROWS)} for key in ROWS[0]},
        {"columns": list(ROWS[0]), "index": [0, 1], "data": [list(row.values()) for row in ROWS]},
    ],
)
def test_every_shape_of_json(tmp_path, document, name, indent):
    assert content(write(tmp_path / name, json.dumps(document, indent=indent))) == [("7", "tea", 1), ("8", "jam", 0)]


def test_a_very_long_csv_cell_stays_one_cell(tmp_path):
    long = "many words\n" * 15_000
    path = write_rows(tmp_path / "t.csv", [{"text": long, "notes": ""}, {"text": "short", "notes": long}])
    refused, kept = read_inputs([str(path)])
    assert "the limit is 20,000" in refused.error
    assert (kept.id, kept.text) == (2, "short")


def test_only_what_is_not_utf_8_is_windows_1252_and_says_so(tmp_path, caplog):
    odd = "charset=cp1252 Ã©§¶¤¤¤ é"
    assert cells(write(tmp_path / "a.csv", f"text\n{odd}")) == [{"text": odd}]
    assert not caplog.text
    assert cells(write(tmp_path / "b.csv", b"text\ncaf\xe9")) == [{"text": "café"}]
    assert "read as Windows-1252" in caplog.text


def test_raw_rows_keep_nested_values(tmp_path):
    path = write(tmp_path / "p.json", '{"ID": 5, "pred_hate": {"Hateful": 0.25}}')
    assert cells(path) == [{"id": 5, "pred_hate": {"Hateful": 0.25}}]


def test_zero_padding_matches_only_numbers_and_only_one_of_them():
    assert [canonical_id(id) for id in (5429, "05429", "000", "0a", "0_1")] == ["5429", "5429", "0", "0a", "0_1"]
    index = IdIndex([("05429", "padded"), ("7", "seven"), ("007", "agent")])
    assert [index.get(id) for id in (5429, 7, "007", "07", 1)] == ["padded", "seven", "agent", None, None]


def test_reading_tables_imports_nothing_heavy(tmp_path):
    code = f"""
import sys
from hateful_memes.data.inputs import read_inputs
from hateful_memes.data.labelled import read_labelled
path = {str(write(tmp_path / "t.csv", CLEAN))!r}
print(len(list(read_inputs([path]))), len(read_labelled(path)), {{"torch", "datasets"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2 2 set()\n"


@pytest.mark.parametrize("header", ["tweet,kind", "message,kind"])
def test_a_value_that_is_named_like_a_column_is_no_header(tmp_path, header):
    path = write(tmp_path / "t.csv", f"{header}\nwe love cake,link\ntime for jazz,text\nmore soup,text\n")
    first = header.partition(",")[0]
    assert [row[first] for row in cells(path)] == ["we love cake", "time for jazz", "more soup"]


def test_a_title_of_two_cells_may_stand_above_a_header_of_known_columns(tmp_path):
    assert cells(write(tmp_path / "t.csv", "Made by,us\ntext,label\ncake,1\n")) == [{"text": "cake", "label": "1"}]
