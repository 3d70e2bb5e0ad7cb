"""Attention is found in modules of any make, and its explainers equal their formulas."""

from functools import reduce

import networkx as nx
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import zoo
from captum import attr
from networks import quiet, weights
from steps import one_step, term_gradient
from torch import nn

from xilskorch import RobustViT, explain, wr_score
from xilskorch import explainers as ex
from xilskorch.explainers.mixing import contributions, parts
from xilskorch.explainers.rules import Chefer
from xilskorch.models import ViT
from xilskorch.probe import Transformer
from xilskorch.probe.unfusing import Unfusing

TEXT, IMAGES = zoo.sentences(), zoo.pictures()
MAKES = {
    "bert": (zoo.bert, TEXT),
    "eager bert": (lambda: zoo.bert("eager"), TEXT),
    "roberta": (lambda: zoo.bert(name="Roberta"), TEXT),
    "albert": (lambda: zoo.bert(name="Albert", embedding_size=6), TEXT),
    "distilbert": (
        lambda: zoo.from_config("DistilBert", dim=8, n_layers=2, n_heads=2, hidden_dim=12, **zoo.TEXT),
        TEXT,
    ),
    "gpt2": (zoo.gpt2, TEXT),
    "eager gpt2": (lambda: zoo.gpt2("eager"), TEXT),
    "llama": (lambda: zoo.from_config("Llama", num_key_value_heads=1, **zoo.SIZES | zoo.TEXT), TEXT),
    "vit": (zoo.vit, IMAGES),
    "eager vit": (lambda: zoo.vit("eager"), IMAGES),
    "dinov2": (lambda: zoo.vit(name="Dinov2"), IMAGES),
    "encoder": (zoo.Encoder, TEXT),
    "sequence first": (lambda: zoo.Encoder(batch_first=False, norm_first=True), TEXT),
    "as many rows as tokens": (lambda: zoo.Encoder(batch_first=False), zoo.take(TEXT, slice(None), 4)),
    "bundled": (lambda: ViT(3, width=8, heads=2), IMAGES),
    "matmul": (zoo.ByHand, IMAGES),
    "einsum": (lambda: zoo.ByHand("einsum"), IMAGES),
    "module, token last": (lambda: zoo.ByHand("module", token_last=True), IMAGES),
}


def close(ours, theirs, atol=1e-7):
    ours, theirs = (torch.as_tensor(values).detach().double() for values in (ours, theirs))
    torch.testing.assert_close(ours, theirs.expand_as(ours), rtol=1e-5, atol=atol)


def transformer_of(module, X, target=1):
    probe = zoo.probe_of(module, X)
    return Transformer(probe, probe.predicted * 0 + target)


@pytest.mark.parametrize("make", MAKES)
def test_blocks_are_found_and_their_parts_rebuild_the_output(make):
    module, X = MAKES[make][0]().double().eval(), MAKES[make][1]
    found = transformer_of(module, X)
    close(found.probe.logits, zoo.logits(module, X), 1e-6)
    assert [tuple(maps.shape[:2]) for maps in found.maps] == [(4, 2), (4, 2)]
    for number, block in enumerate(found.blocks):
        shares, whole = parts(found, number)
        rest = (whole[:, :, 0] - shares.sum(2))[found.present]
        if block.norm:  # the bias goes through the norm
            deviation = found.by_row(block.norm.input).std(2, correction=0, keepdim=True)[found.present]
            rest = (
                torch.linalg.lstsq(torch.cat([1 / deviation, deviation**0], 1), rest).solution.T
                @ torch.cat([1 / deviation, deviation**0], 1).T
                - rest.T
            )
        close(rest - (0 if block.norm else rest[:1]), 0, 1e-4)


