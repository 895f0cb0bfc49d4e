"""Writing a table of captions for `--captions`."""

import json
from collections.abc import Mapping
from pathlib import Path

from datasets import Dataset

from hateful_memes.data.columns import memes_of, origin_of, require_images
from hateful_memes.features.cached import with_captions
from hateful_memes.models.captions import DEFAULT_CAPTIONER
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import Meme
from hateful_memes.runtime.files import write_text
from hateful_memes.runtime.processes import on_main, require_same


def write_captions(splits: Mapping[str, Dataset], output: Path, captioner: str | None = None) -> None:
    """One line of JSON for each id. A caption that the data has already is kept."""
    memes: dict[object, Meme] = {}
    for split in splits.values():
        require_images(split)
        if not origin_of(split).has_ids:
            raise UserError("Captions are matched to memes by id, but some rows have none. Add an `id` column.")
        for meme in memes_of(split):
            if memes.setdefault(meme.id, meme).image != meme.image:
                raise UserError(f"The id {meme.id!r} has another picture in another split. Give each meme its own id.")
    require_same(lambda: {"data": [(meme.id, meme.caption) for meme in memes.values()]})
    captioned = with_captions(list(memes.values()), captioner or DEFAULT_CAPTIONER)
    lines = "".join(json.dumps({"id": meme.id, "caption": meme.caption}) + "\n" for meme in captioned)
    on_main(lambda: write_text(output, lines))
