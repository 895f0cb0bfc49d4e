import gzip
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import datasets
import pytest
import torch

from hateful_memes import UserError
from hateful_memes.models.encoders import WordCentroid
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.systems import word_vectors
from hateful_memes.systems.word_vectors import load_word_vectors, locate_word_vectors

VECTORS = "5 2\nThey 9 9\nthey 1 0\nnot 0 2\nParis 4 4\nsing 2 1\n"


class Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        """A file named for a pause is sent a line at a time, with that pause before each."""
        pause = {"/slow.vec": 0.3, "/stalled.vec": 3}.get(self.path, 0)
        with suppress(ConnectionError):
            for line in source:
                time.sleep(pause)
                output.write(line)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    (tmp_path / "small.vec").write_text(VECTORS)
    (tmp_path / "small.vec.gz").write_bytes(gzip.compress(VECTORS.encode()))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.mark.parametrize("name", ["small.vec", "small.vec.gz"])
def test_the_centroid_counts_stop_words_and_not_unknown_ones(server, tmp_path, name):
    for source in (f"{server}/{name}", str(tmp_path / name)):
        vectors, tokenizer = load_word_vectors(locate_word_vectors(source))
        texts = ["THEY do not sing!", "paris", "nothing known", ""]
        tokens = MemeProcessor(tokenizer, lowercase=True)(text=texts, return_tensors="pt")
        assert torch.equal(WordCentroid(vectors)(tokens), torch.tensor([[1.0, 1], [4, 4], [0, 0], [0, 0]]))


def test_a_download_is_kept(server, tmp_path):
    first = locate_word_vectors(f"{server}/small.vec.gz")
    (tmp_path / "small.vec.gz").unlink()
    assert locate_word_vectors(f"{server}/small.vec.gz") == first


def test_a_download_may_take_any_time_but_may_not_stall(server, tmp_path, monkeypatch):
    monkeypatch.setattr(aiohttp.client, "DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=0.5))  # In place of 300 s.
    (tmp_path / "slow.vec").write_text(VECTORS)
    assert locate_word_vectors(f"{server}/slow.vec").read_text() == VECTORS
    monkeypatch.setattr(word_vectors, "STALL_SECONDS", 0.2)
    (tmp_path / "stalled.vec").write_text(VECTORS)
    with pytest.raises(UserError, match=r"Cannot download .*\(\w.*\)"):
        locate_word_vectors(f"{server}/stalled.vec")


def test_bad_sources_are_named(server, tmp_path):
    with pytest.raises(UserError, match="Cannot download"):
        locate_word_vectors(f"{server}/absent.vec")
    with pytest.raises(UserError, match="does not exist"):
        locate_word_vectors(str(tmp_path / "absent.vec"))
    for content in ("", "<html>\n<body>\n</html>\n", "<html>not found</html> try again"):
        (tmp_path / "page.vec").write_text(content)
        with pytest.raises(UserError, match="a word and its numbers"):
            load_word_vectors(tmp_path / "page.vec")
