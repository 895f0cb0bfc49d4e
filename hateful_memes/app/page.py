"""The page: one meme with its reasons, and many as a queue.

Visitors' text reaches it only through our templates and plain form fields. Gradio's toasts and Markdown render HTML.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gradio as gr
from markupsafe import Markup

from hateful_memes.app import ranking
from hateful_memes.app.desk import Desk
from hateful_memes.explanations.verdict import Verdict
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE
from hateful_memes.models.meme import Meme
from hateful_memes.runtime.rendering import render

MAX_FILES = 500
UPLOAD_SECONDS = 3600  # How long uploads stay on the server.

# Gradio updates HTML in place, so a picture would inherit the click that showed the one before it.
_VEIL_NEW_PICTURES = """
new MutationObserver(changes => changes.forEach(({target}) => {
    const shown = target.parentElement?.querySelector("input");
    if (shown) shown.checked = false;
})).observe(element, {subtree: true, attributeFilter: ["src"]});
"""


def build_page(desk: Desk, name: str, allow_edits: bool) -> gr.Blocks:
    page = gr.Blocks(title="Meme review", fill_width=True, analytics_enabled=False, delete_cache=(600, UPLOAD_SECONDS))
    with page:
        _html(render("app_header.html", name=name, system=desk.system))
        with gr.Tab("One meme"):
            _one_meme(desk, allow_edits)
        with gr.Tab("Many memes"):
            _many_memes(desk)
    return page


def _one_meme(desk: Desk, allow_edits: bool) -> None:
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            file = gr.File(label="Meme", height=150, elem_id="meme-file")
            text = gr.Textbox(label="Text", info="Read from the picture. Fix any mistake.", lines=2)
            caption = gr.Textbox(label="Caption", info="What the picture shows.", visible=desk.reads_caption)
            label = _label_menu(desk, "Label to explain")
            button = gr.Button("Score", variant="primary")
            edits = _teaching(desk, file, text) if allow_edits else []
        with gr.Column(scale=3, min_width=320):
            result = _html(_note("Drop in a meme to see its scores and the reasons for them."), "result")

    def review(path: str | None, words: str | None, described: str | None, chosen: str) -> Iterator[dict]:
        if path is None and not words:
            yield {result: _note("Drop in a meme, or type its text.")}
            return
        for verdict in desk.review(_uploaded(path, words, described or None), chosen or None):
            yield {result: render("app_result.html", meme=verdict)}

    def read(path: str, chosen: str) -> Iterator[dict]:
        # The fields are filled only once, since the visitor may be correcting them by the time the reasons come.
        for step, verdict in enumerate(desk.review(_uploaded(path), chosen or None)):
            fields = {} if step else {text: verdict.text or "", caption: verdict.caption or ""}
            yield {result: render("app_result.html", meme=verdict), **fields}

    # One queue for both, so that the reasons for the text that was read never replace those for its correction.
    in_order = {"concurrency_id": "review", "show_progress": "minimal", "show_progress_on": result}
    again = {"inputs": [file, text, caption, label], "outputs": [result], "trigger_mode": "always_last", **in_order}
    file.upload(read, [file, label], [result, text, caption], **in_order)
    file.clear(lambda: (_note("Drop in a meme, or type its text."), "", ""), None, [result, text, caption], **in_order)
    gr.on([button.click, text.submit, caption.submit, label.input], review, **again)
    for edit in edits:
        edit.then(review, **again)


def _teaching(desk: Desk, file: gr.File, text: gr.Textbox) -> list[Any]:
    """The controls that edit the memory, and their events."""
    with gr.Group():
        labels = gr.CheckboxGroup(desk.labels, label="Right labels", info="Tick none for a harmless meme.")
        add = gr.Button("Add to memory")
    status, undo, added = _html("", "status"), gr.Button("Remove it again", size="sm", visible=False), gr.State()

    def remember(path: str | None, words: str, right: list[str]) -> tuple:
        try:
            if path is None:
                raise UserError("Expected a meme to add, but there is none. Drop one in first.")
            if (meme := _uploaded(path, words)).error:
                raise UserError(meme.error)
            id_ = desk.remember(meme, right)
        except (UserError, OSError) as error:
            return _note(str(error), "problem"), gr.skip(), gr.skip()
        return _note(f"Added as {id_}, labelled {', '.join(right) or 'harmless'}."), gr.Button(visible=True), id_

    def forget(id_: str) -> tuple:
        try:
            desk.forget(id_ or "")
        except (UserError, OSError) as error:
            return _note(str(error), "problem"), gr.skip()
        return _note(f"Removed {id_}."), gr.Button(visible=False)

    file.change(lambda: ([], "", gr.Button(visible=False)), None, [labels, status, undo], show_progress="hidden")
    return [add.click(remember, [file, text, labels], [status, undo, added]), undo.click(forget, added, [status, undo])]


def _many_memes(desk: Desk) -> None:
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            files = gr.File(label="Memes", file_count="multiple", height=220, elem_id="meme-files")
            label = _label_menu(desk, "Sort by")
        with gr.Column(scale=3, min_width=320):
            queue = _html(_note(f"Drop in up to {MAX_FILES} memes to get them sorted by score."), "queue")
    scored = gr.State([], time_to_live=UPLOAD_SECONDS)

    def show(verdicts: list[Verdict], chosen: str) -> str:
        if not verdicts:
            return _note("Drop in some memes.")
        return ranking.as_html(ranking.ranked(verdicts, chosen or None), desk.labels)

    def score(paths: list[str] | None, chosen: str, progress: Callable = gr.Progress()) -> tuple:  # noqa: B008
        if len(paths := paths or []) > MAX_FILES:
            advice = "Drop in fewer, or use `hateful-memes predict` on their folder."
            return _note(f"Expected up to {MAX_FILES} memes, but found {len(paths):,}. {advice}", "problem"), []
        verdicts = []
        for verdict in desk.verdicts(map(_uploaded, paths)):
            verdicts.append(verdict)
            progress((len(verdicts), len(paths)), unit="memes")
        return show(verdicts, chosen), verdicts

    files.change(score, [files, label], [queue, scored], trigger_mode="always_last", concurrency_id="queue")
    label.input(show, [scored, label], queue, concurrency_id="queue")


def _uploaded(path: str | None, text: str | None = None, caption: str | None = None) -> Meme:
    """The picture goes on as bytes, so that no message names the server's folders."""
    if path is None:
        return Meme(text, caption=caption)
    try:
        return Meme(text, Path(path).read_bytes(), caption, id=Path(path).name)
    except OSError:
        return Meme(id=Path(path).name, error="This upload is no longer on the server. Drop it in again.")


def _label_menu(desk: Desk, title: str) -> gr.Dropdown:
    """Its first choice leaves the label to `verdict_on`."""
    (hateful,) = HATE.labels
    choices = [(hateful if hateful in desk.labels else "The highest", "")]
    choices += [(name, name) for name in desk.labels if name != hateful]
    return gr.Dropdown(choices, value="", label=title, filterable=False, visible=len(desk.labels) > 1)


def _html(value: str, elem_id: str | None = None) -> gr.HTML:
    return gr.HTML(value, elem_id=elem_id, apply_default_css=False, padding=False, js_on_load=_VEIL_NEW_PICTURES)


def _note(message: str, kind: str = "aside") -> str:
    return Markup('<p class="note {}">{}</p>').format(kind, message)
