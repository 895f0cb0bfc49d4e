import pytest

from hateful_memes import UserError
from hateful_memes.runtime.cache import recall, remember


def test_the_oldest_results_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("HATEFUL_MEMES_CACHE", str(tmp_path))
    monkeypatch.setenv("HATEFUL_MEMES_CACHE_GB", "0.001")
    for step in range(50):
        remember("kind", {f"{step}/{index}": bytes(3000) for index in range(40)})
    assert list(recall("kind", ["0/0", "48/0", "49/39"])) == ["48/0", "49/39"]
    assert (tmp_path / "results/results.sqlite").stat().st_size < 1.3e6


def test_a_limit_that_is_no_number_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("HATEFUL_MEMES_CACHE", str(tmp_path))
    monkeypatch.setenv("HATEFUL_MEMES_CACHE_GB", "4 GB")
    with pytest.raises(UserError, match="number of gigabytes"):
        remember("kind", {"key": b"value"})
