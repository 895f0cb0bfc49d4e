import sys
from threading import Thread

import datasets
import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils._http import default_client_factory
from transformers.utils import hub as transformers_hub

from tests.hub.stand_in import TOKEN, Hub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """An empty stand-in Hub and an empty cache, with the user logged in. The client can reach no other address."""
    server, strays = Hub(), []

    def only_the_stand_in(request):
        if not str(request.url).startswith(f"{server.url}/"):
            strays.append(request.url)
            raise AssertionError(f"A test tried to reach {request.url}")

    def client():
        made = default_client_factory()
        made.event_hooks["request"].insert(0, only_the_stand_in)
        return made

    # The libraries read these from the environment once, on import.
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(sys.modules[huggingface_hub.HfApi.__module__].api, "endpoint", server.url)
    monkeypatch.setattr(transformers_hub, "_hf_api", None)
    monkeypatch.setattr(datasets.config, "HF_ENDPOINT", server.url)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    huggingface_hub.set_client_factory(client)
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
    huggingface_hub.set_client_factory(default_client_factory)
    assert not strays
