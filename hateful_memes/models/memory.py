"""The memory of labelled memes that MNN, RAC and Fusion search."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

MEMORY_FILE = "memory.safetensors"
ADDED_FILE = "added_memes.db"
MEMORY_FILES = (MEMORY_FILE, ADDED_FILE)  # Both hold users' memes, so an upload treats them as data.
SEARCH_CHUNK = 32_768
ITSELF = 0.98  # A cosine that a meme has with its own row, in whichever precision each was embedded.


class Memory(nn.Module):
    """One row for each frame and window of a training meme.

    `columns` maps a name to a `[rows, ...]` tensor: `labels`, with NaN where one is unknown, the unit vectors `image`
    and `text` (for Fusion, `meme`), and for RAC `tokens`. They are not buffers, so they stay in fp32 whatever the
    model's dtype, and are saved in a file of their own that can be edited or withheld.

    In a memory of format 1, the rows from `first_added` on are added memes, and `pictures` has their image files.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fill([], [], {})

    def fill(
        self,
        ids: Sequence[str | int],
        texts: Sequence[str],
        columns: Mapping[str, Tensor],
        pictures: Mapping[str, bytes] | None = None,
    ) -> None:
        self.ids, self.texts, self.columns = list(ids), list(texts), dict(columns)
        self.pictures = dict(pictures or {})
        self.first_added = len(self.ids) - sum(id_ in self.pictures for id_ in self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def column(self, name: str, device: torch.device) -> Tensor:
        self.columns[name] = self.columns[name].to(device)
        return self.columns[name]

    def similarities(self, name: str, queries: Tensor, rows: slice) -> Tensor:
        """The cosines `[batch, rows]` between `[batch, width]` queries and some rows of a column, in fp32."""
        with torch.autocast(queries.device.type, enabled=False):
            return normalize(queries.float(), dim=-1) @ self.column(name, queries.device)[rows].T

    def search(
        self,
        name: str,
        queries: Tensor,
        k: int = 1,
        *,
        exclude: Tensor | None = None,
        among: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The cosines and the rows, each `[batch, k]`, of the nearest rows, found exactly.

        `exclude` is `[batch, 2]`, a range of rows to pass over for each query.
        `among` is `[rows]` or `[batch, rows]`, true of those to search.
        """
        cosines, rows = [], []
        for start in range(0, len(self), SEARCH_CHUNK):
            chunk = self.similarities(name, queries, slice(start, start + SEARCH_CHUNK))
            if exclude is not None:
                index = torch.arange(start, start + chunk.shape[1], device=chunk.device)
                chunk = chunk.masked_fill((index >= exclude[:, :1]) & (index < exclude[:, 1:]), -torch.inf)
            if among is not None:
                chunk = chunk.masked_fill(~among[..., start : start + SEARCH_CHUNK], -torch.inf)
            best = _top(chunk, k)
            cosines.append(chunk.gather(1, best))
            rows.append(best + start)
        best = _top(torch.cat(cosines, 1), k)
        return torch.cat(cosines, 1).gather(1, best), torch.cat(rows, 1).gather(1, best)

    def others(self, name: str, queries: Tensor) -> Tensor:
        """`[batch, rows]`: false at all rows of the memes that a query seems to be, so that training never finds them.

        Those are the nearest, with any that tie, if they are as near as the meme itself would be.
        """
        cosines = self.similarities(name, queries, slice(None)) / self.columns[name].norm(dim=1).clamp(min=1e-12)
        is_itself = (cosines >= cosines.amax(1, keepdim=True) - 1e-5) & (cosines >= ITSELF)
        memes = torch.from_numpy(np.unique(np.array(self.ids, str), return_inverse=True)[1]).to(cosines.device)
        return torch.zeros_like(cosines).index_add(1, memes, is_itself.float())[:, memes] == 0

    def to_tensors(self) -> dict[str, Tensor]:
        index = json.dumps({"ids": self.ids, "texts": self.texts}).encode()
        files = {"index": index, **{f"picture/{id_}": b"" for id_ in self.pictures}}  # They are in `ADDED_FILE` now.
        return {
            **{f"column/{name}": column.cpu().contiguous() for name, column in self.columns.items()},
            **{name: torch.from_numpy(np.frombuffer(data, np.uint8).copy()) for name, data in files.items()},
        }

    def load_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        index = json.loads(tensors["index"].numpy().tobytes())
        pictures = {id_: data.numpy().tobytes() for id_, data in under("picture/", tensors).items()}
        self.fill(index["ids"], index["texts"], under("column/", tensors), pictures)


def _top(cosines: Tensor, k: int) -> Tensor:
    """The indices of the `k` highest. Copies differ only by rounding noise, which must not pick among them."""
    if k > 1:
        return cosines.topk(min(k, cosines.shape[1])).indices
    return (cosines >= cosines.amax(1, keepdim=True) - 2e-6).byte().argmax(1, keepdim=True)


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, named without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
