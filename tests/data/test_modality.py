"""The modality is decided once, and refills, spreading, augmentation and maps all follow it."""

import numpy as np
import pytest
import torch
from networks import quiet, weights
from torch import nn

from xilskorch.data.modality import Modality, StatedModality
from xilskorch.models import MLP


class ChannelsLast(nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, x):
        return self.module(x.movedim(-1, 1).contiguous())


@pytest.mark.parametrize(
    ("row", "stated", "expected"),
    [
        ((5,), {}, Modality("table")),
        ((3, 50), {}, Modality("series", 1)),
        ((50, 3), {}, Modality("series", -1)),
        ((50, 3), {"channel_axis": 1}, Modality("series", 1)),
        ((50,), {"kind": "series"}, Modality("series")),
        ((28, 28), {"kind": "image"}, Modality("image")),
        ((28, 28), {"channel_axis": None}, Modality("image")),
        ((28, 28, 3), {}, Modality("image", -1)),
        ((16, 8, 8), {}, Modality("image", 1)),
        ((1, 8, 8, 8), {}, Modality("volume", 1)),
    ],
)
def test_the_rows_shape_decides_what_is_not_stated(row, stated, expected):
    assert StatedModality(**stated).decide(row) == expected


@pytest.mark.parametrize(
    ("params", "message"),
    [({"modality": "image"}, "does not fit"), ({"modality": "tabel"}, "'table'"), ({"channel_axis": 2}, "1, -1")],
)
def test_a_statement_that_cannot_hold_is_refused(params, message, table):
    with pytest.raises(ValueError, match=message):
        quiet(MLP, **params).fit(*table)


@pytest.mark.parametrize("covered", [0.1, 0.6], ids=["patches", "backgrounds"])
def test_images_train_alike_with_their_channels_first_and_last(covered):
    rng = np.random.default_rng(0)
    X, y, masks = rng.normal(size=(24, 3, 12, 10)), np.arange(24) % 2, rng.random((24, 12, 10)) < covered
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(320, 2)).double()
    params = {"xil": ["ce", "consistency", ("rrr_g", 1)], "augment": ["flip", "crop"]}
    channels_first = quiet(module, **params).fit(X, y, masks)
    channels_last = quiet(ChannelsLast(module), **params).fit(np.moveaxis(X, 1, -1), y, masks)
    torch.testing.assert_close(weights(channels_last), weights(channels_first))


def test_a_module_without_convolutions_sums_its_maps_over_the_colours():
    X = np.random.default_rng(0).normal(size=(8, 6, 5, 3))
    net = quiet(MLP).fit(X, np.arange(8) % 2)
    assert net.explain(X).shape == (8, 6, 5)
    assert net.set_params(channel_axis=1).fit(X, np.arange(8) % 2).explain(X).shape == (8, 5, 3)
