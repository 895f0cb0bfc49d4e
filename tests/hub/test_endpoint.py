"""A checkpoint's handler, called as Inference Endpoints call it."""

import base64
import json
import runpy
import shutil
from pathlib import Path

import pytest
from PIL import Image

import hateful_memes
from tests.results import scores


@pytest.fixture(scope="module")
def handler(checkpoint, tmp_path_factory):
    folder = shutil.copytree(checkpoint("imgbert"), tmp_path_factory.mktemp("endpoint") / "repository")
    return runpy.run_path(folder / "handler.py")["EndpointHandler"](str(folder))


def test_the_handler_gives_the_pipelines_scores(handler, checkpoint, test_memes):
    path, text = test_memes[0]["image"], test_memes[0]["text"]
    classify = hateful_memes.pipeline(checkpoint("imgbert"), precision="fp32")
    expected, encoded = scores(classify(test_memes[0])), base64.encodebytes(Path(path).read_bytes()).decode()
    memes = [{"image": image, "text": text} for image in (encoded, f"data:image/png;base64,{encoded}")]
    replies = [handler({"inputs": memes[0], "parameters": {}}), *handler({"inputs": memes})]
    assert list(scores(json.loads(json.dumps(replies)))) == [pytest.approx(expected, abs=1e-5)] * 3
    with Image.open(path) as body:
        assert scores(handler({"inputs": body})) == pytest.approx(scores(classify(path)), abs=1e-5)


def test_a_request_cannot_name_a_file_on_the_server(handler, test_memes):
    path = test_memes[0]["image"]
    for inputs in (path, {"image": path, "text": ""}, {"image": {"bytes": None, "path": path}}, [[path]]):
        with pytest.raises(ValueError, match="Expected a picture in base64"):
            handler({"inputs": inputs})
