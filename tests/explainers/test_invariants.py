"""Each explainer against a closed form, a slow implementation or captum. Attention has its own file."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import zoo
from captum import attr
from networks import Residual, Then, cnn
from scipy.special import softmax
from torch import nn

from xilskorch import explain
from xilskorch import explainers as ex
from xilskorch.probe import Features

pytestmark = pytest.mark.filterwarnings("ignore:Setting (forward, )?backward hooks", "ignore:Input Tensor")
X, IMAGES, BACKGROUND = zoo.columns(), zoo.pictures(), np.random.default_rng(1).normal(size=(3, 6))


def close(ours, theirs, atol=1e-7):
    theirs = theirs.detach().numpy() if isinstance(theirs, torch.Tensor) else theirs
    np.testing.assert_allclose(ours, np.broadcast_to(theirs, np.shape(ours)), rtol=1e-5, atol=atol)


def totals(maps):
    return maps.reshape(len(maps), -1).sum(1)


def constant(module):
    nn.init.zeros_([layer for layer in module.modules() if isinstance(layer, nn.Linear)][-1].weight)
    return module


@pytest.mark.parametrize(
    ("explainer", "expected"),
    [
        ("saliency", lambda w: abs(w[1])),
        ("input_x_gradient", lambda w: w[1] * X),
        (ex.ContrastiveGradientNorm(foil=2), lambda w: abs(w[1] - w[2])),
        (ex.ContrastiveInputXGradient(foil=0), lambda w: (w[1] - w[0]) * X),
        ("guided_backprop", lambda w: w[1]),
        (ex.SmoothGrad(noise=3), lambda w: w[1]),
        (ex.IntegratedGradients(baseline=1), lambda w: w[1] * (X - 1)),
        (ex.GradientShap(BACKGROUND[:1]), lambda w: w[1] * (X - BACKGROUND[0])),
        (ex.DeepShap(BACKGROUND), lambda w: w[1] * (X - BACKGROUND.mean(0))),
        ("deeplift", lambda w: w[1] * X),
        ("lrp", lambda w: w[1] * X),
        ("occlusion", lambda w: w[1] * X),
        ("kernel_shap", lambda w: w[1] * X),
        (ex.KernelShap(n_samples=40), lambda w: w[1] * X),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_a_linear_model_gives_the_closed_form(explainer, expected):
    module = nn.Linear(6, 3).double()
    close(explain(module, X, explainer, target=1), expected(module.weight.detach().numpy()))


def test_the_input_gradient_is_zero_where_all_classes_are_equally_likely():
    close(explain(nn.Linear(6, 3, bias=False).double(), 0 * X), 0)


def test_the_foil_is_the_runner_up_and_swapping_it_keeps_the_norm():
    module = zoo.relu_mlp()
    second, first = zoo.logits(module, X).argsort(1).numpy()[:, 1:].T
    close(explain(module, X, "contrastive_gradient_norm"), explain(module, X, "contrastive_gradient_norm", second))
    maps = [explain(module, X, "input_x_gradient", target) for target in (first, second)]
    close(explain(module, X, "contrastive_input_x_gradient"), maps[0] - maps[1])


BASELINES = torch.randn(3, 2, 12, 12, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
TWINS = {
    "guided_backprop": ("guided_backprop", attr.GuidedBackprop, {}),
    "deeplift": (ex.DeepLift(0.3), attr.DeepLift, {"baselines": 0.3}),
    "deep_shap": (ex.DeepShap(BASELINES), attr.DeepLiftShap, {"baselines": BASELINES}),
    "occlusion": (ex.Occlusion(5, 3), attr.Occlusion, {"sliding_window_shapes": (2, 5, 5), "strides": (2, 3, 3)}),
}


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("in_place", [False, True])
def test_a_map_equals_captums(name, in_place):
    (ours, theirs, arguments), module = TWINS[name], zoo.pooled_cnn()
    if name.startswith("deep"):  # captum drops its rule for a max pooling that directly follows a ReLU
        module[1] = nn.Identity()
    expected = theirs(module).attribute(torch.tensor(IMAGES), target=2, **arguments)
    module[1].inplace = module[4].inplace = in_place
    close(explain(module, IMAGES, ours, 2), expected.mean(1) if name == "occlusion" else expected.sum(1), 1e-6)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_lrp_equals_captums(activation):
    module = nn.Sequential(nn.Linear(6, 9), activation(), nn.Linear(9, 3)).double()
    close(explain(module, X, "lrp", 1), attr.LRP(module).attribute(torch.tensor(X), target=1))


def test_kernel_shap_gives_the_shapley_values_and_their_sum_even_when_it_samples():
    module, x = zoo.relu_mlp(), torch.tensor(X)
    close(explain(module, X, "kernel_shap", 0), attr.ShapleyValues(module).attribute(x, target=0), 1e-6)
    close(totals(explain(module, X, ex.KernelShap(n_samples=20), 0)), (module(x) - module(0 * x))[:, 0])


@pytest.mark.parametrize(
    ("ours", "theirs", "arguments"),
    [
        (ex.SmoothGrad(3000, 0.25), lambda m: attr.NoiseTunnel(attr.Saliency(m)), {"abs": False, "nt_samples": 3000}),
        (ex.GradientShap(BACKGROUND, 3000), attr.GradientShap, {"n_samples": 3000}),
    ],
    ids=["smoothgrad", "gradient_shap"],
)
def test_a_sampled_map_tends_to_captums(ours, theirs, arguments):
    module, x = zoo.relu_mlp().float(), torch.tensor(X[:1]).float()
    given = (
        {"stdevs": 0.25 * float(np.ptp(X[0]))}
        if "abs" in arguments
        else {"baselines": torch.tensor(BACKGROUND).float()}
    )
    np.random.seed(0)
    expected = theirs(module).attribute(x, target=1, **arguments | given).detach()
    close(explain(module, x, ours, 1), expected, atol=0.08 * float(expected.abs().max()))


def test_input_erasure_is_captums_ablation_of_the_log_probability():
    module, x = zoo.relu_mlp(), torch.tensor(X)
    drops = attr.FeatureAblation(lambda v: module(v).log_softmax(1)).attribute(x, target=1)
    close(explain(module, X, "input_erasure", 1), drops / module(x).log_softmax(1)[:, 1:2].abs(), 1e-6)


def test_layer_integrated_gradients_equal_captums_and_are_complete():
    module, x, explainer = cnn(nn.Tanh).double(), torch.tensor(IMAGES[..., :10, :10]), ex.LayerIntegratedGradients()
    theirs = attr.LayerIntegratedGradients(module, module[3]).attribute(x, target=1)
    close(explain(module, x, explainer, 1), F.interpolate(theirs.sum(1, keepdim=True), (10, 10))[:, 0], 1e-6)
    for module, rows in (
        (zoo.vit(), IMAGES),
        (zoo.Encoder(batch_first=False, activation="gelu").double(), zoo.sentences()),
    ):
        probe = zoo.probe_of(module, rows, explainer.needs)
        features = Features(probe, probe.predicted * 0)
        terms = explainer.terms(features).movedim(features.row_axis, 0).detach()
        close(totals(terms), (probe.logits - probe.logits_at(0 * probe.inputs))[:, 0], 1e-4)


@pytest.mark.parametrize("strategy", ["greedy", "maxcount"])
def test_the_discretized_path_is_monotone_and_a_linear_model_gets_its_closed_form(strategy):
    explainer, ids = ex.DiscretizedIntegratedGradients(5, 8, strategy), np.arange(12).reshape(3, 4)
    module = nn.Sequential(nn.Embedding(40, 3), nn.Flatten(), nn.Linear(12, 2)).double()
    table = module[0].weight.detach()
    path = torch.stack(explainer.path(table, torch.arange(40)))
    assert (path.diff(dim=0) * table >= 0).all()
    assert not torch.allclose(path[2], table * (path[2] / table)[:, :1])  # it is no straight line
    expected = (table[ids] * module[2].weight[1].view(4, 3)).sum(2)
    close(explain(module, ids, explainer.with_options(keep_ends=False), 1), expected)
    close(explain(module, ids, explainer, 1), expected * torch.tensor([0, 1, 1, 0]))


class Cells:
    """`pooled_cnn` with V after its last ReLU, where the map has 4×4 cells of 3×3 pixels."""

    def __init__(self):
        self.module, self.x = zoo.pooled_cnn(), torch.tensor(IMAGES)
        self.module[7].weight.data[1] = self.module[7].weight.data[1].abs()
        self.V, self.z = self.module[:5](self.x).detach(), self.module(self.x)[:, 1].detach()
        self.w = self.module[7].weight[1].detach()

    def ours(self, explainer):
        return explain(self.module, self.x, explainer, 1)[:, ::3, ::3]

    def weighted(self, weights):
        return (weights[..., None, None] * self.V).sum(1)


def test_cam_averages_to_the_logit_and_is_grad_cam_times_the_positions():
    c = Cells()
    close(c.ours("cam"), c.weighted(c.w))
    close(c.ours("cam").mean((1, 2)), c.z - c.module[7].bias[1])
    close(c.ours(ex.GradCAM("4")) * 16, c.ours("cam"))


def test_cam_reads_the_mean_over_tokens():
    module, rows = zoo.Encoder().double(), zoo.sentences()
    means = explain(module, rows, "cam", 1).sum(1) / rows["attention_mask"].sum(1)
    close(means, zoo.logits(module, rows)[:, 1] - module.head.bias[1])


def test_grad_cam_plus_plus_has_its_closed_form_for_constant_gradients():
    c = Cells()
    g = c.w / 16
    close(c.ours(ex.GradCAMPlusPlus("4")), c.weighted(16 * g / (2 + g * c.V.sum((2, 3)))))


def test_ablation_cam_has_its_closed_form_and_captums_numerators():
    c = Cells()
    drops = c.w * c.V.mean((2, 3))
    channels = torch.arange(6).view(1, 6, 1, 1)
    close(
        drops,
        attr.LayerFeatureAblation(c.module, c.module[4]).attribute(c.x, target=1, layer_mask=channels)[..., 0, 0],
        1e-6,
    )
    close(c.ours(ex.AblationCAM("4")), c.weighted(drops / c.z[:, None]).relu())


def test_score_cam_weighs_each_channel_by_the_probability_under_it():
    c = Cells()
    low, high = c.V.amin((2, 3), keepdim=True), c.V.amax((2, 3), keepdim=True)
    masks = F.interpolate((c.V - low) / (high - low + 1e-6), (12, 12))
    weights = torch.stack([c.module(c.x * masks[:, k : k + 1]).softmax(1)[:, 1] for k in range(6)], 1)
    close(c.ours(ex.ScoreCAM("4")), c.weighted(weights))
    constant(c.module)
    close(c.ours(ex.ScoreCAM("4")), c.V.sum(1) * c.module[7].bias.softmax(0)[1])


def test_eigen_cam_of_a_rank_one_layer_is_its_centred_pattern():
    module = nn.Sequential(
        nn.Conv2d(1, 3, 1, bias=False), Then(nn.Flatten(), lambda v: v.sum(1, keepdim=True).expand(-1, 2))
    ).double()
    pattern = np.random.default_rng(0).random((4, 1, 5, 5)) ** 4
    expected = (pattern - pattern.mean((2, 3), keepdims=True))[:, 0] * module[0].weight.norm().item()
    close(explain(module, pattern, "eigen_cam"), expected)
    close(explain(module, pattern, "eigen_grad_cam"), expected)


def test_full_grads_terms_sum_to_the_logit_and_make_its_map():
    module = Residual().double()
    module.norm.running_mean.normal_()
    probe = zoo.probe_of(module, IMAGES)
    terms = [term.detach() for term in ex.FullGrad().terms(probe, probe.predicted)]
    close(sum(totals(term) for term in terms), probe.logits.amax(1))

    def psi(term):
        low, high = term.abs().amin((1, 2, 3), keepdim=True), term.abs().amax((1, 2, 3), keepdim=True)
        return ((term.abs() - low) / (high - low + 1e-6)).sum(1)

    close(explain(module, IMAGES, "full_grad"), sum(psi(term) for term in terms if term.ndim == 4))


def test_cav_finds_the_concepts_direction_and_a_linear_heads_slope_along_it():
    rng = np.random.default_rng(0)
    concept, others = rng.normal(size=(2, 2000, 6))
    concept[:, 2] += 3
    module, cav = nn.Sequential(nn.Identity(), nn.Linear(6, 3)).double(), ex.CAV(concept, others, layer="0")
    direction = cav.direction(zoo.probe_of(module, X, cav.needs))
    assert direction[2] > 0.99
    close(explain(module, X, cav, 1), module[1].weight[1] @ direction)
    deep = nn.Sequential(nn.Identity(), zoo.relu_mlp())
    slopes = attr.LayerGradientXActivation(deep, deep[0], multiply_by_inputs=False).attribute(torch.tensor(X), target=1)
    close(explain(deep, X, cav, 1), slopes @ direction)


def without_biases(module):
    for name, parameter in module.named_parameters():
        parameter.data *= not any(word in name for word in ("bias", "position", "token_type", "cls_token", "wpe"))
    return module.double()


DEEP = {
    "cnn": (zoo.pooled_cnn, IMAGES),
    "residual": (lambda: Residual().eval(), IMAGES),
    "bert": (zoo.bert, zoo.sentences()),
    "eager bert": (lambda: zoo.bert("eager"), zoo.sentences()),
    "vit": (zoo.vit, IMAGES),
    "encoder": (lambda: zoo.Encoder(batch_first=False, width=32, norm_first=True), zoo.sentences()),
    "log-probabilities": (
        lambda: nn.Sequential(cnn(nn.Tanh)[:1], nn.GroupNorm(2, 4), nn.Flatten(), nn.Linear(400, 3), nn.LogSoftmax(1)),
        IMAGES,
    ),
}


@pytest.mark.parametrize("kind", [*DEEP][:-1])
def test_lrp_conserves_the_logit_without_biases(kind):
    module, rows = without_biases(DEEP[kind][0]()), DEEP[kind][1]
    close(totals(explain(module, rows, ex.LRP(epsilon=1e-13), 0)), zoo.logits(module, rows)[:, 0])


@pytest.mark.parametrize("rule", ["z_plus", "chefer"])
@pytest.mark.parametrize("kind", ["cnn", "residual", "encoder"])
def test_the_z_plus_rules_conserve_the_logit_whatever_the_biases(kind, rule):
    module, rows = DEEP[kind][0]().double(), DEEP[kind][1]
    close(totals(explain(module, rows, ex.LRP(rule), 0)), zoo.logits(module, rows)[:, 0], atol=1e-6)


def test_z_plus_and_its_contrasts_equal_their_formulas():
    module = zoo.relu_mlp()
    first, second = (module[n].weight.detach().numpy() for n in (0, 2))
    z, hidden = zoo.logits(module, X).numpy(), module[:2](torch.tensor(X)).detach().numpy()

    def down(x, weight, relevance):
        shares = (x[:, None] * weight).clip(0)
        return np.einsum("nji,nj->ni", shares / (shares.sum(2, keepdims=True) + 1e-300), relevance)

    def relevance(seed):
        return down(X, first, down(hidden, second, seed))

    own, p = np.eye(3)[[1] * 4], softmax(z, axis=1)
    close(explain(module, X, ex.LRP("z_plus"), 1), relevance(own * z))
    ours, dual = (part / part.sum(1, keepdims=True) for part in (relevance(own), relevance((1 - own) * abs(z))))
    close(explain(module, X, "clrp", 1), (ours - dual).clip(0))
    close(explain(module, X, "sglrp", 1), relevance(p[:, 1:2] * (own - p)))


@pytest.mark.parametrize("make", [zoo.pooled_cnn, lambda: Residual().double()])
def test_contrastive_relevance_sums_to_zero(make):
    module = make()
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.data[:, :2] = layer.weight.data[:, :2].abs()
    probe = zoo.probe_of(module, IMAGES)
    close(totals(ex.CLRP().contrast(probe, probe.predicted).detach()), 0)
    close(totals(maps := explain(module, IMAGES, "sglrp")), 0, atol=1e-5 * np.abs(maps).max())


def test_rap_keeps_the_total_of_the_last_layers_contributions():
    for module, rows in ((zoo.pooled_cnn(), IMAGES), (zoo.relu_mlp(), X)):
        close(totals(explain(module, rows, "rap", 1)), zoo.logits(module, rows)[:, 1] - module[-1].bias[1], 1e-6)
    single = nn.Linear(6, 3).double()
    z = X * single.weight[1].detach().numpy()
    close(explain(single, X, "rap", 1), abs(z) * (z.sum(1) / abs(z).sum(1))[:, None])


def test_agf_keeps_the_total_of_its_seed():
    module = zoo.pooled_cnn()
    pooled = module[:7](torch.tensor(IMAGES))
    z = module[7](pooled)
    gaps = z - z[:, 1:2]
    score = (z[:, 1:2] * torch.exp(-0.5 * (gaps / gaps.abs().amax(1, keepdim=True)) ** 2)).softmax(1)[:, 1]
    close(
        totals(explain(module, IMAGES, "agf", 1)), (pooled * torch.autograd.grad(score.sum(), pooled)[0]).sum(1), 1e-6
    )


@pytest.mark.parametrize("kind", [*DEEP, "gpt2"])
def test_deeplift_is_complete_even_through_attention_and_norms(kind):
    make, rows = DEEP.get(kind, (zoo.gpt2, zoo.sentences()))
    probe = zoo.probe_of(module := make().double(), rows)
    change = probe.logits - probe.logits_at(0 * probe.inputs)
    close(totals(explain(module, rows, "deeplift", 0)), change[:, 0], 1e-5)
    others = zoo.take(rows, [2]) if isinstance(rows, dict) else rows[2:3]
    change = probe.logits - probe.logits_at(probe.inputs[[2] * 4])
    close(totals(explain(module, rows, ex.DeepShap(others), 0)), change[:, 0], 1e-5)


@pytest.mark.parametrize(("function", "name"), [(torch.sin, "sin"), (lambda h: h / h.sum(1, keepdim=True), "div")])
def test_an_operation_without_a_rule_is_named(function, name):
    with pytest.raises(ValueError, match=f"lrp needs a rule for each operation.*which runs {name}\\."):
        explain(Then(zoo.relu_mlp(), function), X, "lrp")
    assert explain(Then(zoo.relu_mlp(), lambda z: (z, function(z))), X, "lrp").any()


def test_z_plus_refuses_a_single_logit_whose_sign_it_cannot_see():
    with pytest.raises(ValueError, match="one output for each class"):
        explain(nn.Linear(6, 1), X, ex.LRP("z_plus"))


@pytest.mark.parametrize("read", [[4], [1, 3]])
def test_an_anchor_is_the_features_that_a_model_reads(read):
    module = Then(nn.Identity(), lambda x: x[:, read].amin(1, keepdim=True) - 0.5)
    close(explain(module, np.ones((1, 6)), "anchors"), np.isin(range(6), read))


def test_rise_tends_to_the_probability_of_a_constant_model_and_finds_what_another_reads():
    module = constant(zoo.pooled_cnn())
    close(explain(module, IMAGES[:1], ex.RISE(3000), 1), module[7].bias.softmax(0)[1], atol=0.03)
    reader = Then(nn.Identity(), lambda x: 5 * x[:, 0, 2:4, 8:10].mean((1, 2))[:, None] - 2.5)
    row, column = np.unravel_index(explain(reader, np.ones((1, 2, 12, 12)), "rise").argmax(), (12, 12))
    assert (row, column) in itertools.product((2, 3), (8, 9))


def test_soundness_saliency_lowers_its_objective_and_keeps_what_is_read():
    module, explainer = Then(nn.Identity(), lambda x: 6 * x[:, 2:3] - 3), ex.SoundnessSaliency()
    mask = explain(module, rows := np.ones((4, 6), np.float32), explainer)
    assert 0 <= np.delete(mask, 2, 1).max() < 0.2 < 0.8 < mask[0, 2] <= 1
    probe = zoo.probe_of(module, rows)
    after, before = (
        explainer.objective(probe, probe.predicted, torch.tensor(m), 0 * probe.inputs) for m in (mask, rows / 2)
    )
    assert (after < before).all()


@pytest.mark.parametrize("name", ["vit_cx", "tis"])
def test_masks_from_channels_give_a_constant_model_a_flat_map(name):
    module = constant(zoo.vit())
    close(explain(module, IMAGES, name, 1), module.classifier.bias.softmax(0)[1])


def test_tis_scores_the_model_with_the_other_tokens_removed():
    module, x = zoo.vit(), torch.tensor(IMAGES[:1])
    tokens, states = module.vit.embeddings(x), []
    for layer in module.vit.layers:
        states.append(layer(states[-1] if states else tokens))
    masks = torch.zeros(16, 9).scatter(1, torch.cat(states, 2)[0, 1:].T.topk(5).indices, 1).double()
    scores = []
    for mask in masks:
        kept = tokens[:, [True, *mask.bool()]]
        for layer in module.vit.layers:
            kept = layer(kept)
        scores.append(module.classifier(module.vit.layernorm(kept)[0, 0]).softmax(0)[1])
    close(explain(module, x, "tis", 1)[0, ::4, ::4].ravel(), torch.stack(scores) @ masks / masks.sum(0))
