"""The units in which a module learns to predict numbers.

A module with a linear last layer trains on standardised targets. That layer is rescaled before and after, so that
between fits the module itself predicts y.
"""

import copy
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from .._utils.modules import evaluating
from ..data.rows import Rows, chunks
from ..data.task import Regression
from ..probe import Network

Head = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d

_TRIAL_ROWS, _ROWS_PER_PASS = 128, 32
_SOME_SKILL = 0.7  # a squared error, as a share of a constant guess's
_FAR_BETTER = 0.25  # a squared error, as a share of the one with the outputs read in other units
_MOST_ROUNDING = 1e-4  # of a prediction, in standard deviations


def standardised_for(task: Regression, rows: Rows) -> Regression:
    labels = rows.encoded(Regression(task.classes))
    weights = None if rows.sample_weight is None else rows.sample_weight[rows.index]
    mean = np.average(labels, axis=0, weights=weights)
    deviation = np.sqrt(np.average((labels - mean) ** 2, axis=0, weights=weights))
    is_constant = deviation <= 1e-12 * np.abs(mean)
    deviation = np.where(is_constant, np.where(mean == 0, 1, np.abs(mean)), deviation)
    return replace(task, shift=mean, scale=deviation, spread=1.0)


def within_one(standardised: Regression, rows: Rows) -> Regression:
    """For a module that ends in a sigmoid or a ReLU, say, and so could not give standardised targets."""
    largest = np.abs(rows.encoded(Regression(standardised.classes))).max(0)
    is_near_one = (largest == 0) | ((largest >= 0.1) & (largest <= 10))
    return in_units_of(Regression(standardised.classes, scale=np.where(is_near_one, 1, largest)), standardised)


def knows_its_units(network: Network, rows: Rows, other_units: Regression) -> bool:
    """Whether the module already predicts y in the units of the network's task, as a new one does not."""
    standardised = standardised_for(other_units, rows)
    positions = np.random.default_rng(0).permutation(len(rows))[:_TRIAL_ROWS]
    outputs, labels = _outputs(network, rows, positions), rows.encoded(Regression(standardised.classes))[positions]

    def error(predictions: np.ndarray) -> float:
        return float(np.square((predictions - labels) / standardised.scale).mean())

    own, other = (error(task.answers(outputs).numpy()) for task in (network.task, other_units))
    return own < _SOME_SKILL * error(standardised.shift) or own < _FAR_BETTER * other


def find_head(network: Network, rows: Rows) -> str | None:
    """The name of the last layer, if nothing but averaging comes after it."""
    positions = np.arange(min(len(rows), 4))
    before = _outputs(network, rows, positions)
    size = float(before.abs().max()) or 1.0

    def is_passed_on(layer: Head, factor: float) -> bool:
        saved = copy.deepcopy(layer.state_dict())
        rescale(layer, Regression(shift=factor * size, scale=factor), Regression())
        after = _outputs(network, rows, positions)
        layer.load_state_dict(saved)
        return torch.allclose(after / factor, size + before, rtol=0, atol=1e-3 * size)

    for name, layer in reversed([*network.eager.named_modules()]):
        if isinstance(layer, Head) and layer.bias is not None and len(layer.bias) == before.shape[1]:
            return name if is_passed_on(layer, 1e3) and is_passed_on(layer, -1e3) else None
    return None


def can_hold(head: Head, standardised: Regression) -> bool:
    """Whether its numbers have enough digits for y. A float32 cannot tell the minutes of a date apart."""
    offset = np.max(np.abs(standardised.shift) / standardised.scale)
    return bool(torch.finfo(head.weight.dtype).eps * max(offset, 1) < _MOST_ROUNDING)


@torch.no_grad()
def rescale(head: Head, old: Regression, new: Regression) -> None:
    """Change the last layer so that it predicts in the `new` units what it did in the `old`."""
    weight, bias = head.weight, cast(Tensor, head.bias)
    factors = torch.as_tensor(np.divide(old.scale, new.scale)).view(-1, *[1] * (weight.ndim - 1))
    weight.copy_(weight.cpu().double() * factors)
    bias.copy_(new.in_module_units(old.answers(bias.cpu().double())))


def in_units_of(units: Regression, standardised: Regression) -> Regression:
    """`units`, with the spread that the targets have in them."""
    return replace(units, spread=standardised.scale / units.scale)


@torch.no_grad()
def _outputs(network: Network, rows: Rows, positions: np.ndarray) -> Tensor:
    with evaluating(network.eager):
        parts = [network(network.prepare(rows.batch(part))) for part in chunks(positions, _ROWS_PER_PASS)]
    return torch.cat(parts).cpu().double()
