"""Hand-written modules that lay out their tensors, or run, in other ways than the usual ones."""

import families
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from captum import attr
from networks import quiet
from torch import nn
from torch.utils.checkpoint import checkpoint

from xilskorch import XILClassifier, XILLoss, explain, reliance_score
from xilskorch.explainers import AblationCAM, Captum, GradCAM

RNG = np.random.default_rng(0)
IMAGES, Y = RNG.normal(size=(8, 2, 16, 16)).astype(np.float32), np.arange(8) % 2
IDS = np.array([[3, 4, 5, 6], [7, 8, 9, 0], [2, 5, 0, 0], [9, 9, 4, 2]])


class Arranged(nn.Module):
    def __init__(self, order):
        super().__init__()
        self.order = order

    def forward(self, x):
        return x.permute(self.order).contiguous()


class Staged(nn.Module):
    """`stage` gives 4 channels on a grid of 4×4, so that no axis can be told by its size."""

    def __init__(self, order, as_tokens):
        super().__init__()
        self.stem, self.mix, self.head = nn.Conv2d(2, 4, 4, stride=4), nn.Linear(4, 4), nn.Linear(4, 2)
        self.stage, self.as_tokens = Arranged(order), as_tokens

    def features(self, x):
        return self.mix(self.stem(x).permute(0, 2, 3, 1)).tanh()

    def forward(self, x):
        cells = self.features(x).flatten(1, 2) if self.as_tokens else self.features(x)
        restored = self.stage(cells).permute([*map(int, np.argsort(self.stage.order))])
        return self.head(restored.flatten(1, -2).mean(1))


LAYOUTS = {
    "NHWC": ((0, 1, 2, 3), False),
    "NCHW": ((0, 3, 1, 2), False),
    "NTC": ((0, 1, 2), True),
    "NCT": ((0, 2, 1), True),
    "TNC": ((1, 0, 2), True),
}


