import sys
from copy import deepcopy

import numpy as np
import pytest
import torch

import hateful_memes
from hateful_memes.data.columns import memes_of
from hateful_memes.features import cached, compiled
from hateful_memes.features.compiled import CompiledTower
from hateful_memes.models.labels import HATE
from hateful_memes.runtime.hardware import has_avx2, has_bf16
from hateful_memes.systems.fusion_encoders import untrained_fusion
from hateful_memes.systems.settings import Settings
from tests.results import scores
from tests.tiny import save_clip

CPU = torch.device("cpu")
TOLERANCE = 0.05 if has_bf16(CPU) else 1e-4

pytestmark = pytest.mark.skipif(not has_avx2(CPU), reason="compiling needs an x86 CPU")


@pytest.fixture
def compilations(monkeypatch):
    """Has tiny towers compiled too, and lists each compilation."""
    seen, real = [], CompiledTower._compile
    monkeypatch.setattr(compiled, "FEWEST_WEIGHTS", 0)
    monkeypatch.setattr(CompiledTower, "_compile", lambda *arguments: seen.append(1) or real(*arguments))
    return seen


@pytest.fixture(scope="module")
def fusion(checkpoint):
    return checkpoint("fusion")


@pytest.mark.parametrize("model_type", ["siglip", "clip"])
def test_a_compiled_tower_gives_the_same_vectors_for_any_batch(tmp_path, tiny, compilations, capfd, model_type):
    settings = Settings(
        fusion_model=save_clip(tmp_path, tiny["text_model"], model_type), sentence_model=tiny["sentence_model"]
    )
    tower = untrained_fusion(settings, [HATE])[0].image_encoder
    assert compiled.can_compile(tower, CPU)
    capfd.readouterr()
    embed, batches = CompiledTower(tower, bf16=False, after=0), [torch.randn(size, 3, 32, 32) for size in (8, 1, 3, 3)]
    for vectors, pixels in zip(list(map(embed, batches)), batches, strict=True):
        torch.testing.assert_close(vectors, tower(pixels), atol=1e-4, rtol=1e-4)
    assert compilations == [1]
    assert capfd.readouterr() == ("", "")
    assert sys.modules["openvino.tools.ovc.telemetry_utils"].tm.__name__.endswith("telemetry_stub")


def test_only_a_long_job_compiles(fusion, test_memes, compilations):
    exact = scores(hateful_memes.pipeline(fusion, precision="fp32")(test_memes * 16))
    classify = hateful_memes.pipeline(fusion, device=CPU)
    classify(test_memes)
    for _ in range(140):
        classify(test_memes[0])
    assert not compilations
    np.testing.assert_allclose(scores(classify(test_memes * 16)), exact, atol=TOLERANCE)
    assert compilations == [1]
    classify.model = deepcopy(classify.model)
    np.testing.assert_allclose(scores(classify(test_memes)), exact[: len(test_memes)], atol=TOLERANCE)


def test_a_job_goes_on_without_openvino(fusion, test_memes, compilations, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "openvino", None)
    found = scores(hateful_memes.pipeline(fusion, device=CPU)(test_memes * 16))
    np.testing.assert_allclose(found[-len(test_memes) :], found[: len(test_memes)], atol=TOLERANCE)
    assert compilations == [1]
    assert "OpenVINO failed" in caplog.text


def test_a_compiled_tower_that_is_wrong_is_not_used(fusion, test_memes, monkeypatch, caplog):
    monkeypatch.setattr(compiled, "FEWEST_WEIGHTS", 0)
    monkeypatch.setattr(CompiledTower, "_compile", lambda self, example: lambda pixels: self.plain(pixels).flip(1))
    found = scores(hateful_memes.pipeline(fusion, device=CPU)(test_memes * 16))
    np.testing.assert_allclose(found[-len(test_memes) :], found[: len(test_memes)], atol=TOLERANCE)
    assert "OpenVINO gave wrong results" in caplog.text


def test_training_compiles_for_a_large_split_unless_it_is_all_cached(
    tiny, demo_memes, compilations, monkeypatch, tmp_path
):
    model, processor = untrained_fusion(Settings.from_options(["fusion", "txtbert"], tiny), [HATE])
    memes = memes_of(demo_memes["test"])

    def embed(times, cache):
        monkeypatch.setenv("HATEFUL_MEMES_CACHE", str(tmp_path / cache))
        return torch.cat(cached.embed_pictures(model.image_encoder, processor, memes * times)[: len(memes)])

    plain = embed(1, "first")
    torch.testing.assert_close(embed(12, "first"), plain)
    assert not compilations
    torch.testing.assert_close(embed(12, "second"), plain, atol=TOLERANCE, rtol=TOLERANCE)
    assert compilations == [1]
