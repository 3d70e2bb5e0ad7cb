"""Class activation maps."""

from dataclasses import dataclass

from torch import Tensor

from ..probe import Needs, Probe
from .base import Explainer


@dataclass(frozen=True)
class GradCAM(Explainer):
    """A layer's channels, weighted by their mean gradient.

    (Σ_k a_k V_k)⁺ with a_k the mean of ∂z_c/∂V_k over positions, enlarged by nearest neighbour
    (Selvaraju et al. 2017).

    Parameters
    ----------
    layer
        The name of the layer whose output is V. By default the last convolution that runs.
    """

    layer: str | None = None

    @property
    def needs(self) -> Needs:
        return Needs(layers=(self.layer,))

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        return probe.layout.from_grid(self.cells(probe, target).relu())

    def cells(self, probe: Probe, target: Tensor) -> Tensor:
        """The signed map at the layer's own size, `(N, 1, ...)`. The weights a_k are constants."""
        features = probe.layer(self.layer)
        if features.ndim < 3:
            raise ValueError(f"The layer {self.layer!r} has no positions to draw a map on. Choose a convolution.")
        gradient = probe.gradient(probe.logit(target), features, create_graph=False)
        weights = gradient.mean(tuple(range(2, features.ndim)), keepdim=True)
        return (weights * features).sum(1, keepdim=True)
