"""Concept activation vectors."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._utils.modules import evaluating
from ..probe import Features, Layout, Probe
from .cam import _OnLayer


@dataclass(frozen=True, eq=False, init=False)
class CAV(_OnLayer):
    """How much the logit rises when a layer's output moves towards a concept. It gives one number per row.

    v · ∂z_c/∂V summed over positions, where the constant v is the unit normal of a ridge classifier that tells the
    rows `concept` from the rows `others` by their mean V. The TCAV score is the share of rows where it is positive.

    Parameters
    ----------
    concept : rows like X, default=None
        Rows that show the concept.
    others : rows like X, default=None
        Rows that do not.
    layer : str or None, default=None
        A name from `named_modules()`. By default the last convolution, or the input of a transformer's last block.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> X = torch.rand(10, 1, 20, 20)
    >>> explain(models.ConvNet(), X[:2], CAV(concept=X[2:6], others=X[6:])).shape
    (2,)
    """

    concept: Any = None
    others: Any = None

    has_map = False
    family, cost = "concept", "1 forward and 1 backward, and 1 forward per example"
    paper, from_survey = "Kim et al. 2018", True

    def __init__(self, concept: Any = None, others: Any = None, layer: str | None = None) -> None:
        vars(self).update(concept=concept, others=others, layer=layer)

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        features = Features(probe, target, self.layer)
        return (features.total(features.gradient()).flatten(1) * probe.held(self.direction(probe))).sum(1)

    def to_map(self, attribution: Tensor, layout: Layout) -> Tensor:
        return attribution

    def direction(self, probe: Probe) -> Tensor:
        if self.concept is None or self.others is None:
            raise ValueError("cav needs examples like X with and without the concept: CAV(concept, others).")
        groups = [self._activations(probe, X) for X in (self.concept, self.others)]
        points, gap = torch.cat([group - group.mean(0) for group in groups]), groups[0].mean(0) - groups[1].mean(0)
        # The ridge is the mean variance of a channel, so that the layer's scale does not matter.
        scatter = points.T @ points / len(points)
        ridge = (scatter.diagonal().mean() + 1e-12) * torch.eye(len(scatter)).to(scatter)
        return F.normalize(torch.linalg.solve(scatter + ridge, gap), dim=0).to(probe.logits)

    def _activations(self, probe: Probe, X: Any) -> Tensor:
        batch, means = probe.read(X), []
        for rows in torch.arange(len(batch), device=batch.x.device).split(probe.layout.rows_per_pass):
            with evaluating(probe.network.eager):
                examples = Probe(probe.network, batch.take(rows), self.needs)
            features = Features(examples, examples.predicted, self.layer)
            means.append(features.mean(features.values).detach().flatten(1).float())
        return torch.cat(means)
