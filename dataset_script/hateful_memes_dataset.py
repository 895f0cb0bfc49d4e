"""A `datasets` builder for the three label schemes of Hateful Memes.

`load_dataset` no longer runs scripts. Either instantiate `HatefulMemes`, or run this file, which takes the arguments
of `hateful-memes data export` and writes a Parquet repository that `load_dataset` opens.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import datasets

from hateful_memes.cli.main import main
from hateful_memes.data.columns import config_columns, has_images
from hateful_memes.data.image_files import is_present
from hateful_memes.data.load import load_memes
from hateful_memes.data.options import PathName
from hateful_memes.hub.export import splits_digest
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import read_frames


@dataclass
class HatefulMemesConfig(datasets.BuilderConfig):
    content: str | None = None  # A hash of the data, so that changed files never meet a stale cache.


class HatefulMemes(datasets.GeneratorBasedBuilder):
    """`data` and the other keywords are those of `hateful_memes.load_memes`.

    >>> builder = HatefulMemes("pc", data="woah", image_dir="hateful_memes.zip", split="paper")
    >>> builder.download_and_prepare()
    >>> memes = builder.as_dataset()  # or builder.as_streaming_dataset(), which needs no preparing
    """

    BUILDER_CONFIG_CLASS = HatefulMemesConfig
    BUILDER_CONFIGS: ClassVar = [
        HatefulMemesConfig(name="hate", description="Whether a meme is hateful."),
        HatefulMemesConfig(name="pc", description="Which protected categories it attacks."),
        HatefulMemesConfig(name="attack", description="How it attacks them."),
        HatefulMemesConfig(name="all", description="Every task that the data has."),
    ]

    def __init__(
        self, config_name: str = "all", *, data: PathName = "woah", cache_dir: str | None = None, **options: Any
    ) -> None:
        memes = load_memes(data, **options)
        configs = config_columns(next(iter(memes.values())))
        if config_name not in configs:
            raise UserError(f"Expected one of this data's configs ({', '.join(configs)}), but found {config_name!r}.")
        self._splits = memes.select_columns(configs[config_name])
        super().__init__(cache_dir=cache_dir, config_name=config_name, content=splits_digest(self._splits))

    def _info(self) -> datasets.DatasetInfo:
        return next(iter(self._splits.values())).info.copy()

    def _split_generators(self, dl_manager: datasets.DownloadManager) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(name, gen_kwargs={"split": name}) for name in self._splits]

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        memes = self._splits[split]
        for number, row in enumerate(
            memes.cast_column("image", datasets.Image(decode=False)) if has_images(memes) else memes
        ):
            if row.get("image") and is_present(row["image"]["path"]):
                read_frames(row["image"]["path"])  # `datasets` would embed any file that a row names.
            yield number, row


if __name__ == "__main__":
    sys.exit(main(["data", "export", *sys.argv[1:]]))
