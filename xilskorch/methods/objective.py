"""The explanation terms of one fit: which rows they see, and what they come to."""

from dataclasses import replace
from functools import reduce
from numbers import Integral
from operator import or_
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..probe import Conditions, Needs, Network, Probe, evaluating
from ..refill import Donors
from ..rows import Batch, Rows
from .terms import Term, is_auto, parse_terms


class Objective:
    """Σ λ_i L_i for the training rows `rows`."""

    def __init__(
        self,
        xil: Any,
        feedback_batch_size: Any,
        network: Network,
        rows: Rows,
        rng: np.random.Generator,
        class_weight: Tensor | None = None,
    ) -> None:
        self.class_weight = class_weight
        self.size = _check_size(feedback_batch_size)
        self.donors = Donors(rows, network.prepare, rng)
        self.network, self.rows = network, rows
        self.set_terms(xil)

    def set_terms(self, xil: Any) -> None:
        rows = self.rows
        self.terms = _terms_in_effect(xil, rows)
        self.needs = reduce(or_, (method.needs for method, _ in self.terms.values()), Needs())
        self.kinds = sorted({method.feedback for method, _ in self.terms.values()})
        positions = [rows.annotated[kind] for kind in self.kinds if kind in rows.annotated]
        self.annotated = reduce(np.union1d, positions, np.zeros(0, int))
        if len(self.annotated):  # a term that does not suit the module must fail before any training
            with evaluating(self.network.eager):
                self.values(self._probe(self.network, self.donors.draw(self.annotated, 2)))

    def as_given(self) -> list[tuple[Any, float]]:
        return [term.as_given() for term in self.terms.values()]

    def forward(self, network: Network, batch: Batch) -> tuple[Tensor, Probe | None]:
        """The batch's logits, and a probe of the rows that the terms see, if there are any."""
        training = network.eager.training
        if training and self.size and len(self.annotated):
            conditions = Conditions(network)
            with conditions.recording():
                logits = network(batch)
            return logits, self._probe(network, self.donors.draw(self.annotated, self.size), conditions)
        if not any((masks := getattr(batch, kind)) is not None and masks.any() for kind in self.kinds):
            return network(batch, eager=False), None
        probe = self._probe(network, batch)
        return probe.logits if training else probe.logits.detach(), probe

    @torch.enable_grad()
    def values(self, probe: Probe) -> dict[str, Tensor]:
        """Each term's mean over the rows that have its kind of feedback, before λ."""
        values = {}
        for name, (method, _) in self.terms.items():
            masks = getattr(probe.batch, method.feedback)
            per_row = method(probe, probe.layout.weights(masks))
            if per_row.shape != (len(masks),):
                raise ValueError(f"{name} must return one value per row, but gave shape {tuple(per_row.shape)}.")
            if probe.create_graph and not per_row.requires_grad:
                raise ValueError(f"{name} has no gradient, so it would train nothing. Do not detach its result.")
            marked = masks.flatten(1).any(1)
            values[name] = torch.where(marked, per_row, 0).sum() / marked.sum().clamp_min(1)
        return values

    def _probe(self, network: Network, batch: Batch, conditions: Conditions | None = None) -> Probe:
        blank: dict[str, Any] = {
            kind: torch.zeros_like(batch.x, dtype=network.dtype) for kind in self.kinds if getattr(batch, kind) is None
        }
        return Probe(
            network,
            replace(batch, **blank),
            self.needs,
            create_graph=network.eager.training,
            donors=self.donors,
            class_weight=self.class_weight,
            conditions=conditions,
        )


def _terms_in_effect(xil: Any, rows: Rows) -> dict[str, Term]:
    present = rows.annotated
    if is_auto(xil) and "masks" not in present:
        if "reward_masks" in present:
            raise ValueError("xil='auto' uses masks, but only reward_masks were given. Pass xil=['hint'].")
        return {}
    terms = {name: term for name, term in parse_terms(xil).items() if term.lam != 0}
    for name, (method, _) in terms.items():
        if method.feedback not in present:
            raise ValueError(
                f"{name} needs {method.feedback}, but none were given. Call fit(X, y, {method.feedback}=...), "
                "or pass xil=[] for plain training."
            )
    return {
        name: Term(method, float(method.default_lam if lam == "auto" else lam)) for name, (method, lam) in terms.items()
    }


def _check_size(size: Any) -> int | None:
    """The number of rows to draw in each step, or None for those of the batch."""
    if isinstance(size, str) and size in ("auto", "all"):
        return None
    if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 1:
        raise ValueError(f"feedback_batch_size must be 'auto', 'all' or a positive integer, but got {size!r}.")
    return int(size)
