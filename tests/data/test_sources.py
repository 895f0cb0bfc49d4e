import hashlib
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from huggingface_hub import constants

from hateful_memes import UserError, load_memes
from hateful_memes.data import woah
from hateful_memes.data.archives import file_digest, unpack
from hateful_memes.data.columns import memes_of, origin_of
from tests.data.samples import picture, write, write_woah, write_zip


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HATEFUL_MEMES_CACHE", str(tmp_path / "cache"))


def zip_of(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_an_encrypted_zip_must_be_unpacked_first(tmp_path):
    raw = bytearray(zip_of(tmp_path / "a.zip", {"train.csv": "text\na"}).read_bytes())
    raw[raw.index(b"PK\1\2") + 8] |= 1
    with pytest.raises(UserError, match=r"encrypted\. Unpack it first"):
        load_memes(write(tmp_path / "a.zip", bytes(raw)))


def test_half_a_zip_is_explained(tmp_path):
    raw = zip_of(tmp_path / "a.zip", {"train.csv": "text\na"}).read_bytes()
    with pytest.raises(UserError, match="Download it again"):
        load_memes(write(tmp_path / "a.zip", raw[:40]))


@pytest.mark.parametrize("name", ["../../../out.txt", "..\\..\\..\\out.txt", "{tmp}/out.txt"])
def test_a_zip_never_writes_outside_its_folder(tmp_path, name):
    with pytest.raises(UserError, match="outside the archive"):
        unpack(zip_of(tmp_path / "a.zip", {"fine.txt": "", name.format(tmp=tmp_path): "x"}))
    assert not list(tmp_path.rglob("*.txt"))


def test_links_in_a_tar_are_not_made(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "link", "img")
        archive.add(write(tmp_path / "file", "x"), "img/a.png")
    assert (unpack(tmp_path / "a.tar.gz") / "img" / "a.png").read_text() == "x"
    assert not (tmp_path / "a.png").exists()


def test_unpacking_is_shared_and_survives_a_kill(tmp_path):
    archive = zip_of(tmp_path / "a.zip", {f"in\\{n}.txt": "whole" for n in range(50)})
    write(tmp_path / "cache" / "archives" / f"{file_digest(archive)[:32]}.part" / "in" / "left.txt", "ha")
    with ThreadPoolExecutor(3) as pool:
        [folder] = set(pool.map(unpack, [archive] * 3))
    assert [path.read_text() for path in folder.glob("in/*")] == ["whole"] * 50


def test_only_a_local_table_may_name_images_outside_its_folder(tmp_path):
    private = write(tmp_path / "private.png", picture(0))
    write(tmp_path / "data" / "test.csv", f"img\n{private}\n../private.png\n")
    assert [meme.image for meme in memes_of(load_memes(tmp_path / "data")["test"])] == [str(private)] * 2
    for name in (private, "../../../private.png"):
        write(tmp_path / "data" / "test.csv", f"img\n{name}\n")
        with pytest.raises(UserError, match=r"line 2: the image .* lies outside the data"):
            load_memes(write_zip(tmp_path / "data.zip", tmp_path / "data"))


def test_a_cached_hub_dataset_loads_offline(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    repo, commit = tmp_path / "hub" / "datasets--someone--memes", "a" * 40
    write(repo / "refs" / "main", commit)
    snapshot = write(repo / "snapshots" / commit / "test" / "metadata.csv", "file_name,label\na.png,1\n").parent
    (snapshot / "a.png").symlink_to(write(repo / "blobs" / "0", picture(0)))
    test = load_memes("someone/memes")["test"]
    assert (origin_of(test).name, test[0]["image"].size) == ("someone/memes", (16, 16))
    with pytest.raises(UserError, match="not a local path, and the Hub did not give"):
        load_memes("someone/else")
    for name in ("memes.csv", "memes.ZIP", "memes.tar.gz"):
        with pytest.raises(UserError, match="does not exist"):
            load_memes(f"someone/{name}")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Stand-in annotations on a loopback server."""
    folder = write_woah(tmp_path / "served")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(woah, "URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(woah, "SHA256", {name: file_digest(folder / name) for name in woah.SHA256})
    yield folder
    server.shutdown()
    server.server_close()


def test_woah_is_downloaded_once_and_again_if_damaged(served, tmp_path):
    assert load_memes("woah")["dev_seen"]["id"] == [21, 22, 23, 24, 25]
    (served / "train.json").unlink()
    write(tmp_path / "cache" / "woah" / "dev_seen.json", "damaged")
    assert load_memes("woah")["dev_seen"]["id"] == [21, 22, 23, 24, 25]


def test_a_wrong_or_failed_download_is_not_kept(served, tmp_path, monkeypatch):
    write(served / "train.json", "something else")
    with pytest.raises(UserError, match="SHA-256"):
        load_memes("woah")
    (served / "train.json").unlink()
    with pytest.raises(UserError, match=r"Cannot download .*404"):
        load_memes("woah")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="HF_HUB_OFFLINE"):
        load_memes("woah")
    assert not list((tmp_path / "cache" / "woah").iterdir())


def test_the_checksums_are_those_of_the_real_files(real_data):
    sums = {name: hashlib.sha256((real_data / "woah" / name).read_bytes()).hexdigest() for name in woah.SHA256}
    assert sums == woah.SHA256