@pytest.mark.parametrize("layer", [None, "stage"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_grad_cam_finds_the_axes_of_a_layer(layout, layer):
    module = Staged(*LAYOUTS[layout])
    cells = (module.features(torch.tensor(IMAGES)) @ module.head.weight[1] / 16).relu()
    expected = F.interpolate(cells[:, None], 16)[:, 0].detach().numpy()
    assert expected.any()
    assert explain(module, IMAGES, GradCAM(layer), target=1) == pytest.approx(expected, abs=1e-6)
    assert explain(module, IMAGES[:4], GradCAM(layer), target=1) == pytest.approx(expected[:4], abs=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_ablation_drops_channels_in_any_layout(layout):
    module = Staged(*LAYOUTS[layout])
    features = module.features(torch.tensor(IMAGES))
    shares = features.mean((1, 2)) * module.head.weight[1] / module(torch.tensor(IMAGES))[:, 1:]
    expected = F.interpolate((features * shares[:, None, None]).sum(3).relu()[:, None], 16)[:, 0].detach().numpy()
    assert explain(module, IMAGES, AblationCAM(), target=1) == pytest.approx(expected, abs=1e-4)


def test_the_default_layer_of_swin_is_its_last_stage():
    model, x = families.image_model("Swin"), torch.randn(3, 3, 32, 32)
    cells = (model.swin(x).last_hidden_state @ model.classifier.weight[1] / 16).relu().view(3, 1, 4, 4)
    expected = F.interpolate(cells, 32)[:, 0].detach().numpy()
    for layer in (None, "swin.layernorm"):
        assert explain(model, x, GradCAM(layer), target=1) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ValueError, match="holds them in windows"):
        explain(model, x, GradCAM("swin.encoder.layers.0.blocks.0.attention"))


class Recurrent(nn.Module):
    """Time first, and as many channels as steps. It has two tables, as a model with fixed and learned vectors has."""

    def __init__(self):
        super().__init__()
        self.fixed, self.learned = nn.Embedding(10, 3, padding_idx=0), nn.Embedding(10, 2, padding_idx=0)
        self.gru, self.head = nn.GRU(5, 4), nn.Linear(4, 2)

    def states(self, ids, scales=1):
        return self.gru(torch.cat([self.fixed(ids.T), self.learned(ids.T)], 2) * scales)[0]

    def forward(self, ids):
        return self.head(self.states(ids).mean(0))


def test_every_table_that_reads_the_tokens_is_explained():
    module, scales = Recurrent(), torch.ones(4, 4, 1, requires_grad=True)
    module.head(module.states(torch.tensor(IDS), scales).mean(0))[:, 1].sum().backward()
    assert explain(module, IDS, "input_x_gradient", target=1) == pytest.approx(scales.grad[..., 0].T.numpy(), abs=1e-6)


def test_a_recurrent_layer_has_its_own_axes():
    module = Recurrent()
    cells = (module.states(torch.tensor(IDS)) @ module.head.weight[1] / 4).relu().T.detach().numpy()
    assert cells.any()
    found = explain(module, IDS, GradCAM("gru"), target=1)
    assert found == pytest.approx(cells * (IDS > 0), abs=1e-6)


def test_attention_across_an_encoder_and_a_decoder_is_refused():
    net = XILClassifier(families.text_model("Bart"), tokenizer=families.tokenizer("bytes")).initialize()
    with pytest.raises(ValueError, match="needs self-attention over all tokens"):
        net.explain(["so bad"], "attention_rollout")


class Packed(nn.Module):
    def __init__(self, padding_idx):
        super().__init__()
        self.table, self.lstm, self.head = nn.Embedding(20, 4, padding_idx), nn.LSTM(4, 4), nn.Linear(4, 2)

    def forward(self, ids, lengths, tags):
        assert ((ids != 0).sum(1) == lengths).all()
        assert (tags[..., 0] == ids % 3)[ids != 0].all()
        packed = nn.utils.rnn.pack_padded_sequence(self.table(ids), lengths, batch_first=True, enforce_sorted=False)
        return self.head(self.lstm(packed)[1][0][-1])


@pytest.mark.parametrize("padding_idx", [0, None])
def test_refills_keep_lengths_and_tags_in_step_with_the_ids(padding_idx):
    lengths = RNG.integers(4, 9, 32)
    ids = RNG.integers(4, 20, (32, 10)) * (np.arange(10) < lengths[:, None])
    ids[:16, 1] = np.arange(16) % 3 + 1

    def inputs(ids):
        return {"ids": ids, "lengths": (ids != 0).sum(1), "tags": (ids % 3)[..., None]}

    def answers(ids):
        return module(**{key: torch.tensor(values) for key, values in inputs(ids).items()}).softmax(1)[:, 1].detach()

    module, masks = Packed(padding_idx).eval(), (ids > 0) & (ids < 4)
    expected = (answers(ids[:16]) - answers(np.delete(ids[:16], 1, 1))).abs().mean()
    found = reliance_score(module, inputs(ids), masks, kind="probability", refill="neutral", y=np.arange(32) % 2)
    assert found == pytest.approx(float(expected), abs=1e-5)
    assert quiet(module).fit(inputs(ids), np.arange(32) % 2, masks=masks).history[-1, "consistency"] > 0


class SoftmaxInOneMode(nn.Linear):
    in_training = None

    def forward(self, x):
        logits = super().forward(x)
        return logits.softmax(1) if self.training is self.in_training else logits


@pytest.mark.parametrize("in_training", [False, True])
def test_probabilities_are_recognised_in_each_mode(table, in_training):
    X, y, masks = table
    module = SoftmaxInOneMode(5, 2)
    plain = quiet(module).fit(X, y, masks=masks)
    module.in_training = in_training
    net = quiet(module).fit(X, y, masks=masks)
    assert net.predict_proba(X) == pytest.approx(plain.predict_proba(X), abs=1e-4)


class Checkpointed(nn.Module):
    def __init__(self, reentrant):
        super().__init__()
        self.stem, self.head, self.reentrant = nn.Conv2d(2, 3, 3), nn.Linear(3, 2), reentrant
        self.block = nn.Sequential(nn.Conv2d(3, 3, 3), nn.Tanh())

    def forward(self, x):
        x = self.stem(x)
        x = self.block(x) if self.reentrant is None else checkpoint(self.block, x, use_reentrant=self.reentrant)
        return self.head(x.mean((2, 3)))


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize("xil", ["auto", ["rrr", ("rrr_g", 1)]])
@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_changes_no_result(reentrant, xil):
    module, masks = Checkpointed(None), IMAGES > 1
    plain = quiet(module, xil=xil).fit(IMAGES, Y, masks=masks)
    module.reentrant = reentrant
    net = quiet(module, xil=xil).fit(IMAGES, Y, masks=masks)
    assert net.predict_proba(IMAGES) == pytest.approx(plain.predict_proba(IMAGES), abs=1e-5)
    assert net.explain(IMAGES, "grad_cam") == pytest.approx(plain.explain(IMAGES, "grad_cam"), abs=1e-5)
    XILLoss(module, xil)(torch.tensor(IMAGES), Y, masks=masks).loss.backward()
    assert module.block[0].weight.grad.any()


class Bag(nn.Module):
    def __init__(self, sparse):
        super().__init__()
        self.table, self.head = nn.Embedding(10, 4, padding_idx=0, sparse=sparse), nn.Linear(4, 2)

    def forward(self, ids):
        return self.head(self.table(ids).sum(1).tanh())


@pytest.mark.parametrize("xil", ["auto", ["rrr"]])
def test_a_sparse_table_trains_as_a_dense_one(xil):
    answers = []
    for sparse in (False, True):
        torch.manual_seed(0)
        net = quiet(Bag(sparse), xil=xil, optimizer=torch.optim.SGD, lr=0.1).fit(IDS, Y[:4], masks=IDS == 9)
        answers.append(net.predict_proba(IDS))
    assert answers[1] == pytest.approx(answers[0], abs=1e-5)


@pytest.mark.parametrize("lr", ["auto", 0.01])
def test_a_sparse_table_trains_with_the_default_optimizer(lr):
    module = Bag(sparse=True)
    net = quiet(module, lr=lr).fit(IDS, Y[:4], masks=IDS == 9)
    assert not net.module_.table.weight.equal(module.table.weight)


def test_captum_needs_no_convolution(table):
    module = nn.Linear(5, 2)
    found = explain(module, table[0], Captum(attr.Saliency), target=1)
    assert found == pytest.approx(module.weight[1].abs().expand(120, 5).detach().numpy())


def test_a_recurrent_layer_is_explained_under_the_newer_precision_settings():
    convolutions = torch.backends.cudnn.conv
    usual, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        assert explain(Recurrent(), IDS).any()
    finally:
        convolutions.fp32_precision = usual
    assert torch.backends.cudnn.enabled
