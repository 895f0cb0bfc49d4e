"""The word vectors of MNN:base, as an embedding table and a tokenizer."""

import logging
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import nn
from transformers import PreTrainedTokenizerFast

from hateful_memes.models.errors import UserError
from hateful_memes.runtime.files import cache_dir
from hateful_memes.runtime.messages import first_line

log = logging.getLogger(__name__)

MAX_WORDS = 300_000  # The most frequent. All of fastText's two million would make a checkpoint of 2.4 GB.
STALL_SECONDS = 60
_PAD, _UNKNOWN, _START = "[PAD]", "[UNK]", "[START]"


def locate_word_vectors(source: str) -> Path:
    """The `.vec` or `.vec.gz` file at a path or a URL, which is downloaded once."""
    if "://" not in source:
        if not Path(source).is_file():
            raise UserError(f"Expected a file of word vectors, but {source} does not exist. Check --word-vectors.")
        return Path(source)
    from aiohttp import ClientTimeout
    from datasets import DownloadConfig, DownloadManager

    # The file is large, so only a stalled connection may time out, and not a slow one.
    http = {"client_kwargs": {"timeout": ClientTimeout(sock_connect=STALL_SECONDS, sock_read=STALL_SECONDS)}}
    options = {
        "cache_dir": cache_dir("word_vectors"),
        "use_etag": False,
        "storage_options": {"http": http, "https": http},
    }
    manager = DownloadManager(download_config=DownloadConfig(**options))
    try:
        return Path(manager.download_and_extract(source))
    except Exception as error:  # fsspec passes on whatever its back end raises.
        raise UserError(
            f"Cannot download the word vectors from {source} ({first_line(error) or 'it stalled'}). "
            "Give a .vec or .vec.gz file with --word-vectors."
        ) from error


def load_word_vectors(path: Path) -> tuple[nn.Embedding, PreTrainedTokenizerFast]:
    """Text is lower-cased, so each word takes the vector of its lower-case form, or else of its first listed one."""
    from sentence_transformers.sentence_transformer.modules import WordEmbeddings

    try:
        loaded = WordEmbeddings.from_text_file(str(path), max_vocab_size=MAX_WORDS)
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"Expected a word and its numbers on each line of {path.name}: {first_line(error)}.") from error
    rows: dict[str, int] = {}
    for row, word in enumerate(loaded.tokenizer.vocab):
        if row and (word.islower() or word.lower() not in rows):  # Row 0 is padding.
            rows[word.lower()] = row
    if len(rows) < 2 or not loaded.emb_layer.embedding_dim:
        raise UserError(f"Expected a word and its numbers on each line of {path.name}, but found no vectors.")
    vocabulary = {word: index for index, word in enumerate([_PAD, _UNKNOWN, _START, *rows])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token=_UNKNOWN))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    # A meme without words still needs one token.
    tokenizer.post_processor = processors.TemplateProcessing(f"{_START} $A", special_tokens=[(_START, 2)])
    vectors = loaded.emb_layer.weight.detach()[list(rows.values())].float()
    return (
        nn.Embedding.from_pretrained(torch.cat([vectors.new_zeros(3, vectors.shape[1]), vectors])),
        PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token=_PAD, unk_token=_UNKNOWN),
    )