@pytest.mark.filterwarnings("ignore:.*maps are blank", "ignore:.*nested tensors")
@pytest.mark.parametrize("make", MAKES)
def test_the_papers_methods_and_explainers_work(make):
    module, X = MAKES[make][0]().double(), MAKES[make][1]
    masks = np.zeros((4, X["input_ids"].shape[1]) if isinstance(X, dict) else (4, 12, 12), bool)
    masks[..., 1:3] = True
    names = ["rrr", "rrr_g", "rbr", "hint", "ce", "attention_rollout", "robust_vit", *["cdep"] * (make != "llama")]
    net = quiet(module, xil=names, max_epochs=1).fit(X, [0, 1, 2, 0], masks, ~masks)
    assert all(net.history[-1, name] > 0 for name in names)
    for name in ("input_gradient", "grad_cam", "integrated_gradients", "lime"):
        assert 0 <= wr_score(net, X, masks, zoo.quick(name, **{"n_samples": 9} if name == "lime" else {})) <= 1


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        ("bert", np.eye(7)[[0] * 4]),
        ("gpt2", np.eye(7)[[6, 4, 5, 3]]),
        ("sequence first", TEXT["attention_mask"] / TEXT["attention_mask"].sum(1, keepdims=True)),
        ("module, token last", np.eye(10)[[9] * 4]),
    ],
)
def test_the_readout_is_what_the_head_reads(make, expected):
    close(transformer_of(MAKES[make][0]().double(), MAKES[make][1]).readout, expected)


@pytest.mark.parametrize("token_last", [False, True])
def test_each_patch_lies_over_its_pixels(token_last):
    module = zoo.ByHand("module", token_last).double()
    found = transformer_of(module, IMAGES)
    expected = found.maps[-1].mean(1)[:, -token_last, slice(None, -1) if token_last else slice(1, None)]
    close(explain(module, IMAGES, "raw_attention"), F.interpolate(expected.view(4, 1, 3, 3), (12, 12))[:, 0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": True, "scale": 0.2},
        {"attn_mask": torch.tensor([[True, False, True], [False] * 3, [True] * 3])},
        {"attn_mask": torch.tensor([[0.5, -torch.inf, 0]])},
    ],
)
def test_unfused_attention_equals_the_fused(options):
    q, (k, v) = torch.randn(2, 4, 3, 5), torch.randn(2, 2, 2, 3, 5)
    expected = F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)
    with Unfusing():
        close(F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options), expected, 1e-6)


