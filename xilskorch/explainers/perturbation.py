"""Explainers that hide parts of the input and watch the output."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product, tee
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from ..probe import Probe, at_class, logits_over, row_mean
from .base import Explainer
from .requirements import PROBABILITIES
from .sampling import baselines, draw, generators
from .segments import SERIES_WINDOWS

_IMAGE_CELLS = 7


@dataclass(frozen=True)
class Occlusion(Explainer):
    """How much the logit drops when a window is hidden.

    z_c(x) − z_c(x with the window set to `baseline`), averaged over the windows that cover a position.

    Parameters
    ----------
    window : int or None, default=None
        The window's side. By default a seventh of an image, a 32nd of a series, and one column or token.
    stride : int or None, default=None
        The step between windows. By default the window's side.
    baseline : float, default=0.0
        The value of a hidden feature.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), Occlusion(window=4)).shape
    (2, 20, 20)
    """

    window: PositiveInt | None = None
    stride: PositiveInt | None = None
    baseline: float = 0.0

    family, cost, paper = "perturbation", "1 forward per window", "Zeiler and Fergus 2014"

    def effect(self, probe: Probe, before: Tensor, after: Tensor, target: Tensor) -> Tensor:
        return at_class(before - after, target)

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        x, (for_copies, windows) = probe.inputs, tee(self._windows(probe))
        copies = (x.masked_fill(window, self.baseline) for window in for_copies)
        before = probe.logits if probe.create_graph else probe.logits.detach()
        total, count = x.new_zeros(()), x.new_zeros(())
        for window, after in zip(windows, logits_over(probe, copies), strict=True):
            total = total + self.effect(probe, before, after, target).view(-1, *[1] * (x.ndim - 1)) * window
            count = count + window
        return total / count.clamp_min(1)

    def _windows(self, probe: Probe) -> Iterator[Tensor]:
        layout, slices = probe.layout, []
        cells = _IMAGE_CELLS if layout.is_image else SERIES_WINDOWS
        single = len(layout.positions) == 1 or probe.present is not None
        for size in layout.positions:
            side = min(self.window or (1 if single else max(size // cells, 1)), size)
            stride = self.stride or side
            slices.append([slice(start, start + side) for start in range(0, size - side + stride, stride)])
        for box in product(*slices):
            window = torch.zeros(layout.positions, dtype=torch.bool, device=probe.inputs.device)
            window[box] = True
            yield layout.from_map(window[None])


class InputErasure(Occlusion):
    """How much the log-probability drops when a window is hidden, relative to its size.

    (S(x) − S(x without the window)) / abs(S(x)) with S = log p_c.

    Parameters
    ----------
    window : int or None, default=None
        The window's side. By default a seventh of an image, a 32nd of a series, and one column or token.
    stride : int or None, default=None
        The step between windows. By default the window's side.
    baseline : float, default=0.0
        The value of a hidden feature.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), InputErasure(window=4)).shape
    (2, 20, 20)
    """

    requires = (PROBABILITIES,)
    paper, from_survey = "Li et al. 2016", True

    def effect(self, probe: Probe, before: Tensor, after: Tensor, target: Tensor) -> Tensor:
        at_start, at_end = (probe.network.task.log_probability(logits, target) for logits in (before, after))
        return (at_start - at_end) / at_start.abs().clamp_min(1e-12)


@dataclass(frozen=True)
class RISE(Explainer):
    """Random masks, weighted by the probability that is left under each.

    Σ_n p_c(x ⊙ M_n) M_n / (N q), where M_n keeps each position with probability q = `keep`. For images it is a grid
    of `cells` × `cells`, enlarged smoothly and shifted at random.

    Parameters
    ----------
    n_masks : int, default=500
        The number of masks.
    keep : float, default=0.5
        The chance q that a position is kept.
    cells : int, default=7
        For images, the side of the grid that a mask is drawn on.
    random_state : int, default=0
        Seeds the draws. Every row starts from it, so a map does not depend on its batch.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), RISE(n_masks=50)).shape
    (2, 20, 20)
    """

    n_masks: PositiveInt = 500
    keep: float = 0.5
    cells: PositiveInt = _IMAGE_CELLS
    random_state: int = 0

    requires = (PROBABILITIES,)
    family, cost, paper = "perturbation", "`n_masks` forward", "Petsiuk et al. 2018"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        x, total = probe.inputs, probe.inputs.new_zeros(())
        for_copies, masks = tee(self._mask(probe, rng) for rng in generators(probe, self.random_state, self.n_masks))
        for mask, logits in zip(masks, logits_over(probe, (x * mask for mask in for_copies)), strict=True):
            total = total + probe.probability(logits, target).view(-1, *[1] * (x.ndim - 1)) * mask
        return total / (self.n_masks * self.keep)

    def _mask(self, probe: Probe, rng: np.random.Generator) -> Tensor:
        layout = probe.layout
        if not layout.is_image:
            return layout.from_map((draw(probe, rng.random, layout.positions) < self.keep).to(probe.inputs))
        coarse = (draw(probe, rng.random, (1, self.cells, self.cells)) < self.keep).to(probe.inputs)
        sides = [math.ceil(size / self.cells) for size in layout.positions]
        smooth = F.interpolate(coarse, [(self.cells + 1) * side for side in sides], mode="bilinear")
        (top, left), (height, width) = rng.integers(sides), layout.positions
        return layout.from_map(smooth[:, 0, top : top + height, left : left + width])


@dataclass(frozen=True, eq=False)
class SoundnessSaliency(Explainer):
    """A small, smooth mask that keeps the class when the rest is replaced.

    M in [0, 1] minimises −log p_c(M ⊙ x + (1 − M) ⊙ x̃) + `sparsity` · mean(M) + `smoothness` · TV(M), by Adam.
    The distractors x̃ are the rows of `background` in turn, or zero. For images, M is enlarged from a quarter's size.

    Parameters
    ----------
    background : rows like X, or None, default=None
        The distractors. By default zero.
    n_steps : int, default=100
        The number of Adam's steps.
    sparsity : float, default=1.0
        The weight of the mask's size.
    smoothness : float, default=0.1
        The weight of its total variation.
    lr : float, default=0.1
        Adam's learning rate.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), SoundnessSaliency(n_steps=10)).shape
    (2, 20, 20)
    """

    background: Any = None
    n_steps: PositiveInt = 100
    sparsity: float = 1.0
    smoothness: float = 0.1
    lr: float = 0.1

    trainable = False
    requires = (PROBABILITIES,)
    family, cost, paper = "perturbation", "`n_steps` forward and backward", "Gupta et al. 2022"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        layout, distractors = probe.layout, baselines(probe, self.background)
        shape = [math.ceil(size / 4) for size in layout.positions] if layout.is_image else layout.positions
        odds = probe.inputs.new_zeros(len(target), *shape, requires_grad=True)
        optimizer = torch.optim.Adam([odds], self.lr)

        def mask() -> Tensor:
            if not layout.is_image:
                return odds.sigmoid()
            return F.interpolate(odds.sigmoid()[:, None], layout.positions, mode="bilinear")[:, 0]

        for step in range(self.n_steps):
            loss = self.objective(probe, target, mask(), distractors[step % len(distractors)].detach())
            (odds.grad,) = torch.autograd.grad(loss.sum(), odds)
            optimizer.step()
        return layout.from_map(mask())

    def objective(self, probe: Probe, target: Tensor, mask: Tensor, distractor: Tensor) -> Tensor:
        present = torch.ones_like(mask) if probe.present_in_map is None else probe.present_in_map
        point = probe.at(torch.lerp(distractor, probe.inputs.detach(), probe.layout.from_map(mask)))
        loss = self.sparsity * row_mean(mask, present) - point.log_probability(target)
        for axis in range(1, mask.ndim) if len(probe.layout.shape) > 1 else ():  # columns have no neighbours
            pairs = present.narrow(axis, 1, mask.shape[axis] - 1) * present.narrow(axis, 0, mask.shape[axis] - 1)
            loss = loss + self.smoothness * row_mean(mask.diff(dim=axis).abs(), pairs)
        return loss
