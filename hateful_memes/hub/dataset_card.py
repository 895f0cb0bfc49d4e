"""The card of an exported data set. Its header tells `load_dataset` which columns each config has."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from datasets import Dataset
from huggingface_hub import DatasetCardData

from hateful_memes.data.columns import config_columns, gold_of, has_images, is_labelled, origin_of, tasks_of
from hateful_memes.runtime.rendering import escape_markdown, markdown_table

_CARD = """---
{header}
---

# {name}

Memes exported by the `hateful-memes` toolkit, {images}. **They may be hateful and offensive.**

```python
from datasets import load_dataset

memes = load_dataset("this/repository", "all")  # the repository's Hub id or folder
```

The configs are {configs}. They share one set of files.

## Content

{counts}

- Label version: {label_version}
- Split: `{split}`, with seed {split_seed}{validation}
- Left out because the image was missing or unreadable: {skipped}

`text` is null where none was given, and empty for a meme without words. A task with one label is a `ClassLabel` whose
second name is that label; any other is a list of labels. A task is null where a meme is not labelled for it.

## Terms

{terms}
"""
_OWN_TERMS = "The terms of the source apply. Check that they allow you to pass the data on before you share it."
_META_TERMS = (
    "The memes are from Meta's Hateful Memes data set (Kiela et al., 2020), whose licence forbids passing the images "
    "on. Keep a repository that holds them private."
)
_WOAH_TERMS = (
    " The labels were made for the WOAH 2021 shared task (Mathias et al., 2021) and are published under Apache-2.0 in "
    "`facebookresearch/fine_grained_hateful_memes`. `pc_votes` and `attack_votes` hold each annotator's labels."
)


def dataset_card(splits: Mapping[str, Dataset], files: Mapping[str, Sequence[str]]) -> str:
    """`files` names each split's Parquet files in `data/`. No meme's text or image goes into the card."""
    first = next(iter(splits.values()))
    origin = origin_of(first)
    configs: list[dict[str, Any]] = [
        {
            "config_name": re.sub(r"[^\w-]", "_", name),
            "data_files": [{"split": split, "path": [f"data/{file}" for file in files[split]]} for split in splits],
            **({"default": True} if name == "all" else {"columns": columns}),
        }
        for name, columns in config_columns(first).items()
    ]
    header = DatasetCardData(
        pretty_name=origin.name,
        task_categories=["text-classification", *(["image-classification"] if has_images(first) else [])],
        tags=["memes", "not-for-all-audiences"],
        configs=configs,
    )
    return _CARD.format(
        header=header.to_yaml(),
        name=escape_markdown(origin.name),
        images="with their images" if has_images(first) else "without images",
        configs=", ".join(f"`{config['config_name']}`" for config in configs),
        counts=_counts(splits),
        label_version=escape_markdown(origin.label_version or "not a known Hateful Memes release"),
        split=origin.split,
        split_seed=origin.split_seed,
        validation="; `validation` was set aside from `train`" * origin.validation_from_train,
        skipped=origin.skipped,
        terms=(_META_TERMS if origin.label_version else _OWN_TERMS) + _WOAH_TERMS * origin.is_woah,
    )


def _counts(splits: Mapping[str, Dataset]) -> str:
    tasks = tasks_of(next(iter(splits.values())))
    names = [escape_markdown(f"{task.name}: {label}") for task in tasks for label in task.labels]
    columns = [["", "memes", *names]]
    for name, dataset in splits.items():
        gold = gold_of(dataset, tasks) if is_labelled(dataset) else np.full((1, len(names)), np.nan)
        counts = ["-" if np.isnan(label).all() else f"{np.nansum(label):,.0f}" for label in gold.T]
        columns.append([escape_markdown(name), f"{len(dataset):,}", *counts])
    return markdown_table(list(zip(*columns, strict=True)))
