"""The README's Python runs as written, and the docs' commands and links are real."""

import json
import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest

import hateful_memes
from hateful_memes.cli.main import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_python_snippets_run(demo_folder, tiny, tmp_path, monkeypatch):
    data = shutil.copytree(demo_folder, tmp_path / "my-memes")
    for table in data.glob("*.jsonl"):
        rows = map(json.loads, table.read_text().splitlines())
        table.write_text("".join(json.dumps({**row, "label": row["picnic"]}) + "\n" for row in rows))
    shutil.copy(data / "img/00001.png", tmp_path / "meme.png")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(hateful_memes), "train", partial(hateful_memes.train, **tiny))
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", PAGES[0].read_text(), re.S):
        exec(snippet, names)
    (entry,) = names["classify"]({"image": "meme.png", "text": "have a lovely day"})
    assert (entry["label"], entry["score"]) == ("hateful", pytest.approx(names["probabilities"].item(), abs=1e-5))
    assert names["figures"]["macro_roc_auc"] == 1


def test_documented_commands_parse():
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    commands = re.findall(r"^(?:\$ )?hateful-memes ([a-z]+ [^[\n]*)$", text, re.M)
    assert len(commands) > 20
    for command in commands:
        assert build_parser().parse_args(shlex.split(command, comments=True)).run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
