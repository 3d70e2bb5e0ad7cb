"""The paper's five methods that constrain an explanation."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .._utils.modules import trainable_parameters
from ..explainers import GradCAM, InputGradient
from ..probe import Needs, Probe, row_mean
from .base import Method, sum_of_squares


@dataclass(frozen=True)
class RRR(Method):
    """Right for the right reasons: no input gradient on the mask.

    Σ (M ⊙ g)² with g = ∂(Σ_k log p_k)/∂x (Ross et al. 2017).

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[(RRR(), 100)], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        return sum_of_squares(masks * InputGradient()(probe))


@dataclass(frozen=True)
class _OnGradCAM(Method):
    layer: str | None = None

    @property
    def needs(self) -> Needs:
        return GradCAM(self.layer).needs

    def cam(self, probe: Probe, target: Tensor) -> Tensor:
        """norm(cam) at the layer's own size, without Grad-CAM's ReLU."""
        explainer = GradCAM(self.layer)
        explainer.check(probe, self.name)
        features = explainer.features(probe, target)
        return features.normalise(features.weighted(explainer.weights(features)))


@dataclass(frozen=True)
class RRRG(_OnGradCAM):
    """RRR with Grad-CAM: no weight of the predicted class's map on the mask.

    Σ (M′ ⊙ norm(cam))², with the mask averaged down to the map's size (Schramowski et al. 2020).

    Parameters
    ----------
    layer : str or None, default=None
        As in `GradCAM`.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[RRRG(layer="conv1")], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    name = "rrr_g"

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        cam = self.cam(probe, probe.predicted if probe.has_one_class else probe.target)
        return sum_of_squares(probe.layout.to_grid(masks, cam) * cam)


@dataclass(frozen=True)
class RBR(Method):
    """Right for better reasons: no input gradient on the mask, weighted by influence.

    Σ (M ⊙ f ⊙ g)² with f = ∂/∂x Σ_θ ∂ℓ/∂θ, which takes the Hessian as the identity (Shao et al. 2021).

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[RBR()], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    @property
    def needs(self) -> Needs:
        return Needs(weight_gradients=True)

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        parameters = trainable_parameters(probe.network.eager)
        slopes = torch.autograd.grad(probe.loss.sum(), parameters, create_graph=True, allow_unused=True)
        total = torch.stack([slope.sum() for slope in slopes if slope is not None]).sum()
        return sum_of_squares(masks * probe.gradient(total) * InputGradient()(probe))


@dataclass(frozen=True)
class CDEP(Method):
    """Contextual decomposition: the masked features contribute less to each logit than the rest.

    The mean over classes of sigmoid(β_k − γ_k), where β + γ is the logit (Rieger et al. 2020). A network can
    bring that to zero by raising all its logits alike, which changes no answer.

    Parameters
    ----------
    centred : bool, default=False
        Take the variance of β over the classes instead. That is zero only if the masked part favours no class.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[CDEP(centred=True)], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    centred: bool = False

    @property
    def needs(self) -> Needs:
        return Needs(decomposition=True)

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        if not probe.has_one_class:
            raise ValueError(
                f"cdep needs one class for each row, but this model {probe.network.task.in_words}. There it would "
                "teach the marked part to lower every output. Use rrr, or xil='auto'."
            )
        if self.centred:
            return probe.masked_part.var(1, correction=0)
        rest = probe.logits - probe.masked_part
        return torch.sigmoid(probe.masked_part - rest).mean(1)


@dataclass(frozen=True)
class HINT(_OnGradCAM):
    """Human importance-aware tuning: the label's Grad-CAM matches the reward mask.

    The mean over positions of (norm(cam) − R)² (Selvaraju et al. 2019).

    Parameters
    ----------
    layer : str or None, default=None
        As in `GradCAM`.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[HINT()], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, reward_masks=train.reward_masks)
    """

    feedback = "reward_masks"

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        return row_mean(
            (probe.layout.from_grid(self.cam(probe, probe.rewarded_target)) - masks).square(), probe.present
        )
