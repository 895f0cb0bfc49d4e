import pickle
from copy import deepcopy

import numpy as np
import pytest
import torch

import hateful_memes
from hateful_memes import UserError
from hateful_memes.checkpoint.folder import load_checkpoint
from hateful_memes.features import linear
from hateful_memes.features import precision as precision_module
from hateful_memes.runtime.hardware import has_avx2
from tests.results import scores

CPU = torch.device("cpu")


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@pytest.mark.parametrize("system", ["txtbert", "ensemble", "fusion"])
def test_lower_precision_is_close_and_saves_the_exact_weights(checkpoint, test_memes, tmp_path, system, precision):
    if precision == "int8" and not has_avx2(CPU):
        pytest.skip("int8 needs an x86 CPU")
    exact = scores(hateful_memes.pipeline(checkpoint(system), precision="fp32")(test_memes))
    classify = hateful_memes.pipeline(checkpoint(system), precision=precision, device=CPU)
    assert 1e-6 < np.abs(scores(classify(test_memes)) - exact).mean() < 0.02
    classify.save_pretrained(tmp_path)
    np.testing.assert_array_equal(scores(hateful_memes.pipeline(tmp_path, precision="fp32")(test_memes)), exact)


@pytest.mark.parametrize(
    ("system", "bf16", "exact"), [("txtbert", False, True), ("txtbert", True, False), ("mnn-bert", True, True)]
)
def test_auto_never_emulates_bf16_and_keeps_retrieval_exact(checkpoint, test_memes, monkeypatch, system, bf16, exact):
    monkeypatch.setattr(precision_module, "has_bf16", lambda device: bf16)
    auto, fp32 = (scores(hateful_memes.pipeline(checkpoint(system), precision=p)(test_memes)) for p in ("auto", "fp32"))
    assert np.allclose(auto, fp32, atol=1e-5) == exact


@pytest.mark.parametrize("change", ["train", "edit", "copy", "pickle", "double"])
@pytest.mark.parametrize("system", ["txtbert", "ensemble"])
def test_a_fast_model_behaves_as_a_plain_one(checkpoint, test_memes, monkeypatch, system, change):
    monkeypatch.setattr(precision_module, "has_bf16", lambda device: False)

    def changed(precision):
        classify, meme = hateful_memes.pipeline(checkpoint(system), precision=precision, device=CPU), test_memes[0]
        classify(meme)
        model, inputs = classify.model, classify.processor(images=meme["image"], text=meme["text"], return_tensors="pt")
        if change == "train":
            model(**inputs).logits.sum().backward()
            torch.optim.SGD(model.parameters(), lr=0.1, fused=True).step()
        elif change == "double":
            model.double()
        else:
            model = {"edit": model, "copy": deepcopy(model), "pickle": pickle.loads(pickle.dumps(model))}[change]
            model.load_state_dict({name: (weight * 0.9).to(weight) for name, weight in model.state_dict().items()})
        with torch.no_grad():
            return model(**inputs).logits

    torch.testing.assert_close(changed("auto"), changed("fp32"), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("precision", ["auto", "bf16"])
@torch.no_grad()
def test_hooks_and_tuples_still_work(checkpoint, precision):
    encoder, seen = hateful_memes.pipeline(checkpoint("txtbert"), precision=precision, device=CPU).model.base_model, []
    encoder.pooler.dense.register_forward_hook(lambda *arguments: seen.append(1))
    _, pooled = encoder(torch.tensor([[2, 3]]), return_dict=False)
    assert (pooled.dtype, seen) == (torch.float32, [1])


def test_the_last_precision_counts(checkpoint, test_memes):
    loaded = load_checkpoint(checkpoint("fusion"))
    exact, rounded, again = (
        scores(hateful_memes.pipeline(loaded, precision=precision)(test_memes))
        for precision in ("fp32", "bf16", "fp32")
    )
    assert not np.array_equal(rounded, exact)
    np.testing.assert_array_equal(again, exact)


@pytest.mark.parametrize("kernel", [lambda inputs: inputs.missing, lambda inputs: inputs[..., :1] * torch.nan])
@pytest.mark.parametrize("precision", ["auto", "bf16"])
def test_a_broken_kernel_gives_way_to_plain_pytorch(checkpoint, test_memes, monkeypatch, kernel, precision):
    monkeypatch.setattr(linear, "_convert", lambda *arguments: kernel)
    exact, found = (hateful_memes.pipeline(checkpoint("txtbert"), precision=each) for each in ("fp32", precision))
    np.testing.assert_allclose(scores(found(test_memes)), scores(exact(test_memes)), atol=0.02)


def test_an_unknown_precision_is_refused(checkpoint):
    with pytest.raises(UserError, match="fp16"):
        hateful_memes.pipeline(checkpoint("txtbert"), precision="fp16")
