"""The contract for models as they come: each predicts, is explained, trains and is saved as it is."""

import copy
import re

import families
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from xilskorch import Words, XILClassifier

TEXTS = ["the film was good, by spielberg.", "so bad", "a dull plot"]
WORDS = [re.findall(r"\w+|\S", text) for text in TEXTS]
IMAGES = np.random.default_rng(0).normal(size=(6, 3, 32, 32)).astype(np.float32)
CORNER = np.pad(np.ones((1, 8, 8), bool), ((0, 0), (0, 24), (0, 24)))


def wrapped(model, **options):
    return XILClassifier(model, classes=[0, 1, 2], verbose=0, random_state=0, **options).initialize()


def alone(model, tokenizer, text):
    return model(**tokenizer(text, return_tensors="pt")).logits[0]


def by_word(tokenizer, text, scores):
    """A token belongs to the word in which it ends. A space belongs to the word after it."""
    words = [word.span() for word in re.finditer(r"\s*(\w+|\S)", text)]
    ends = [end for _, end in tokenizer(text, return_offsets_mapping=True)["offset_mapping"]]
    return [sum(score for score, end in zip(scores, ends, strict=True) if start < end <= stop) for start, stop in words]


def gradient_times_embedding(model, tokenizer, text):
    """Each word's derivative of a logit, as the embeddings of its tokens are scaled wherever they are looked up."""
    ids = tokenizer(text)["input_ids"]
    scales = torch.ones(len(ids), requires_grad=True)
    weight = model.get_input_embeddings().weight

    def scale(table, args, output):
        looked_up = args[0].flatten().tolist()
        start = next(start for start in range(2) if looked_up[start : start + len(ids) - 1] == ids[:-1])
        factors = F.pad(scales, (start, len(looked_up) - len(ids) - start), value=1)
        return output * factors.view(*args[0].shape, 1)

    tables = [layer for layer in model.modules() if isinstance(layer, torch.nn.Embedding)]
    hooks = [table.register_forward_hook(scale) for table in tables if table.weight.equal(weight)]
    alone(model, tokenizer, text)[1].backward()
    for hook in hooks:
        hook.remove()
    return by_word(tokenizer, text, scales.grad.tolist())


def saved_and_loaded(net, folder):
    net.save(folder / "model.safetensors")
    return XILClassifier.load(folder / "model.safetensors")


@pytest.mark.parametrize("family", families.TEXT)
def test_a_text_family(family, tmp_path):
    _, kind, options = families.TEXT[family]
    model, tokenizer = families.text_model(family), families.tokenizer(kind, **options)
    net = wrapped(model, tokenizer=tokenizer)

    own = torch.stack([alone(model, tokenizer, text) for text in TEXTS]).softmax(1).detach().numpy()
    assert np.ptp(own, axis=0).max() > 1e-3
    assert net.predict_proba(TEXTS) == pytest.approx(own, abs=1e-5)
    assert net.predict_proba(TEXTS[1:2]) == pytest.approx(own[1:2], abs=1e-5)

    long_text = "the film was good " * 20
    has_limit = family not in ("XLNet", "Bloom", "T5")
    cut = tokenizer(
        long_text, truncation=has_limit, max_length=families.LIMIT if has_limit else None, return_tensors="pt"
    )
    assert net.predict_proba([long_text]) == pytest.approx(model(**cut).logits.softmax(1).detach().numpy(), abs=1e-5)

    for text, words, found in zip(TEXTS, WORDS, net.explain(TEXTS, "input_x_gradient", target=1), strict=True):
        assert [*found.index] == words
        assert found.to_numpy() == pytest.approx(gradient_times_embedding(model, tokenizer, text), abs=1e-4)

    net.set_params(max_epochs=2, lr=1e-3).fit(TEXTS * 8, [0, 1, 2] * 8, masks=Words("spielberg"))
    assert net.history[-1, "consistency"] > 0
    assert saved_and_loaded(net, tmp_path).predict_proba(TEXTS) == pytest.approx(net.predict_proba(TEXTS), abs=1e-6)
    net.fit(TEXTS * 2, [0, 1, 2] * 2, masks=Words("spielberg"), xil=[("rrr", 1)], epochs=1)
    assert net.history[-1, "rrr"] > 0


@pytest.mark.parametrize("family", families.IMAGE)
def test_an_image_family(family, tmp_path):
    model = families.image_model(family)
    net, x = wrapped(model), torch.tensor(IMAGES, requires_grad=True)

    logits = copy.deepcopy(model)(x).logits
    own = logits.softmax(1).detach().numpy()
    assert net.predict_proba(IMAGES) == pytest.approx(own, abs=1e-4)
    assert net.predict_proba(IMAGES[:1]) == pytest.approx(own[:1], abs=1e-4)

    expected = (torch.autograd.grad(logits[:, 1].sum(), x)[0] * x).sum(1).detach().numpy()
    assert net.explain(IMAGES, "input_x_gradient", target=1) == pytest.approx(
        expected, abs=1e-3 * float(abs(expected).max())
    )

    maps = np.stack([net.explain(IMAGES, "grad_cam", target=target) for target in range(3)])
    side = families.IMAGE[family][1]
    cells = maps.reshape(-1, side, 32 // side, side, 32 // side)
    assert (cells == cells[:, :, :1, :, :1]).all()
    assert len(np.unique(cells.sum(0))) > side

    net.set_params(max_epochs=2, lr=1e-3).fit(IMAGES, [0, 1, 2] * 2, masks=CORNER)
    assert net.history[-1, "consistency"] > 0
    assert saved_and_loaded(net, tmp_path).predict_proba(IMAGES) == pytest.approx(net.predict_proba(IMAGES), abs=1e-6)
