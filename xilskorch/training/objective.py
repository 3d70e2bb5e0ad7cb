"""The explanation terms of one fit: which rows they see, and what they come to."""

from dataclasses import replace
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._utils.devices import to_device
from .._utils.modules import evaluating
from ..augment import Augment, as_steps, augmented
from ..data.batch import Batch
from ..data.rows import Rows
from ..probe import Conditions, Needs, Network, Probe
from .calibration import Calibration, Restraint, gradient_norm
from .learning_rate import is_fine_tuned, is_trained
from .losses import Losses, require_finite
from .sampling import FeedbackSampler
from .terms import Term, is_auto, parse_terms

_PLAIN_BACKGROUNDS = 0.25  # the share of swapped backgrounds that are one colour


class Objective:
    """Σ λ_i L_i for the training rows `rows`."""

    def __init__(
        self,
        xil: Any,
        network: Network,
        rows: Rows,
        *,
        feedback_batch_size: Any,
        batch_size: int,
        rng: np.random.Generator,
        class_weight: Tensor | None = None,
        augment: Any = None,
    ) -> None:
        self.network = network
        self.refiller = network.refiller(rows, rng)
        self.refiller.augment = self.augment = partial(_augmented, network, as_steps(augment))
        self.refiller.plain_share = _PLAIN_BACKGROUNDS
        self.sampler = FeedbackSampler(self.refiller, feedback_batch_size, batch_size, class_weight)
        self.restraint = Restraint(rows, class_weight)
        self.set_terms(xil)

    def set_terms(self, xil: Any) -> None:
        self.terms = _terms_in_effect(xil, self.sampler, self.network)
        self.size = self.sampler.rows_for([method for method, _ in self.terms.values()])
        calibrated = [name for name, term in self.terms.items() if term.lam is None]
        trained = bool(calibrated) and is_trained(self.network.eager)
        self.calibrations = {name: Calibration(trained) for name in calibrated}
        self.needs = reduce(or_, (method.needs for method, _ in self.terms.values()), Needs())
        self.kinds = sorted({method.feedback for method, _ in self.terms.values()}, key=str)
        self.annotated = [kind for kind in self.kinds if len(self.sampler.annotated[kind])]
        if self.annotated:  # a term that does not suit the module must fail before any training
            with evaluating(self.network.eager):
                self.values(self._probe(self.network, self.sampler.draw(self.annotated, 2)))

    @property
    def lams(self) -> dict[str, Any]:
        given = {name: term.lam for name, term in self.terms.items()}
        # A trained module takes a shortcut within a few steps, so there a term must pull from the start.
        return given | {
            name: own.lam if own.trained else own.lam * self.restraint.factor for name, own in self.calibrations.items()
        }

    @property
    def lacking(self) -> list[str]:
        """The kinds of mask that a term needs, and that were given but mark nothing."""
        return [kind for kind in self.kinds if kind and kind not in self.annotated]

    def as_given(self) -> list[tuple[Any, float]]:
        return [Term(self.terms[name].method, float(lam)).as_given() for name, lam in self.lams.items()]

    def forward(self, network: Network, rows: Batch) -> tuple[Tensor, Probe | None]:
        """The logits of rows as they were read, and a probe of the rows that the terms see, if there are any."""
        logits, probe = self._forward(network, rows)
        if network.eager.training and any(not calibration.trained for calibration in self.calibrations.values()):
            self.restraint.observe(logits, to_device(rows.target, logits.device))  # type: ignore[arg-type]
        return logits, probe

    def _forward(self, network: Network, rows: Batch) -> tuple[Tensor, Probe | None]:
        training, batch = network.eager.training, self.augment(network.prepare(rows))
        if training and self.size and self.annotated:
            conditions = Conditions(network)
            with conditions.recording():
                logits = network(batch)
            return logits, self._probe(network, self.sampler.draw(self.annotated, self.size), conditions)
        if not any((masks := _masks(rows, kind)) is not None and masks.any() for kind in self.kinds):
            return network(batch, eager=False), None
        probe = self._probe(network, self.sampler.weighed(batch))
        return probe.logits if training else probe.logits.detach(), probe

    def losses(self, prediction: Tensor, probe: Probe | None) -> Losses:
        losses = Losses(prediction, self.values(probe) if probe else {})
        if probe and probe.create_graph:
            self._calibrate(losses)
        losses.weigh(self.lams)
        return losses

    @torch.enable_grad()
    def values(self, probe: Probe) -> dict[str, Tensor]:
        """Each term's mean over the rows that have its kind of feedback."""
        values = {}
        for name, (method, _) in self.terms.items():
            masks = _masks(probe.batch, method.feedback)
            per_row = method(probe, probe.layout.weights(masks))
            if per_row.shape != (len(masks),):
                raise ValueError(f"{name} must return one value per row, but gave shape {tuple(per_row.shape)}.")
            if probe.create_graph and not per_row.requires_grad:
                raise ValueError(f"{name} has no gradient, so it would train nothing. Do not detach its result.")
            marked = masks.flatten(1).amax(1) > 0
            values[name] = torch.where(marked, per_row, 0).sum() / marked.sum().clamp_min(1)
        return values

    def _calibrate(self, losses: Losses) -> None:
        if due := [name for name, calibration in self.calibrations.items() if calibration.is_due]:
            parameters, numbers = [p for p in self.network.eager.parameters() if p.requires_grad], losses.read().terms
            reference = gradient_norm(losses.prediction, parameters)
            for name in due:
                size = gradient_norm(losses.terms[name], parameters)
                require_finite(f"the gradient of {name}", size, "Lower lr, or scale X")
                self.calibrations[name].measure(numbers[name], size, reference)
        for name, calibration in self.calibrations.items():
            calibration.step(losses.terms[name])

    def _probe(self, network: Network, batch: Batch, conditions: Conditions | None = None) -> Probe:
        absent = [kind for kind in self.kinds if kind and getattr(batch, kind) is None]
        blank: dict[str, Any] = {kind: torch.zeros_like(batch.x, dtype=network.dtype) for kind in absent}
        shared: dict[str, Any] = {"create_graph": network.eager.training, "conditions": conditions}
        return Probe(network, replace(batch, **blank), self.needs, refiller=self.refiller, **shared)


def _augmented(network: Network, steps: list[Augment], batch: Batch) -> Batch:
    return augmented(batch, steps, network.traits.modality) if network.eager.training else batch


def _masks(batch: Batch, kind: str | None) -> Any:
    return getattr(batch, kind) if kind else torch.ones_like(batch.x)


def _terms_in_effect(xil: Any, sampler: FeedbackSampler, network: Network) -> dict[str, Term]:
    """The terms with a number as λ, or None where it is calibrated."""
    present = sampler.annotated
    if is_auto(xil) and "masks" not in present:
        xil = []
    elif is_auto(xil) and sampler.refiller.marks_backgrounds and is_fine_tuned(network, sampler.refiller.rows):
        xil = ["ce"]  # consistency would also pull the answers on real photos towards those on crude composites
    terms = {name: term for name, term in parse_terms(xil).items() if term.lam != 0}
    for name, (method, _) in terms.items():
        if method.feedback not in present:
            raise ValueError(
                f"{name} needs {method.feedback}, but none were given. Call fit(X, y, {method.feedback}=...), "
                "or pass xil=[] for plain training."
            )
    return {
        name: Term(
            method,
            method.auto_lam(sampler.borrowing, sampler.refiller.marks_whole_columns) if lam == "auto" else float(lam),
        )
        for name, (method, lam) in terms.items()
    }
