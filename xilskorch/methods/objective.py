"""The explanation terms of one fit: which rows they see, and what they come to."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from numbers import Integral
from operator import or_
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..labels import encode
from ..probe import Conditions, Needs, Network, Probe, evaluating
from ..refill import Donors
from ..rows import Batch, Rows
from .calibration import Calibration, gradient_norm
from .compare import Reward
from .terms import Term, is_auto, parse_terms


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
    ) -> None:
        self.network, self.rows = network, rows
        self.class_weight = None if class_weight is None else class_weight.to(network.device)
        self.sizes, self.borrows = (feedback_batch_size, batch_size), is_auto(feedback_batch_size)
        self.donors = Donors(rows, network.prepare, rng)
        # Drawing a rare class more often has the same mean as weighing its few rows up, and far less noise.
        self.odds = None
        if class_weight is not None and self.borrows:
            self.odds = np.cumsum(class_weight.double().numpy()[encode(rows.y, rows.classes)])  # type: ignore[arg-type]
        self.set_terms(xil)

    def set_terms(self, xil: Any) -> None:
        self.terms = _terms_in_effect(_recommended(self.rows, self.borrows) if is_auto(xil) else xil, self.rows)
        self.size = _rows_per_step(*self.sizes, self.terms.values())
        self.calibrations = {name: Calibration() for name, term in self.terms.items() if term.lam is None}
        self.needs = reduce(or_, (method.needs for method, _ in self.terms.values()), Needs())
        self.kinds = sorted({method.feedback for method, _ in self.terms.values()})
        self.annotated = {kind: rows for kind in self.kinds if len(rows := self.rows.annotated[kind])}
        if self.annotated:  # a term that does not suit the module must fail before any training
            with evaluating(self.network.eager):
                self.values(self._probe(self.network, self._draw(2)))

    @property
    def lams(self) -> dict[str, float]:
        return {name: self.calibrations[name].lam if lam is None else lam for name, (_, lam) in self.terms.items()}

    def as_given(self) -> list[tuple[Any, float]]:
        return [Term(self.terms[name].method, lam).as_given() for name, lam in self.lams.items()]

    def forward(self, network: Network, batch: Batch) -> tuple[Tensor, Probe | None]:
        """The batch's logits, and a probe of the rows that the terms see, if there are any."""
        training = network.eager.training
        if training and self.size and self.annotated:
            conditions = Conditions(network)
            with conditions.recording():
                logits = network(batch)
            probe = self._probe(network, self._draw(self.size), conditions)
            probe.class_weight = self.class_weight if self.odds is None else None
            return logits, probe
        if not any((masks := getattr(batch, kind)) is not None and masks.any() for kind in self.kinds):
            return network(batch, eager=False), None
        probe = self._probe(network, batch)
        return probe.logits if training else probe.logits.detach(), probe

    def total(self, loss: Tensor, probe: Probe | None) -> tuple[Tensor, dict[str, float]]:
        """The prediction loss plus the weighted terms, and each term's value before λ."""
        values = self.values(probe) if probe else {}
        own, *others = torch.stack([loss, *values.values()]).tolist()
        numbers = dict(zip(values, others, strict=True))
        _require_finite("the prediction loss", own, "Lower lr, or scale X")
        for name, number in numbers.items():
            _require_finite(name, number, "Lower its λ or lr, or scale X")
        if probe and probe.create_graph:
            self._calibrate(loss, values, numbers)
        for name, lam in self.lams.items():
            if name in values:
                too_large = abs(lam * numbers[name]) > torch.finfo(loss.dtype).max
                _require_finite(name, math.inf if too_large else 0, f"Lower its λ of {lam:g}")
                loss = loss + lam * values[name]
        return loss, numbers

    @torch.enable_grad()
    def values(self, probe: Probe) -> dict[str, Tensor]:
        """Each term's mean over the rows that have its kind of feedback."""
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

    def _calibrate(self, loss: Tensor, values: dict[str, Tensor], numbers: dict[str, float]) -> None:
        if due := [name for name, calibration in self.calibrations.items() if calibration.is_due]:
            parameters = [p for p in self.network.eager.parameters() if p.requires_grad]
            reference = gradient_norm(loss, parameters)
            for name in due:
                size = gradient_norm(values[name], parameters)
                _require_finite(f"the gradient of {name}", size, "Lower lr, or scale X")
                self.calibrations[name].measure(numbers[name], size, reference)
        for name, calibration in self.calibrations.items():
            calibration.step(numbers[name])

    def _draw(self, size: int) -> Batch:
        """Annotated rows, or any rows if they may borrow masks. Reward masks cannot be borrowed."""
        kinds = len(self.annotated)
        shares = zip(self.annotated, np.array_split(range(max(size, kinds)), kinds), strict=True)
        batch = self.donors.read(np.concatenate([self._pick(kind, len(share)) for kind, share in shares]))
        return self.donors.lend(batch) if self.borrows and "masks" in self.annotated else batch

    def _pick(self, kind: str, count: int) -> np.ndarray:
        if not (self.borrows and kind == "masks"):
            return self.donors.pick(self.annotated[kind], count)
        if self.odds is None:
            return self.donors.pick(self.donors.everyone, count)
        return np.searchsorted(self.odds, self.donors.rng.random(count) * self.odds[-1], side="right")

    def _probe(self, network: Network, batch: Batch, conditions: Conditions | None = None) -> Probe:
        absent = [kind for kind in self.kinds if getattr(batch, kind) is None]
        blank: dict[str, Any] = {kind: torch.zeros_like(batch.x, dtype=network.dtype) for kind in absent}
        return Probe(
            network,
            replace(batch, **blank),
            self.needs,
            create_graph=network.eager.training,
            donors=self.donors,
            class_weight=self.class_weight,
            conditions=conditions,
        )


