import numpy as np
import pytest
import torch

import hateful_memes
from hateful_memes import UserError
from hateful_memes.hardware import has_int8
from hateful_memes.inference import precision as precision_module

CPU = torch.device("cpu")


def scores(classify, memes):
    return np.array([[entry["score"] for entry in result] for result in classify(memes)])


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@pytest.mark.parametrize("system", ["txtbert", "ensemble", "fusion"])
def test_lower_precision_is_close_and_saves_the_exact_weights(checkpoint, test_memes, tmp_path, system, precision):
    if precision == "int8" and not has_int8(CPU):
        pytest.skip("int8 needs an x86 CPU")
    exact = scores(hateful_memes.pipeline(checkpoint(system), precision="fp32"), test_memes)
    classify = hateful_memes.pipeline(checkpoint(system), precision=precision, device=CPU)
    assert 1e-6 < np.abs(scores(classify, test_memes) - exact).mean() < 0.02
    classify.save_pretrained(tmp_path)
    np.testing.assert_array_equal(scores(hateful_memes.pipeline(tmp_path, precision="fp32"), test_memes), exact)


@pytest.mark.parametrize(
    ("system", "bf16", "exact"), [("txtbert", False, True), ("txtbert", True, False), ("mnn-bert", True, True)]
)
def test_auto_never_emulates_bf16_and_keeps_retrieval_exact(checkpoint, test_memes, monkeypatch, system, bf16, exact):
    monkeypatch.setattr(precision_module, "has_bf16", lambda device: bf16)
    auto, fp32 = (scores(hateful_memes.pipeline(checkpoint(system), precision=p), test_memes) for p in ("auto", "fp32"))
    assert np.array_equal(auto, fp32) == exact


def test_an_unknown_precision_is_refused(checkpoint):
    with pytest.raises(UserError, match="fp16"):
        hateful_memes.pipeline(checkpoint("txtbert"), precision="fp16")
