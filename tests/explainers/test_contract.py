"""What every explainer of the catalogue must keep to, on a CNN, an MLP, a BERT and a ViT."""

import gc
import weakref
from functools import reduce
from operator import or_
from pathlib import Path

import numpy as np
import pytest
import torch
import zoo
from cases import MODELS, PAIRS, SUITS, TRAINABLE, case
from networks import quiet, weights

from xilskorch import Penalty, catalogue, explain, wr_score, wr_scorer
from xilskorch.checks import check_gradient, check_maps
from xilskorch.explainers import EXPLAINERS


@pytest.mark.parametrize(("name", "kind"), PAIRS)
def test_a_map_ignores_its_batch_and_padding_and_changes_nothing(name, kind):
    module, X, explainer, masks = case(name, kind)
    maps = check_maps(explainer, module, X)
    assert maps.shape == (masks.shape if explainer.has_map else (4,))
    assert np.abs(maps).max() > 0 or name == "anchors"  # these models may predict one class whatever is hidden
    if kind == "bert" and explainer.has_map:
        assert not maps[X["attention_mask"] == 0].any()


@pytest.mark.parametrize("kind", MODELS)
def test_an_unsuited_explainer_is_refused_with_those_that_suit(kind):
    module, X, _, masks = case("saliency", kind)
    suited = sorted(name for name in EXPLAINERS if kind in SUITS[name] and name != "cav")
    for name in (name for name in EXPLAINERS if kind not in SUITS[name]):
        with pytest.raises(ValueError, match=rf"^{name} needs .* These explainers suit it: {', '.join(suited)}\.$"):
            explain(module, X, name)
    trainable = ", ".join(name for name in suited if EXPLAINERS[name].trainable)
    with pytest.raises(ValueError, match=rf"suit it: {trainable}\.$"):
        quiet(module, xil=["cam" if kind != "cnn" else "tmme"], max_epochs=0).fit(X, [0, 1, 2, 0], masks)


@pytest.mark.parametrize("name", [name for name, cls in EXPLAINERS.items() if not cls.trainable])
def test_an_explainer_for_scoring_only_is_refused_as_a_term(name, table):
    with pytest.raises(ValueError, match=f"{name} cannot be trained through.*attention_rollout"):
        quiet(zoo.relu_mlp(), xil=[name]).fit(np.ones((3, 6)), [0, 1, 2], np.ones((1, 6)))


@pytest.mark.parametrize(("name", "kind"), TRAINABLE)
def test_a_loss_matches_finite_differences_with_its_constants_held(name, kind):
    module, X, explainer, _ = case(name, kind)
    check_gradient(Penalty(explainer), module, X)


@pytest.mark.parametrize(("name", "kind"), TRAINABLE)
def test_training_lowers_an_explainers_weight_on_the_mask(name, kind):
    module, X, explainer, masks = case(name, kind)
    y = np.arange(4) % 3

    def weight(net):
        maps = explain(net, X, explainer, y)
        return np.square(maps * masks if explainer.has_map else maps).sum()

    has_many_passes = name in ("input_erasure", "occlusion")
    params = {"lr": 1e-2, "max_epochs": 8 if has_many_passes else 20, "feedback_batch_size": "all"}
    plain, with_term = (quiet(module, xil=xil, **params).fit(X, y, masks) for xil in ([], [(explainer, 1e12)]))
    at_start, after_plain, after_term = map(weight, (module, plain, with_term))
    if (name, kind) == ("full_grad", "mlp"):  # six columns are scaled to [0, 1], and a row's largest gets no gradient
        assert after_term < at_start
    else:
        assert after_term < 0.8 * at_start
        assert after_term < max(after_plain, 0.02 * at_start)


@pytest.mark.parametrize("kind", MODELS)
def test_explainers_that_share_a_pass_give_what_they_give_alone(kind):
    module, X, *_ = case("saliency", kind)
    explainers = {name: case(name, kind)[2] for name in EXPLAINERS if kind in SUITS[name]}
    for name, maps in explain(module, X, explainers).items():
        np.testing.assert_allclose(maps, explain(module, X, explainers[name]), rtol=1e-6, atol=1e-9, err_msg=name)


def test_cav_trains_without_masks_and_has_no_wr():
    module, X, cav, masks = case("cav", "cnn")
    assert quiet(module, xil=[cav]).fit(X, [0, 1, 2, 0]).history[-1, "cav"] > 0
    for attempt in (lambda: wr_score(module, X, masks, cav), lambda: wr_scorer("cav"), lambda: Penalty(cav, "energy")):
        with pytest.raises(ValueError, match="no map"):
            attempt()
    with pytest.raises(ValueError, match=r"CAV\(concept, others\)"):
        explain(module, X, "cav")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("lrp", {"rule": "zplus"}, "lrp's rule: .*'z_plus'"),
        ("smoothgrad", {"n_samples": 0}, "greater than 0"),
        ("tam", {"start": 3}, "count from 1 to 2"),
        ("raw_attention", {"block": 0}, "count from 1 to 2"),
        ("contrastive_gradient_norm", {"foil": "cat"}, r"foil has the labels \['cat'\]"),
    ],
)
def test_a_bad_option_is_named(name, options, message):
    with pytest.raises(ValueError, match=message):
        explain(zoo.bert(), zoo.sentences(), EXPLAINERS[name](**options))


def test_the_catalogue_page_is_up_to_date():
    assert (Path(__file__).parents[2] / "docs/catalogue.md").read_text("utf-8") == catalogue.page()


@pytest.mark.parametrize("kind", MODELS)
def test_all_terms_train_together_with_dropout_and_mixed_precision(kind):
    module, X, _, masks = case("saliency", kind)
    for layer in module.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0.1
    xil = [case(name, kind)[2] for name, own in TRAINABLE if own == kind]
    net = quiet(module.float(), xil=xil, mixed_precision=True).fit(X, [0, 1, 2, 0], masks)
    assert weights(net).isfinite().all()
    assert all(np.isfinite(net.history[-1, explainer.name]) for explainer in xil)


@pytest.mark.parametrize("kind", MODELS)
def test_a_probe_is_freed_as_soon_as_it_is_dropped(kind):
    module, X, _, masks = case("saliency", kind)
    explainers = [case(name, kind)[2] for name, own in TRAINABLE if own == kind]
    gc.disable()
    try:
        probe = zoo.probe_of(module, X, reduce(or_, (e.needs for e in explainers)), masks, training=True)
        for explainer in explainers:
            explainer.attribute(probe, probe.target)
        references = [weakref.ref(part) for part in (probe, probe.tape, probe.inputs)]
        del probe
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()
