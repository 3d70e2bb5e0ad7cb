"""Contextual decomposition on modules that it has never seen."""

import literal
import pytest
import torch
import torch.nn.functional as F
from networks import Residual, Then, cnn, mlp, quiet
from torch import nn

from xilskorch import CDEP, Needs, Probe, XILLoss
from xilskorch.data.batch import Batch
from xilskorch.probe import inspect_module


def decompose(module, x, masks):
    batch = Batch(x, masks=masks)
    network = inspect_module(module, batch)
    probe = Probe(network, network.prepare(batch), Needs(decomposition=True))
    return probe.masked_part, probe.logits


@pytest.fixture
def x():
    return torch.randn(6, 2, 10, 10, dtype=torch.float64)


@pytest.mark.parametrize("training", [False, True])
def test_residual_network_with_batch_norm_equals_the_rules(training, x):
    net = Residual().double().train(training)
    for tensor in (net.norm.weight, net.norm.bias, net.norm.running_mean, net.norm.running_var):
        nn.init.uniform_(tensor, 0.5, 1.5)
    masks = (torch.rand(6, 1, 10, 10) < 0.4).double()
    stem = net.stem(x)
    mean, variance = stem.mean((0, 2, 3)), stem.var((0, 2, 3), correction=0)
    if not training:
        mean, variance = net.norm.running_mean.clone(), net.norm.running_var.clone()

    def norm(v):
        shaped = [t[:, None, None] for t in (mean, variance, net.norm.weight, net.norm.bias)]
        return (v - shaped[0]) / (shaped[1] + 1e-5).sqrt() * shaped[2] + shaped[3]

    parts = literal.affine(norm, *literal.affine(net.stem, masks * x, x - masks * x))
    parts = literal.max_pool(*literal.activation(F.relu, *parts))
    parts = literal.activation(F.relu, *(F.conv2d(part, net.kernel, padding=1) + part for part in parts))
    beta, gamma = literal.affine(net.head, *(part.mean((2, 3)) for part in parts))
    torch.testing.assert_close(decompose(net, x, masks), (beta, beta + gamma))


def overwrite(h):
    h = h * 1
    h *= 2
    h -= h.mean(1, keepdim=True)
    return torch.relu_(h).div_(3)


OPERATIONS = {
    "slices": lambda h: torch.cat([h[:, 2:], h[:, :2]], dim=1),
    "transposes": lambda h: h.mT.permute(0, 1, 3, 2).contiguous(),
    "chunks": lambda h: torch.stack(h.chunk(2, 1), 1).flatten(1, 2),
    "gate": lambda h: h * torch.tanh(h.mean((2, 3), keepdim=True)),
    "constants": lambda h: -(2 * h) / 255 + torch.zeros_like(h),
    "matrix": lambda h: h @ torch.ones(8, 8).to(h),
    "in place": overwrite,
    "gelu": F.gelu,
    "silu": nn.SiLU(inplace=True),
    "prelu": nn.PReLU(),
    "dropout": nn.Dropout2d(0.5),
    "layer norm": nn.LayerNorm([8, 8]),
    "group norm": nn.GroupNorm(2, 4),
    "pool and enlarge": lambda h: F.interpolate(F.avg_pool2d(h, 2), scale_factor=2, mode="bilinear"),
    "pad": lambda h: F.pad(F.max_pool2d(h, kernel_size=3, stride=1), (1, 1, 1, 1)),
    "global max": lambda h: h + F.adaptive_max_pool2d(h, 1) + h.amax((2, 3), keepdim=True),
    "max over channels": lambda h: h + h.max(dim=1, keepdim=True).values,
    "where": lambda h: torch.where(h > 0, h, 0.1 * h).masked_fill(h > 1, 0),
    "transposed convolution": nn.ConvTranspose2d(4, 4, 1, bias=False),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_without_biases_a_full_mask_gets_everything_and_an_empty_one_nothing(name, x):
    layers = (Then(nn.Conv2d(2, 4, 3, bias=False), OPERATIONS[name]), nn.Flatten(), nn.Linear(256, 3, bias=False))
    net = nn.Sequential(*layers).double()
    torch.manual_seed(1)
    expected = net(x)
    torch.manual_seed(1)
    everything, logits = decompose(net, x, torch.ones_like(x))
    torch.testing.assert_close((everything, logits), (expected, expected))
    assert decompose(net, x, torch.zeros_like(x))[0].abs().max() < 1e-9


def test_an_added_constant_is_a_bias(x):
    body, masks = cnn().double(), (torch.rand(6, 1, 10, 10) < 0.4).double()
    first = literal.affine(lambda v: 1 - (v - 0.5), masks * x, x - masks * x)[0]
    assert first.abs().sum() > 0
    net = nn.Sequential(Then(nn.Identity(), lambda v: 1.5 - v), nn.Flatten(), nn.Linear(200, 3, bias=False)).double()
    torch.testing.assert_close(decompose(net, x, masks)[0], net[1:](first))
    torch.testing.assert_close(decompose(body, x, masks)[0], literal.decompose(body, x, masks)[0])


def test_raising_all_logits_satisfies_the_papers_term_but_not_the_centred_one():
    module, x = nn.Linear(2, 2, bias=False), torch.tensor([[1.0, 1], [1, -1]])

    def terms(raised_by):
        module.weight.data = torch.tensor([[raised_by, 2.0], [raised_by, -2]])  # the second column alone decides
        criterion = XILLoss(module, [(CDEP(), 1), (CDEP(centred=True), 1)], feedback_batch_size="all")
        return [*map(float, criterion(x, torch.tensor([0, 1]), torch.tensor([[0, 1]])).terms.values())]

    assert terms(raised_by=0) == pytest.approx([0.5, 4])
    assert terms(raised_by=30) == pytest.approx([0, 4], abs=1e-9)


def test_the_centred_term_is_the_variance_of_the_masked_part(images):
    module, x, masks = cnn().double(), torch.tensor(images[0][6:]), torch.tensor(images[2][6:, None]).double()
    beta = literal.decompose(module, x, masks)[0]
    criterion = XILLoss(module, [(CDEP(centred=True), 1)], feedback_batch_size="all")
    found = criterion(x, torch.tensor(images[1][6:]), masks).terms["cdep"]
    assert float(found) == pytest.approx((beta - beta.mean(1, keepdim=True)).square().mean().item())


def test_a_side_result_needs_no_rule(table):
    net = quiet(Then(mlp(), lambda z: (z, z.sin().norm())), xil=["cdep"]).fit(*table)
    assert net.history[-1, "cdep"] > 0


def through_a_view(h):
    h[:, :1].mul_(2)
    return h


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (torch.sin, "'sin'"),
        (lambda h: h.cumprod(1), "'cumprod'"),
        (lambda h: h.sort(1).values, "'sort'"),
        (lambda h: h / h.sum(), "'div'"),
        (lambda h: nn.LSTM(2, 2)(h)[0], "'lstm'"),
        (through_a_view, "in-place change through a view"),
    ],
)
def test_an_operation_without_a_rule_is_named(function, name, table):
    with pytest.raises(ValueError, match=f"cdep has no decomposition rule for .*{name}"):
        quiet(Then(mlp(), function), xil=["cdep"]).fit(*table)
