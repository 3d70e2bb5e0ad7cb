"""Small modules, written in the many ways that users write theirs."""

import torch
import torch.nn.functional as F
from torch import nn

from xilskorch import XILClassifier, XILRegressor


def quiet(module, **params):
    return XILClassifier(module, **{"verbose": 0, "max_epochs": 2, "random_state": 0} | params)


def quiet_regressor(module, **params):
    return XILRegressor(module, **{"verbose": 0, "max_epochs": 2, "random_state": 0} | params)


def weights(net):
    module = getattr(net, "module_", net)
    return torch.cat([value.flatten().double() for value in module.state_dict().values()])


def count_hooks(module):
    return sum(len(m._forward_hooks) + len(m._forward_pre_hooks) + len(m._backward_hooks) for m in module.modules())


def cnn(activation=nn.ReLU):
    """For `(N, 2, 10, 10)`. The last convolution is layer 3."""
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 3), activation(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 5, 2), activation(), nn.Flatten()),
        *(nn.Linear(45, 8), activation(), nn.Linear(8, 3)),
    )


def mlp(n_in=5, n_out=2, *last):
    return nn.Sequential(nn.Linear(n_in, 16), nn.Tanh(), nn.Linear(16, n_out), *last)


def noisy_cnn():
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Dropout(0.3)),
        *(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.3), nn.Linear(144, 3)),
    )


class Residual(nn.Module):
    """Batch norm, in-place sums, functional calls and `.view`."""

    def __init__(self, bias=True):
        super().__init__()
        self.stem = nn.Conv2d(2, 4, 3, padding=1, bias=bias)
        self.norm = nn.BatchNorm2d(4)
        self.kernel = nn.Parameter(torch.randn(4, 4, 3, 3) / 6)
        self.head = nn.Linear(4, 3, bias=bias)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.norm(self.stem(x)), inplace=True), 2)
        out = F.conv2d(x, self.kernel, padding=1)
        out += x
        out = F.adaptive_avg_pool2d(out.relu_(), 1)
        return self.head(out.view(out.size(0), -1))


class Recurrent(nn.Module):
    """For `(N, T, 2)`."""

    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(2, 6, batch_first=True), nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


class Text(nn.Module):
    def __init__(self, attention=False):
        super().__init__()
        self.positions, self.words = nn.Embedding(12, 8), nn.Embedding(20, 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True) if attention else nn.Tanh()
        self.head = nn.Linear(8, 2)

    def forward(self, input_ids):
        x = self.words(input_ids)
        x += self.positions(torch.arange(input_ids.shape[1], device=x.device))
        return self.head(self.block(x).mean(1))


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.site, self.body = nn.Embedding(3, 2), mlp()

    def forward(self, site, values):
        return self.body(values) + self.site(site)


class Then(nn.Module):
    """A module, followed by any function."""

    def __init__(self, body, function):
        super().__init__()
        self.body, self.function = body, function

    def forward(self, x):
        return self.function(self.body(x))
