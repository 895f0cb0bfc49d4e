import functools
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

# Set before any Hugging Face library is imported: tests have their own caches, and reach no host.
HOME = tempfile.TemporaryDirectory(prefix="hateful-memes-tests-")
os.environ |= {
    "HF_HOME": HOME.name,
    "HATEFUL_MEMES_CACHE": str(Path(HOME.name, "hateful_memes")),
    "HF_HUB_OFFLINE": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "OMP_NUM_THREADS": "1",
}


def pytest_unconfigure():
    HOME.cleanup()


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("HATEFUL_MEMES_TEST_DATA")):
        pytest.skip("HATEFUL_MEMES_TEST_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """60 demo memes: 42 in train, 7 in val and 11 in test."""
    from hateful_memes.data.demo import draw_demo_set

    return draw_demo_set(tmp_path_factory.mktemp("data") / "memes", memes=60)


@pytest.fixture(scope="session")
def demo_memes(demo_folder):
    from hateful_memes import load_memes
    from hateful_memes.data.demo import LABEL_COLUMNS

    return load_memes(demo_folder, label_columns=LABEL_COLUMNS)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, demo_folder):
    """The options of `train` for tiny encoders and a short run."""
    from tests.tiny import save_encoders, words_of

    encoders = save_encoders(tmp_path_factory.mktemp("encoders"), words_of(demo_folder))
    return {**encoders, "epochs": 2, "batch_size": 16, "learning_rate": 1e-3}


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, demo_memes, tiny):
    """`checkpoint(system)` is the folder of a tiny trained model. Copy it before changing it."""
    from hateful_memes import train

    @functools.cache
    def trained(system):
        folder = tmp_path_factory.mktemp("checkpoints") / system
        train(demo_memes, system, output_dir=folder, **tiny)
        return folder

    return trained


@pytest.fixture(scope="session")
def test_memes(demo_memes):
    """The 11 held-out demo memes, as the pipeline takes them."""
    from hateful_memes.data.columns import memes_of

    return [
        {"image": meme.image, "text": meme.text, "caption": "a little jazz"} for meme in memes_of(demo_memes["test"])
    ]


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def command(capsys):
    """Run `hateful-memes` in this process."""
    from hateful_memes.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run
