"""Rows from JSON: one object on each line, an array, or the shapes that pandas and annotation tools write."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

from hateful_memes.data.options import column_name
from hateful_memes.data.rows import NUL_BYTE, Row, a_few, object_row, repeated
from hateful_memes.data.split_names import split_named
from hateful_memes.models.errors import UserError


def json_rows(path: Path, lines: TextIO, needed: Collection[str]) -> Iterator[Row]:
    if (document := _document(path, lines)) is not None:
        items = document if isinstance(document, list) else _items(path, document, needed)
        unit = "line" if items == [document] else "row"
        yield from (object_row(f"{path}, {unit} {number}", _flat(item)) for number, item in enumerate(items, 1))
        return
    lines.seek(0)
    for number, line in enumerate(lines, 1):
        if line.strip():
            where = f"{path}, line {number}"
            try:
                yield object_row(where, _flat(json.loads(line.strip())))
            except (ValueError, RecursionError) as error:
                broken = (
                    f"expected one JSON object on each line, but this one is broken ({getattr(error, 'msg', error)})."
                )
                yield Row(where, error=NUL_BYTE if "\0" in line else broken)


def _document(path: Path, lines: TextIO) -> list | dict | None:
    """The file's one value, or None if it has one on each line."""
    first, *more = list(islice(filter(str.strip, iter(lines.readline, "")), 2)) or [""]
    with suppress(ValueError, RecursionError):
        if more and json.loads(first) is not None:
            return None
    twice: list[str] = []

    def noting_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        item = dict(pairs)
        twice[:] = repeated(key for key, _ in pairs) if len(item) < len(pairs) else []  # The outermost comes last.
        return item

    lines.seek(0)
    try:
        document = json.load(lines, object_pairs_hook=noting_repeats)
    except (ValueError, RecursionError) as error:
        if first.lstrip().startswith("[") or first.strip() == "{":
            raise UserError(
                f"Expected one JSON object or a JSON array in {path}, but it is broken: {error}. Correct it."
            ) from None
        return None
    if twice and isinstance(document, dict):
        raise UserError(f"{path}: the key {twice[0]!r:.60} appears twice. Remove one or rename it.")
    return document if isinstance(document, list | dict) else None


def _items(path: Path, document: dict[str, Any], needed: Collection[str]) -> list[Any]:
    """The rows of a file that is one object."""
    known = {column_name(key): value for key, value in document.items() if column_name(key) in needed}
    if _is_label_studio(document) or any(isinstance(v, str) and name != "id" for name, v in known.items()):
        return [document]
    if all(isinstance(document.get(key), list) for key in ("columns", "data")):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    lists = {key: v for key, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
    if lists and all(map(split_named, lists)) and len(lists) > 1:
        return [{"split": key} | item if isinstance(item, dict) else item for key in lists for item in lists[key]]
    if len(lists) > 1:
        raise UserError(f"Expected one list of memes in {path}, but found {a_few(lists)}. Save the one you mean.")
    if lists:
        return next(iter(lists.values()))
    if known and all(isinstance(value, list) for value in document.values()):
        return [dict(zip(document, cells, strict=True)) for cells in zip_longest(*document.values())]
    if not all(isinstance(value, dict) for value in document.values()):
        return [document]
    if known:  # Each column by row, as pandas writes by default.
        index = dict.fromkeys(key for column in document.values() for key in column)
        return [{name: column.get(key) for name, column in document.items()} for key in index]
    return [item if "id" in map(column_name, item) else {"id": key} | item for key, item in document.items()]


def _is_label_studio(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("data"), dict) and isinstance(item.get("annotations"), list)


def _flat(item: Any) -> Any:
    """An annotation tool's record as a plain row. Prodigy's `label` is only the question that was put."""
    match item:
        case {"answer": "accept" | "reject" | "ignore" as answer, "accept": list(choices), **rest}:
            return rest | {"accept": {"choices": choices} if answer == "accept" else None}
        case {"answer": "accept" | "reject" | "ignore" as answer, "label": str(label), **rest}:
            return rest | {label: None if answer == "ignore" else {"choices": [label] * (answer == "accept")}}
    return _from_label_studio(item) if _is_label_studio(item) else item


def _from_label_studio(item: dict[str, Any]) -> dict[str, Any]:
    """Where its annotators differ, more than half of them decide, or nobody."""
    done = [one for one in item["annotations"] if isinstance(one, dict) and not one.get("was_cancelled")]
    done = [one for one in done if one.get("ground_truth")] or done
    answers: dict[str, Counter[str]] = {}
    for result in (result for one in done for result in one.get("result") or ()):
        match result:
            case {"from_name": str(name), "value": {"choices": list(choices)}}:
                answers.setdefault(name, Counter())[json.dumps({"choices": sorted(map(str, choices))})] += 1
            case {"from_name": str(name), "value": {"text": [*lines]}, "type": "textarea"}:
                answers.setdefault(name, Counter())[json.dumps("\n".join(map(str, lines)))] += 1
    row = item["data"] if "id" in map(column_name, item["data"]) else {"id": item.get("id")} | item["data"]
    for name, votes in answers.items():
        [(answer, count)] = votes.most_common(1)
        row = row | {name: json.loads(answer) if 2 * count > len(done) else None}
    return row