def _recommended(rows: Rows, borrows: bool) -> list[Any]:
    """What xil="auto" means."""
    if "masks" not in (present := rows.annotated):
        return [Reward("saliency", "energy")] if "reward_masks" in present else []
    # A row that borrows a mask may keep a shortcut of its own, which makes it a poor counterexample.
    borrowing = 1 - len(present["masks"]) / len(rows) if borrows else 0
    return [("consistency", 0.5 + 0.5 * borrowing), ("ce", 1 - 0.75 * borrowing)]


def _terms_in_effect(xil: Any, rows: Rows) -> dict[str, Term]:
    """The terms with a number as λ, or None where it is calibrated."""
    present = rows.annotated
    terms = {name: term for name, term in parse_terms(xil).items() if term.lam != 0}
    for name, (method, _) in terms.items():
        if method.feedback not in present:
            raise ValueError(
                f"{name} needs {method.feedback}, but none were given. Call fit(X, y, {method.feedback}=...), "
                "or pass xil=[] for plain training."
            )
    return {name: Term(m, m.default_lam if lam == "auto" else float(lam)) for name, (m, lam) in terms.items()}


def _rows_per_step(size: Any, batch_size: int, terms: Iterable[Term]) -> int | None:
    """The number of rows to draw in each step, or None for those of the batch."""
    if is_auto(size):
        # A term on an explanation costs several passes per row. One on the logits needs the rows to tame its noise.
        rows = min(max(32, batch_size // 8), batch_size)
        return rows if any(method.default_lam is not None for method, _ in terms) else (rows + 1) // 2
    if isinstance(size, str) and size == "all":
        return None
    if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 1:
        raise ValueError(f"feedback_batch_size must be 'auto', 'all' or a positive integer, but got {size!r}.")
    return int(size)


def _require_finite(name: str, number: float, remedy: str) -> None:
    if not math.isfinite(number):
        raise FloatingPointError(f"Training stopped because {name} became {number}. {remedy}.")