class Literal:
    """One row's attention, from an eager model's own outputs, and each formula with full matrices."""

    def __init__(self, module, row, scale=1.0):
        embedded = module.get_input_embeddings()(
            torch.tensor(TEXT["input_ids"][row : row + 1, : TEXT["attention_mask"][row].sum()])
        )
        output = module(inputs_embeds=scale * embedded, output_attentions=True, output_hidden_states=True)
        self.module, self.row, self.z = module, row, output.logits[0]
        self.raw, self.states = output.attentions, output.hidden_states[:-1]
        self.A, self.G = [a[0] for a in self.raw], self.slopes(self.z[1], self.raw)
        self.eye = torch.eye(self.A[0].shape[1]).double()

    def slopes(self, score, tensors):
        return [slope[0] for slope in torch.autograd.grad(score, tensors, retain_graph=True)]

    def rollout(self, matrices):
        return reduce(lambda product, matrix: (self.eye + matrix) @ product, matrices, self.eye)[0]

    def raw_attention(self):
        return self.A[-1].mean(0)[0]

    def attention_rollout(self):
        return self.rollout([a.mean(0) for a in self.A]) / 4

    def attention_flow(self):
        graph, tokens = nx.DiGraph(), range(len(self.eye))
        for level, a in enumerate(self.A):
            capacities = ((a.mean(0) + self.eye) / 2).tolist()
            graph.add_edges_from(
                ((level + 1, i), (level, j), {"capacity": capacities[i][j]}) for i in tokens for j in tokens
            )
        flows = torch.tensor([nx.maximum_flow_value(graph, (2, 0), (0, j)) for j in tokens])
        assert (flows >= self.attention_rollout()).all()
        return flows / flows.sum()

    def gated(self):
        return [(a * g).relu().mean(0) for a, g in zip(self.A, self.G, strict=True)]

    def tmme(self):
        return self.rollout(self.gated()) - self.eye[0]

    def grad_sas(self):
        return sum(self.gated())[0]

    def attention_grad_cam(self):
        return (self.G[-1].mean((1, 2), keepdim=True) * self.A[-1]).mean(0).relu()[0]

    def terms(self):
        return [(h[0] * g).sum(1) for h, g in zip(self.states, self.slopes(self.z[1], self.states), strict=True)]

    def cat(self):
        return sum(self.terms())

    def attcat(self):
        return sum(a.mean((0, 1)) * term for a, term in zip(self.A, self.terms(), strict=True))

    def agrad(self):
        return -(self.A[-1] * self.slopes(F.cross_entropy(self.z, torch.tensor(1)), self.raw)[-1]).mean(0)[0]

    def feedback(self):
        path = [Literal(self.module, self.row, scale).G[-1] for scale in (0, 0.5, 1)]
        return torch.stack(path).mean(0).relu().mean(0)[0]

    def tam(self):
        return self.raw_attention() @ (self.eye + self.A[0].mean(0)) * self.feedback()

    def bt_head(self):
        sizes = [(a.mT @ g).abs().mean((1, 2), keepdim=True) for a, g in zip(self.A, self.G, strict=True)]
        return self.rollout([(u / u.sum() * a).sum(0) for u, a in zip(sizes, self.A, strict=True)]) * self.feedback()

    def layers(self):
        return zip(self.A, self.states, (layer.attention for layer in self.module.bert.encoder.layer), strict=True)

    def bt_token(self):
        mixed = [
            a.mean(0) * (own.self.value(h[0]) @ own.output.dense.weight.T).norm(dim=1) / h[0].norm(dim=1)
            for a, h, own in self.layers()
        ]
        return self.rollout(mixed) * self.feedback()

    def alti(self):
        product = self.eye
        for a, (h,), own in self.layers():
            values, projection, norm = own.self.value(h).view(-1, 2, 4), own.output.dense, own.output.LayerNorm
            shares = (
                torch.einsum("hij,jhd,ehd->ije", a, values, projection.weight.view(8, 2, 4)) + self.eye[..., None] * h
            )
            total = shares.sum(1, keepdim=True) + projection.bias
            shares = norm.weight * (shares - shares.mean(2, keepdim=True)) / total.std(2, correction=0, keepdim=True)
            near = (norm(total).abs().sum(2) - (norm(total) - shares).abs().sum(2)).relu()
            product = near / near.sum(1, keepdim=True) @ product
        return product[0]


FORMULAS = "raw_attention attention_rollout attention_flow tmme grad_sas attention_grad_cam cat attcat agrad tam"


@pytest.mark.parametrize("name", [*FORMULAS.split(), "bt_head", "bt_token", "alti"])
def test_a_map_on_fused_attention_equals_its_formula_on_the_eager(name):
    fused, eager = zoo.bert(), zoo.bert("eager")
    eager.load_state_dict(fused.state_dict())
    for row, maps in enumerate(explain(fused, TEXT, zoo.quick(name), 1)):
        expected = getattr(Literal(eager, row), name)()
        close(maps[: len(expected)], expected, 1e-6)


@pytest.mark.parametrize("make", ["gpt2", "vit", "sequence first"])
def test_rows_sum_to_what_they_must(make):
    found = transformer_of(MAKES[make][0]().double(), MAKES[make][1])
    for explainer in (ex.RawAttention(), ex.RawAttention(1), ex.AttentionRollout(), ex.ALTI()):
        close(explainer.scores(found).sum(1), 1)
    close(ex.TAM().states(found).sum(1), 2)
    close(ex.TAM(start=2).states(found).sum(1), 1)
    close(ex.BTHead().states(found).sum(1), 4)
    assert (ex.TMME().scores(found) >= 0).all()


def test_one_block_leaves_nothing_to_chain():
    found = transformer_of(zoo.bert(num_hidden_layers=1), TEXT)
    close(ex.GradSAS().scores(found), ex.TMME().scores(found))
    close(ex.AttentionFlow().scores(found), ex.AttentionRollout().scores(found))
    close(ex.RePAGrad().scores(found), ex.AGrad().scores(found))


