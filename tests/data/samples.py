"""Small, harmless data sets that tests write for themselves."""

import csv
import io
import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image


def picture(seed):
    """A PNG whose perceptual hash differs from that of every other seed."""
    buffer = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (16, 16, 3), dtype=np.uint8)).save(buffer, "PNG")
    return buffer.getvalue()


def half_an_animation():
    """A GIF whose first frame is whole and whose last is cut short."""
    first, *rest = (Image.open(io.BytesIO(picture(seed))) for seed in range(100, 103))
    buffer = io.BytesIO()
    first.save(buffer, "GIF", save_all=True, append_images=rest)
    return buffer.getvalue()[:-100]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_rows(path, rows, encoding="utf-8", delimiter=",", newline="\n"):
    """A table in the form that the suffix names; `.array.json` is a JSON array."""
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), write(path, b""))
        return path
    if path.suffix in (".csv", ".tsv"):
        buffer = io.StringIO()
        delimiter = "\t" if path.suffix == ".tsv" else delimiter
        writer = csv.DictWriter(buffer, list(rows[0]), delimiter=delimiter, lineterminator="\r\n")
        writer.writeheader()
        writer.writerows({k: ";".join(v) if isinstance(v, list) else v for k, v in row.items()} for row in rows)
        text = buffer.getvalue().replace("\r\n", newline)
    elif path.name.endswith(".array.json"):
        text = json.dumps(rows, ensure_ascii=False, indent=1).replace("\n", newline)
    else:
        text = "".join(json.dumps(row, ensure_ascii=False) + newline for row in rows)
    return write(path, text.encode(encoding))


def write_zip(path, folder, prefix=""):
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, prefix + str(file.relative_to(folder)))
    return path


def meta_rows(ids, as_id=int, labelled=True):
    return [
        {"id": as_id(n), "img": f"img/{n:05}.png", "text": f"meme {n}", **({"label": n % 2} if labelled else {})}
        for n in ids
    ]


def write_images(folder, ids):
    for n in ids:
        write(folder / "img" / f"{n:05}.png", picture(n))


RELEASE = {
    "train": range(1, 21),
    "dev_seen": range(21, 26),
    "dev_unseen": range(24, 31),
    "test_seen": range(31, 34),
    "test_unseen": range(34, 37),
}


def write_release(folder):
    """The layout of Meta's final release."""
    for name, ids in RELEASE.items():
        write_rows(folder / f"{name}.jsonl", meta_rows(ids, "{:05}".format))
        write_images(folder, ids)
    return folder


def write_woah(folder):
    """The layout of the WOAH annotations. Odd ids are hateful, and their votes differ from the gold labels."""
    for name in ("train", "dev_seen", "dev_unseen"):
        rows = meta_rows(RELEASE[name], labelled=False)
        for row in rows:
            row |= {"set_name": name, "gold_hate": ["not_hateful"], "gold_pc": ["pc_empty"], "pc": "None"}
            row |= {"gold_attack": ["attack_empty"], "attack": "None"}
            if row["id"] % 2:
                row |= {"gold_hate": ["hateful"], "gold_pc": ["sex", "race"], "attack": [["mocking"], []]}
                row |= {"pc": [["race", "sex"], ["race", "class"], ["race", "sex", "religion"], ["race", "sex"]]}
        write_rows(folder / f"{name}.json", rows)
    write_rows(folder / "test.jsonl", meta_rows(RELEASE["test_seen"], labelled=False))
    return folder
