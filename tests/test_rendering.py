import html

import pytest
from markdown_it import MarkdownIt

from hateful_memes.runtime.rendering import environment, escape_markdown

MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])


@pytest.mark.parametrize(
    "text",
    ["<b>x</b> &amp;", "*a* _b_ __c__ ~~d~~ `e`", "![a](http://b)", "a | b \\", "# a", "- a", "---", "1. a", "> a"],
)
def test_escaped_markdown_shows_the_text_as_it_is(text):
    escaped, shown = escape_markdown(text), html.escape(text, quote=False)
    assert MARKDOWN.render(escaped) == f"<p>{shown}</p>\n"
    assert f"<td>{shown}</td>" in MARKDOWN.render(f"| head |\n|---|\n| {escaped} |")


def test_ordinary_names_and_numbers_are_left_readable():
    assert [escape_markdown(text) for text in ("pc_empty", -0.25, "a\nb")] == ["pc_empty", "-0.25", "a b"]


def test_html_templates_escape_and_markdown_ones_have_a_filter(tmp_path):
    (tmp_path / "page.html").write_text("{{ text }}")
    (tmp_path / "card.md").write_text("{{ text | markdown }}")
    pages = [environment(tmp_path).get_template(name).render(text="<*") for name in ("page.html", "card.md")]
    assert pages == ["&lt;*", "&lt;\\*"]