def test_repagrad_hands_all_of_agrad_down_without_biases():
    found = transformer_of(zoo.Encoder(bias=False).double(), TEXT)
    handed, own = (explainer.scores(found) for explainer in (ex.RePAGrad(), ex.AGrad()))
    close(handed.sum(1), own.sum(1))
    assert not torch.allclose(handed, own, atol=1e-4)


def test_agrad_changes_its_sign_with_the_label_of_two():
    module = zoo.bert(num_labels=2)
    first, second = (explain(module, TEXT, "agrad", label) for label in (0, 1))
    assert (first * second < 0)[TEXT["attention_mask"] > 0].all()


def test_cats_terms_are_captums():
    module, x = zoo.vit(), torch.tensor(IMAGES)
    below = module.vit.embeddings, module.vit.layers[0]
    for layer, ours in zip(below, ex.CAT().terms(transformer_of(module, IMAGES)), strict=True):
        twin = attr.LayerGradientXActivation(lambda v: module(v).logits, layer)
        close(ours, twin.attribute(x, 1).sum(2))


def test_alti_logit_accounts_for_the_logit():
    module, added = zoo.vit(), []
    for layer in module.vit.layers:
        layer.mlp.register_forward_hook(lambda _, args, output: added.append(output[:, 0]))
    found, norm = transformer_of(module, IMAGES), module.vit.layernorm
    biases = sum(layer.attention.o_proj.bias for layer in module.vit.layers)
    rest = found.inputs[0][:, 0] + sum(added[-2:]) + biases
    deviation = (found.probe.blocks.stream[:, 0].var(1, correction=0, keepdim=True) + norm.eps).sqrt()
    others = module.classifier(norm.weight * (rest - rest.mean(1, keepdim=True)) / deviation + norm.bias)
    close(ex.ALTILogit().scores(found).sum(1), (found.probe.logits - others)[:, 1])
    close(contributions(found, 0).sum(2), 1)
    maps = [explain(module, IMAGES, "alti_logit", label) for label in (1, 2)]
    close(explain(module, IMAGES, ex.ContrastiveALTILogit(foil=2), 1), maps[0] - maps[1])
    close(explain(module, IMAGES, ex.ContrastiveALTILogit(foil=1), 2), maps[1] - maps[0])


def test_attentions_relevance_is_half_of_the_products_and_is_rolled_out():
    found = transformer_of(zoo.bert(), TEXT)
    probe, relevances = found.probe, ex.PartialLRP().relevances(found)
    mixing = [step for step in probe.tape.operations if step.mixes and step.kind == "product"][-1]
    (signal,) = probe.propagate(Chefer(probe), F.one_hot(found.target, 3).double(), [mixing.inputs[1]])
    close(relevances[-1].sum((1, 2, 3)), signal.sum((1, 2, 3)), 1e-6)
    close(ex.PartialLRP().scores(found), relevances[-1].relu().mean(1)[:, 0])
    first, second = (
        torch.eye(7) + (g * r).relu().mean(1) for g, r in zip(found.map_gradients(), relevances, strict=True)
    )
    close(ex.LRPRollout().scores(found), (second @ first - torch.eye(7))[:, 0])


def test_robust_vit_is_its_formula():
    module, y, rewards = zoo.vit(), np.arange(4) % 3, IMAGES[:, 0] > 0
    maps = explain(module, IMAGES, "tmme", y)
    maps = (maps - maps.min((1, 2), keepdims=True)) / (np.ptp(maps, axis=(1, 2), keepdims=True) + 1e-6)
    history, gradient = term_gradient(module, RobustViT(), IMAGES, y, None, rewards)
    expected = 2 * np.mean((maps * ~rewards) ** 2) + 0.3 * np.mean((maps * rewards - rewards) ** 2)
    assert history["robust_vit"] == pytest.approx(expected)
    assert gradient.norm() > 0


