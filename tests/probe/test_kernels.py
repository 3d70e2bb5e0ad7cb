"""The fast kernels give what the stock ones give, and stay away from modules that they would change."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from networks import Residual, Then, cnn, noisy_cnn, quiet, weights
from steps import one_step
from torch import nn
from torch.utils.checkpoint import checkpoint

from xilskorch import explain
from xilskorch.probe import kernel_trial
from xilskorch.probe.kernels.channels_last import Kernels
from xilskorch.probe.kernels.third_order import ThirdOrder


def three_orders(function, tensors):
    """The output, then all gradients of a function of the last ones, three times over."""
    results = [function(*tensors)]
    score = results[0].sin().sum()
    for _ in range(3):
        results += (gradients := torch.autograd.grad(score, tensors, create_graph=True))
        score = gradients[0].sin().sum() + sum(gradient.sum() for gradient in gradients[1:])
    return results


def assert_same_derivatives(function, *shapes):
    tensors = [torch.randn(shape, dtype=torch.float64).mul(0.3).requires_grad_() for shape in shapes]

    def fast(*tensors):
        with Kernels(for_probe=True), ThirdOrder():
            return function(*tensors)

    torch.testing.assert_close(three_orders(fast, tensors), three_orders(function, tensors))


@given(
    channels=st.sampled_from([1, 2, 3, 6]),
    size=st.sampled_from([(8, 8), (8, 12), (7, 10)]),
    kernel=st.sampled_from([(1, 1), (3, 3), (2, 3), (4, 1)]),
    stride=st.sampled_from([1, 1, 2, (1, 2)]),
    padding=st.sampled_from([0, 1, (2, 0), "same", "valid"]),
    dilation=st.sampled_from([1, 1, 2]),
    groups=st.sampled_from([1, 1, 2]),
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_a_convolution_has_torchs_derivatives(channels, size, kernel, stride, padding, dilation, groups):
    def convolve(x, w, bias):
        return F.conv2d(x, w, bias, 1 if padding == "same" else stride, padding, dilation, groups)

    assert_same_derivatives(convolve, (2, channels * groups, *size), (4, channels, *kernel), (4,))


@pytest.mark.parametrize("memory", [torch.contiguous_format, torch.channels_last])
def test_batch_norm_has_the_derivatives_of_its_formula(memory):
    tensors = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((4, 3, 2, 5), (3,), (3,))]

    def ours(x, gain, bias):
        with Kernels(for_probe=True):
            return F.batch_norm(x.contiguous(memory_format=memory), None, None, gain, bias, training=True)

    def formula(x, gain, bias):
        variance, mean = torch.var_mean(x, (0, 2, 3), correction=0, keepdim=True)
        return (x - mean) / (variance + 1e-5).sqrt() * gain[:, None, None] + bias[:, None, None]

    torch.testing.assert_close(three_orders(ours, tensors), three_orders(formula, tensors))


@pytest.mark.parametrize("rows", [(3,), (2, 3), ()])
@pytest.mark.parametrize("width", [1, 4])
def test_a_linear_layer_has_torchs_derivatives(rows, width):
    assert_same_derivatives(F.linear, (*rows, 5), (width, 5), (width,))


@pytest.mark.parametrize(
    "pool",
    [
        nn.MaxPool2d(2),
        nn.MaxPool2d(3, 2, padding=1),
        nn.MaxPool2d((2, 3), 2, dilation=2, ceil_mode=True),
        lambda x: torch.max_pool2d(x, 2),
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
        lambda x: F.max_pool2d(x[0], 2),
    ],
)
def test_pooling_has_torchs_derivatives(pool):
    assert_same_derivatives(lambda x, w: pool(F.conv2d(x, w)).relu_(), (2, 2, 10, 10), (3, 2, 3, 3))


class Viewing(nn.Module):
    def __init__(self, between=lambda module, x: x):
        super().__init__()
        self.conv, self.second, self.head = nn.Conv2d(2, 4, 3), nn.Conv2d(4, 4, 1), nn.Linear(64, 3)
        self.between = between

    def forward(self, x):
        x = self.between(self, F.max_pool2d(F.relu(self.conv(x)), 2))
        return self.head(x.view(-1, 64))


def through_a_view(module, x):
    x = x.clone()
    x.view(len(x), -1)[:, :20] *= 0.5
    return x


def checkpointed_in_training(module, x):
    return checkpoint(module.second, x, use_reentrant=False) if module.training else module.second(x)


MODULES = {
    "sequential": (cnn, True),
    "dropout and batch norm": (noisy_cnn, True),
    "residual": (Residual, True),
    "view": (Viewing, True),
    "probabilities": (lambda: Then(cnn(), nn.Softmax(1)), True),
    "in place through a view": (lambda: Viewing(through_a_view), False),
    "strides": (lambda: Viewing(lambda _, x: x.as_strided(x.shape, (64, 16, 4, 1))), False),
    "noise in training": (lambda: Viewing(lambda m, x: x + torch.rand_like(x) * m.training), False),
    "checkpoint": (lambda: Viewing(checkpointed_in_training), False),
}


@pytest.mark.parametrize("xil", [[], ["rrr", "rbr", "rrr_g", "consistency"]], ids=["plain", "terms"])
@pytest.mark.parametrize("name", MODULES)
def test_a_fit_is_the_same_as_on_the_stock_kernels(name, xil, images, monkeypatch):
    build, suits = MODULES[name]
    module, data = build().double(), [part.repeat(4, axis=0) for part in images[:3]]
    fast = quiet(module, xil=xil, batch_size=16).fit(*data)
    maps = explain(fast, data[0])
    assert fast.traits_.fast == suits
    monkeypatch.setattr(kernel_trial, "_WORTH_A_TRIAL", 10**9)
    stock = quiet(module, xil=xil, batch_size=16).fit(*data)
    assert not stock.traits_.fast
    torch.testing.assert_close(weights(fast), weights(stock), rtol=0, atol=1e-6)
    torch.testing.assert_close(maps, explain(stock, data[0]), rtol=0, atol=1e-6)


@pytest.mark.parametrize("build", [cnn, Residual, Viewing])
def test_a_decomposition_is_the_same_as_on_the_stock_kernels(build, images):
    module = build().double()
    stock, fast = (one_step(module, [("cdep", 1)], *(part.repeat(n, axis=0) for part in images))[1] for n in (1, 4))
    torch.testing.assert_close(fast, stock, rtol=0, atol=1e-6)


def test_a_hook_added_later_sees_the_usual_layout(images):
    X, y = (part.repeat(4, axis=0) for part in images[:2])
    net, seen = quiet(cnn()).fit(X, y), []
    net.module_[3].register_forward_hook(lambda _, args, output: seen.append(output))
    net.predict(X)
    assert seen[0].view(48, -1).shape == (48, 45)
