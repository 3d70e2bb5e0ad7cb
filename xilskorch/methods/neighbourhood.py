"""Methods that look at points around a row, where a gradient at the row itself can miss a shortcut."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..explainers import GradientShap, InputGradient
from ..probe import Probe
from .base import Method, sum_of_squares


def radius(probe: Probe, masks: Tensor, epsilon: float | None) -> Tensor:
    """εM. By default ε is the standard deviation of the data, or of each column of a table."""
    if epsilon is not None:
        return epsilon * masks
    seen = probe.inputs_of(probe.refiller.sample)
    has_columns = probe.network.traits.modality.kind == "table" and not probe.layout.is_tokens
    return masks * probe.held(seen.std(0 if has_columns else None, correction=0))


@dataclass(frozen=True)
class MaskedAdversary(Method):
    """The label still holds after an attack on the masked features.

    ℓ after `n_steps` signed-gradient steps of ε/`n_steps` each, so within x ± εM (Heo et al. 2023).

    Parameters
    ----------
    epsilon : float or None, default=None
        The radius ε, in X's units. By default it is X's standard deviation.
    n_steps : int, default=3
        The number of steps of the attack.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[MaskedAdversary(epsilon=50)], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    epsilon: float | None = None
    n_steps: int = 3

    default_lam = 1.0

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        stride, shift = radius(probe, masks, self.epsilon) / self.n_steps, torch.zeros_like(probe.inputs)
        for step in range(self.n_steps):
            point = probe.at(probe.inputs.detach() + shift) if step else probe
            shift = shift + stride * point.gradient(point.loss, create_graph=False).sign()
        return probe.weighted_loss(probe.logits_at(probe.inputs + shift))


@dataclass(frozen=True)
class RandR4(Method):
    """The masked input gradient stays the same at random points around the row.

    The norm of the largest change in M ⊙ g, per feature, over `n_samples` uniform points in x ± εM.

    Parameters
    ----------
    epsilon : float or None, default=None
        The radius ε, in X's units. By default it is X's standard deviation.
    n_samples : int, default=2
        The number of random points.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[RandR4(n_samples=1)], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    epsilon: float | None = None
    n_samples: int = 2

    name = "rand_r4"

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        reach, at_row = radius(probe, masks, self.epsilon), InputGradient()(probe)
        points = (probe.inputs + reach * (2 * probe.uniform(at_row.shape) - 1) for _ in range(self.n_samples))
        changes = torch.stack([(InputGradient()(probe.at(point), probe.target) - at_row).abs() for point in points])
        return (masks * changes.amax(0)).flatten(1).norm(dim=1)


@dataclass(frozen=True)
class ExpectedGradients(Method):
    """No attribution on the mask, against a random training row as the baseline.

    Σ (M ⊙ A)² with A = (x − x′) ⊙ ∇z_y(x′ + α(x − x′)), and one draw of x′ and α per row and step
    (Erion et al. 2021). It is the penalty of `gradient_shap`.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[ExpectedGradients()], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        return sum_of_squares(masks * GradientShap()(probe, probe.target))