def test_attention_explainers_share_one_forward_and_one_backward_pass(monkeypatch):
    module, passes, grad = zoo.vit(), [], torch.autograd.grad
    module.register_forward_hook(lambda *_: passes.append("forward") if torch.is_grad_enabled() else None)
    monkeypatch.setattr(
        torch.autograd, "grad", lambda *args, **kwargs: passes.append("backward") or grad(*args, **kwargs)
    )
    explain(module, IMAGES, [*FORMULAS.split()[:-2], "alti", "grad_cam"])
    assert passes == ["forward", "backward"]


def test_grad_cam_takes_the_last_blocks_input_and_names_a_layer_that_gives_nothing():
    module, x = zoo.vit(), torch.tensor(IMAGES)
    states = module(x, output_hidden_states=True)
    (slopes,) = torch.autograd.grad(states.logits[:, 1].sum(), last_input := states.hidden_states[-2])
    expected = (slopes[:, 1:].mean(1, keepdim=True) * last_input[:, 1:]).sum(2).relu()
    assert expected.max() > 0
    close(explain(module, x, "grad_cam", 1)[:, ::4, ::4].reshape(4, 9), expected)
    close(explain(module, x, ex.GradCAM("vit.layers.0"), 1)[:, ::4, ::4].reshape(4, 9), expected)
    with pytest.raises(ValueError, match=r"No gradient reaches the patches of the layer 'vit\.layers\.1'"):
        explain(module, x, ex.GradCAM("vit.layers.1"))


@pytest.mark.parametrize("xil", ["rrr", "tmme", "lrp"])
def test_a_frozen_body_and_gradient_checkpointing_change_nothing(xil):
    module, data = zoo.bert(), (TEXT, np.arange(4) % 3, TEXT["input_ids"] > 15)
    expected = one_step(module, [(xil, 1)], *data)
    module.activation_checkpointing_enable()
    torch.testing.assert_close(one_step(module, [(xil, 1)], *data)[1], expected[1])
    assert module.is_activation_checkpointing
    module.bert.requires_grad_(False)
    assert one_step(module, [(xil, 1)], *data)[0][xil] == pytest.approx(expected[0][xil])


def test_attention_is_recorded_before_its_dropout_and_the_stream_is_undisturbed():
    module = zoo.bert(attention_probs_dropout_prob=0.5, hidden_dropout_prob=0.2)
    probe = zoo.probe_of(module, TEXT, masks=TEXT["input_ids"] > 15, training=True)
    close(Transformer(probe, probe.target).maps[0].sum(3), 1)
    close(probe.refilled(lambda x, masks: x), probe.logits)
    data = TEXT, np.arange(4) % 3, TEXT["input_ids"] > 15
    faint = [("attention_rollout", 1e-30)]
    close(*(weights(quiet(module, xil=xil, feedback_batch_size="all").fit(*data)) for xil in ([], faint)))


def test_padded_series_are_explained_by_time_step():
    class Series(nn.Module):
        def __init__(self):
            super().__init__()
            self.block, self.head = nn.TransformerEncoderLayer(4, 2, 8, 0, batch_first=True), nn.Linear(4, 3)

        def forward(self, x, padding_mask):
            return self.head(self.block(x, src_key_padding_mask=padding_mask)[:, 0])

    module, X = Series().double(), {"x": IMAGES[:, 0, :7, :4], "padding_mask": TEXT["attention_mask"] == 0}
    for name in ("attention_rollout", "grad_cam", "lime", "occlusion"):
        maps = explain(module, X, name)
        assert maps.shape == (4, 7, 4)
        assert not maps[X["padding_mask"]].any()
        close(explain(module, zoo.take(X, [3], 4), name), maps[3:, :4])


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_windowed_or_hidden_attention_is_refused():
    swin = zoo.from_config(
        "Swin",
        "eager",
        image_size=12,
        patch_size=3,
        num_channels=2,
        embed_dim=4,
        depths=[1, 1],
        num_heads=[1, 1],
        window_size=2,
    )
    for module in (swin, torch.jit.trace(zoo.ByHand().double(), torch.tensor(IMAGES))):
        with pytest.raises(ValueError, match="needs self-attention over all tokens"):
            explain(module, IMAGES, "attention_rollout")
