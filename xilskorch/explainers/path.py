"""Explainers that average gradients over several points."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import tee
from typing import Any, Literal, cast

import torch
from numpy.polynomial.legendre import leggauss
from pydantic import PositiveInt
from torch import Tensor

from ..probe import Features, Probe, gradients_over, in_passes
from ..probe.embedding import Embedding
from .base import Explainer
from .cam import _OnLayer
from .gradient import _Slope
from .requirements import TOKENS
from .sampling import baselines, draw, extremes, generators


def quadrature(n_steps: int) -> tuple[list[float], list[float]]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = leggauss(n_steps)
    return ((nodes + 1) / 2).tolist(), (weights / 2).tolist()


def weighted_sum(weights: Any, terms: Any) -> Tensor:
    return sum(weight * term for weight, term in zip(weights, terms, strict=True))  # type: ignore[return-value]


@dataclass(frozen=True)
class SmoothGrad(_Slope):
    """The gradient, averaged over noisy copies.

    The mean of ∂z_c/∂x at x + ε. The deviation of the Gaussian ε is `noise` times the row's range.

    Parameters
    ----------
    n_samples : int, default=20
        The number of noisy copies.
    noise : float, default=0.15
        The noise's deviation, as a share of the row's range.
    random_state : int, default=0
        Seeds the draws. Every row starts from it, so a map does not depend on its batch.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), SmoothGrad(n_samples=5)).shape
    (2, 20, 20)
    """

    n_samples: PositiveInt = 20
    noise: float = 0.15
    random_state: int = 0

    name = "smoothgrad"
    family, cost, paper = "path", "`n_samples` forward and backward", "Smilkov et al. 2017"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        low, high = extremes(probe)
        noises = (
            draw(probe, rng.standard_normal, probe.layout.shape)
            for rng in generators(probe, self.random_state, self.n_samples)
        )
        points = (probe.inputs + self.noise * (high - low) * noise for noise in noises)
        return weighted_sum([1 / self.n_samples] * self.n_samples, gradients_over(probe, points, target))


@dataclass(frozen=True)
class IntegratedGradients(Explainer):
    """The gradient of a class's logit, integrated on the line from a baseline to the input.

    (x − x′) ⊙ ∫₀¹ ∇z_c(x′ + α(x − x′)) dα, which sums to z_c(x) − z_c(x′).

    Parameters
    ----------
    n_steps : int, default=50
        The number of Gauss-Legendre nodes.
    baseline : float, default=0.0
        The value of every feature of x′.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), IntegratedGradients(n_steps=20)).shape
    (2, 20, 20)
    """

    n_steps: PositiveInt = 50
    baseline: float = 0.0

    family, cost, paper = "path", "`n_steps` forward and backward", "Sundararajan et al. 2017"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        step, (nodes, weights) = probe.inputs - self.baseline, quadrature(self.n_steps)
        return step * weighted_sum(weights, gradients_over(probe, (self.baseline + a * step for a in nodes), target))


@dataclass(frozen=True)
class LayerIntegratedGradients(_OnLayer):
    """Integrated gradients in a layer's output.

    The same integral on the line from V(x′) to V(x), summed over channels.

    Parameters
    ----------
    layer : str or None, default=None
        A name from `named_modules()`. By default the last convolution, or the input of a transformer's last block.
    n_steps : int, default=50
        The number of points on the path.
    baseline : float, default=0.0
        The value of every feature of x′.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), LayerIntegratedGradients()).shape
    (2, 20, 20)
    """

    n_steps: PositiveInt = 50
    baseline: float = 0.0

    family, cost, paper = "path", "`n_steps` forward and backward", "Mudrakarta et al. 2018"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        features = self.features(probe, target)
        return features.to_input(features.arrange(self.terms(features)).sum(1, keepdim=True))

    def terms(self, features: Features) -> Tensor:
        """Each unit's attribution, in the layout of the layer's own output."""
        probe, (nodes, weights) = features.probe, quadrature(self.n_steps)
        at_baseline = probe.at(torch.full_like(probe.inputs, self.baseline), needs=self.needs).layer(self.layer)
        start, end = (output.movedim(features.row_axis, 0) for output in (at_baseline, features.raw))
        if not probe.create_graph:
            start, end = start.detach(), end.detach()

        def gradients() -> Iterator[Tensor]:
            for values, rows in in_passes(probe, (torch.lerp(start, end, node) for node in nodes)):
                swapped = features.changed(values.requires_grad_().view_as)
                point = probe.at(probe.inputs[rows], rows, watchers=[swapped])
                yield from point.gradient(point.logit(features.target[rows]), values).split(len(start))

        return ((end - start) * weighted_sum(weights, gradients())).movedim(0, features.row_axis)


@dataclass(frozen=True)
class DiscretizedIntegratedGradients(Explainer):
    """Integrated gradients on a path that stays near real words.

    Σ_k ∇z_c(e_k) ⊙ (e_{k+1} − e_k), on a monotone path from the zero embedding to the token's.

    Parameters
    ----------
    n_steps : int, default=20
        The number of points on the path.
    n_neighbours : int, default=50
        The number of nearest words among which each step chooses.
    strategy : {"greedy", "maxcount"}, default="greedy"
        The next word is the one that needs the least correction to lie on the way, or that has the most coordinates
        there already.
    keep_ends : bool, default=True
        Whether each row's first and last token, such as [CLS] and [SEP], stay as they are.

    Examples
    --------
    >>> import torch
    >>> from torch import nn
    >>> from xilskorch import explain
    >>> model = nn.Sequential(nn.Embedding(100, 4), nn.Flatten(), nn.Linear(20, 3))
    >>> explain(model, torch.randint(100, (2, 5)), DiscretizedIntegratedGradients(n_steps=5)).shape
    (2, 5)
    """

    n_steps: PositiveInt = 20
    n_neighbours: PositiveInt = 50
    strategy: Literal["greedy", "maxcount"] = "greedy"
    keep_ends: bool = True

    requires = (TOKENS,)
    family, cost, paper = "path", "`n_steps` forward and backward, and a search for neighbours", "Sanyal and Ren 2021"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        module, embedding = probe.network.eager, cast(Embedding, probe.network.traits.embedding)
        ids, inverse = probe.batch.x.unique(return_inverse=True)
        vocabulary = probe.held(embedding.vectors(module, torch.arange(embedding.n_tokens, device=ids.device)))
        present = torch.ones_like(inverse, dtype=torch.bool) if probe.batch.present is None else probe.batch.present
        order = present.cumsum(1)
        fixed = (((order == 1) | (order == order[:, -1:])) & self.keep_ends)[..., None]
        path = self.path(vocabulary, ids)
        points, starts, ends = (
            (torch.where(fixed, path[-1][inverse], point[inverse]) for point in part)
            for part in (path[:-1], path[:-1], path[1:])
        )
        steps = (end - start for start, end in zip(starts, ends, strict=True))
        return weighted_sum(steps, gradients_over(probe, points, target))

    def path(self, vocabulary: Tensor, ids: Tensor) -> list[Tensor]:
        """`n_steps` + 1 points for each token, from zero to its embedding."""
        anchors, points = ids[:, None], [vocabulary[ids]]
        count, sizes = min(self.n_neighbours, len(vocabulary)), vocabulary.square().sum(1)
        for _ in range(self.n_steps - 1):
            closeness = (2 * vocabulary[part] @ vocabulary.T - sizes for part in anchors[:, -1].split(256))
            near = torch.cat([scores.topk(count).indices for scores in closeness])
            words, last = vocabulary[near], points[-1][:, None]
            between = words * (words - last) <= 0
            corrected = torch.where(between, words, last * (1 - 1 / self.n_steps))
            cost = (corrected - words).norm(dim=2) if self.strategy == "greedy" else -between.sum(2).to(words)
            best = cost.masked_fill((near[..., None] == anchors[:, None]).any(2), torch.inf).argmin(1, keepdim=True)
            anchors = torch.cat([anchors, near.gather(1, best)], 1)
            points.append(corrected.take_along_dim(best[..., None], 1)[:, 0])
        return [torch.zeros_like(points[0]), *reversed(points)]


@dataclass(frozen=True, eq=False)
class GradientShap(Explainer):
    """Integrated gradients from random baselines, at random points of the line.

    The mean of (x − x′) ⊙ ∇z_c(x′ + α(x − x′)) over x′ from `background` and α from U(0, 1).

    Parameters
    ----------
    background : rows like X, or None, default=None
        The baselines. By default zero, and in training random training rows.
    n_samples : int or None, default=None
        The number of draws. By default 20, and in training one per step.
    random_state : int, default=0
        Seeds the draws. Every row starts from it, so a map does not depend on its batch.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), GradientShap()).shape
    (2, 20, 20)
    """

    background: Any = None
    n_samples: PositiveInt | None = None
    random_state: int = 0

    family, cost, paper = "path", "`n_samples` forward and backward", "Erion et al. 2021"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        count, starts = self.n_samples or (1 if probe.in_training else 20), baselines(probe, self.background)
        ones = (1,) * len(probe.layout.shape)
        draws = (
            (starts[rng.integers(len(starts))], draw(probe, rng.random, ones))
            for rng in generators(probe, self.random_state, count)
        )
        for_steps, for_points = tee(draws)
        points = (torch.lerp(start, probe.inputs, share) for start, share in for_points)
        steps = ((probe.inputs - start) / count for start, _ in for_steps)
        return weighted_sum(steps, gradients_over(probe, points, target))
