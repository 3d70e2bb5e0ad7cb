"""captum's attribution classes as explainers."""

import inspect
import warnings
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from .._utils.names import look_up
from ..probe import Probe
from .base import Explainer


def is_captum_class(thing: object) -> bool:
    from captum.attr import Attribution

    return isinstance(thing, type) and issubclass(thing, Attribution)


@dataclass(frozen=True)
class Captum(Explainer):
    """One of captum's attribution classes, applied to the logits. For scoring only.

    Parameters
    ----------
    attribution : type
        The class, such as `captum.attr.Occlusion`.
    arguments : dict
        Keywords for its `attribute` method.
    layer : str or None, default=None
        For the classes that take a layer, its name. By default the last convolutional layer.

    Examples
    --------
    >>> import captum.attr, torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), Captum(captum.attr.Saliency, {"abs": False})).shape
    (2, 20, 20)
    """

    attribution: type
    arguments: dict[str, Any] = field(default_factory=dict)
    layer: str | None = None

    trainable = False
    listed = False

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        from captum.attr import LayerAttribution

        model, inputs = _Logits(probe), probe.inputs.detach().clone().requires_grad_()
        takes_layer = "layer" in inspect.signature(self.attribution).parameters
        method = self.attribution(model, self._layer(probe.network.eager)) if takes_layer else self.attribution(model)
        rows = torch.arange(len(inputs), device=inputs.device)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Setting (forward, )?backward hooks")
            result = method.attribute(inputs, target=target, additional_forward_args=(rows,), **self.arguments)
        if isinstance(method, LayerAttribution) and result.shape != inputs.shape:
            return probe.layout.from_grid(result.sum(1, keepdim=True))
        return result

    def _layer(self, module: nn.Module) -> nn.Module:
        layers = dict(module.named_modules())
        if self.layer is not None:
            return layers.get(self.layer) or look_up("layer", self.layer, layers)
        convolutions = [layer for layer in layers.values() if isinstance(layer, nn.modules.conv._ConvNd)]
        if not convolutions:
            raise ValueError(f"{self.attribution.__name__} needs a layer: Captum(attribution, layer=name).")
        return convolutions[-1]


class _Logits(nn.Module):
    """The network as captum wants it: a module from inputs to logits, with the user's layers inside."""

    def __init__(self, probe: Probe) -> None:
        super().__init__()
        self.module, self.probe = probe.network.eager, probe

    def forward(self, inputs: Tensor, rows: Tensor) -> Tensor:
        return self.probe.logits_at(inputs, rows)
