"""One batch's pass through the network, and the terms' values that come from it."""

from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor, nn

from ..data.batch import Batch
from ..data.masks import has_marks
from ..data.weights import weighted_mean
from ..methods import Method
from ..probe import Conditions, Needs, Network, Probe
from .sampling import FeedbackSampler, kinds_for


class Step:
    """Runs `rows`, which are as they were read. In training, the terms may see other rows that `sampler` draws.

    Attributes
    ----------
    logits : Tensor of shape (N, K)
    probe : Probe or None
        Of the rows that the terms see. It is None if there is no feedback for them.
    """

    unchanged = None  # as in `PairedStep`

    def __init__(
        self, methods: dict[str, Method], sampler: FeedbackSampler, network: Network, rows: Batch, is_training: bool
    ) -> None:
        self.methods, self.sampler, self.network, self.is_training = methods, sampler, network, is_training
        self.kinds = kinds_for(methods.values())
        self.batch = batch = sampler.refiller.augment(network.prepare(rows))
        self.probe: Probe | None = None

        drawable = sampler.drawable_kinds(methods.values()) if is_training else []
        n_drawn = sampler.rows_for(methods.values()) if drawable else None
        if n_drawn is not None:
            conditions = self._run_and_record()
            self.probe = self._probe(sampler.draw(drawable, n_drawn), conditions)
        elif not any(_marks_something(rows, kind) for kind in self.kinds):
            self.logits = network(batch, eager=False, main=is_training)
        elif is_training and _synchronises_layers(network.eager):
            self.probe = self._probe(sampler.weighed(batch), self._run_and_record())
        else:
            self.probe = self._probe(sampler.weighed(batch))
            self.logits = self.probe.logits if is_training else self.probe.logits.detach()

    @torch.enable_grad()
    def values(self) -> dict[str, Tensor]:
        """Each term's mean over the rows that have its kind of feedback."""
        if self.probe is None:
            return {}
        return {name: _mean_value(name, method, self.probe) for name, method in self.methods.items()}

    def _run_and_record(self) -> Conditions:
        conditions = Conditions(self.network)
        with conditions.recording():
            self.logits = self.network(self.batch, main=True)
        return conditions

    def _probe(self, batch: Batch, conditions: Conditions | None = None) -> Probe:
        """Without the `conditions` of an earlier pass, the probe's own pass is the step's main one."""
        network = self.network
        has_gradient_terms = any(method.default_lam is None for method in self.methods.values())
        if network.autocast == torch.float16 and has_gradient_terms:
            network = replace(network, autocast=None)  # no loss scaling protects an explanation's small gradients
        absent = [kind for kind in self.kinds if kind and getattr(batch, kind) is None]
        blank: dict[str, Any] = {kind: torch.zeros_like(batch.x, dtype=network.dtype) for kind in absent}
        return Probe(
            network,
            replace(batch, **blank),
            reduce(or_, (method.needs for method in self.methods.values()), Needs()),
            create_graph=self.is_training,
            refiller=self.sampler.refiller,
            conditions=conditions,
            main=self.is_training and conditions is None,
        )


def _mean_value(name: str, method: Method, probe: Probe) -> Tensor:
    masks = getattr(probe.batch, method.feedback) if method.feedback else torch.ones_like(probe.batch.x)
    per_row = method(probe, probe.layout.weights(masks))
    if per_row.shape != (len(masks),):
        raise ValueError(f"{name} must return one value per row, but gave shape {tuple(per_row.shape)}.")
    if probe.create_graph and not per_row.requires_grad:
        raise ValueError(f"{name} has no gradient, so it would train nothing. Do not detach its result.")
    is_marked, weights = has_marks(masks).flatten(), probe.batch.sample_weight
    return weighted_mean(per_row, is_marked if weights is None else is_marked * weights)


def _marks_something(rows: Batch, kind: str | None) -> bool:
    if kind is None:
        return True
    masks = getattr(rows, kind)
    return masks is not None and bool(masks.any())


def _synchronises_layers(module: nn.Module) -> bool:
    """A gradient through such a layer's own pass would wait for the processes that have no feedback."""
    return any(isinstance(layer, nn.SyncBatchNorm) for layer in module.modules())
