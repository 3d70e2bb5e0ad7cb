"""The terms of a loss, and what training has learned about their λ."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .._utils.devices import widened
from .._utils.modules import trainable_parameters
from ..methods.base import Coverage
from ..methods.counterfactual import OnRefills
from .calibration import Calibration, Restraint, gradient_norm
from .losses import Losses, require_finite
from .prior import PriorTraining
from .processes import Processes
from .step import Step
from .terms import is_auto, parse_terms


class TermWeights:
    """The terms of `xil`. `begin` must be called before the first training step."""

    def __init__(self, xil: Any, rescales: bool = False) -> None:
        if not isinstance(rescales, bool):
            raise ValueError(f"rescale must be True or False, but got {rescales!r}.")
        self.is_auto = is_auto(xil)
        self.terms = {name: term for name, term in parse_terms(xil).items() if term.lam != 0}
        self.calibrations = {
            name: Calibration()
            for name, (method, lam) in self.terms.items()
            if lam == "auto" and method.auto_lam(Coverage()) is None
        }
        self.scales = {  # NaN until a term has had feedback
            name: math.nan
            for name, (method, lam) in self.terms.items()
            if rescales and lam != "auto" and method.default_lam is None
        }
        self.restraint = Restraint()
        self.is_trained = self.is_fine_tuned = False

    def begin(self, prior: PriorTraining, processes: Processes, tally: Tensor | None = None) -> None:
        """`tally` is as in `Restraint`."""
        if tally is not None:
            self.restraint = Restraint(tally)
        is_trained = bool(self.calibrations) and prior.is_trained
        has_refills = any(isinstance(term.method, OnRefills) for term in self.terms.values())
        is_fine_tuned = has_refills and prior.is_fine_tuned
        self._assume(*processes.agree((is_trained, is_fine_tuned)))

    def calibrated_lam(self, name: str) -> Tensor:
        # A trained module takes a shortcut within a few steps, so there a term must pull from the start.
        return self.calibrations[name].lam * (1 if self.is_trained else self.restraint.factor)

    def scale(self, name: str) -> float:
        """What a λ that was given as a number is multiplied by."""
        scale = self.scales.get(name, 1.0)
        return 1.0 if math.isnan(scale) else scale

    def rescale(self, losses: Losses, processes: Processes) -> None:
        """As in the authors' code: with each λ at 1, the terms start with equal shares of the prediction loss."""
        names = [name for name, scale in self.scales.items() if math.isnan(scale)]
        if not names:
            return
        absent = losses.prediction.new_zeros(())
        local = torch.stack([losses.prediction, *(losses.terms.get(name, absent) for name in names)])
        prediction, *values = processes.mean_of_nonzero(widened(local.detach())).tolist()
        for name, value in zip(names, values, strict=True):
            if value:
                self.scales[name] = prediction / abs(value) / len(self.scales)

    def calibrate(self, step: Step, losses: Losses, processes: Processes) -> None:
        """All processes take the same turns here, whether they have feedback or not, and end with the same λ."""
        if not self.calibrations:
            return
        if not self.is_trained:
            self.restraint.observe(step, processes)
        if not losses.terms and processes.count == 1:
            return
        absent = losses.prediction.new_zeros(())
        local = torch.stack([widened(losses.terms.get(name, absent).detach()) for name in self.calibrations])
        values = dict(zip(self.calibrations, processes.mean_of_nonzero(local), strict=True))
        due = {name: value for name, value in values.items() if self.calibrations[name].is_due and value != 0}
        if due:
            self._measure(due, step, losses, processes)
        for name, calibration in self.calibrations.items():
            calibration.step(values[name])

    def state(self) -> dict[str, Tensor]:
        return {
            "prior_training": torch.tensor([self.is_trained, self.is_fine_tuned]),
            "restraint": self.restraint.state(),
            **{f"scale.{name}": torch.tensor(scale, dtype=torch.float64) for name, scale in self.scales.items()},
            **{f"calibration.{name}": calibration.state() for name, calibration in self.calibrations.items()},
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._assume(*map(bool, state["prior_training"]))
        self.restraint.restore(state["restraint"])
        self.scales = {name: float(state[f"scale.{name}"]) for name in self.scales}
        for name, calibration in self.calibrations.items():
            calibration.restore(state[f"calibration.{name}"])

    def _assume(self, is_trained: bool, is_fine_tuned: bool) -> None:
        self.is_trained, self.is_fine_tuned = is_trained, is_fine_tuned
        for calibration in self.calibrations.values():
            calibration.trained = is_trained

    def _measure(self, values: dict[str, Tensor], step: Step, losses: Losses, processes: Processes) -> None:
        losses.read()  # a loss that is not finite is an error that names it
        parameters = trainable_parameters(step.network.eager)
        reference = gradient_norm(losses.prediction, parameters)
        norms = [
            gradient_norm(losses.terms[name], parameters) if name in losses.terms else torch.zeros_like(reference)
            for name in values
        ]
        reference_size, *sizes = processes.mean_of_nonzero(torch.stack([reference, *norms])).tolist()
        for (name, value), size in zip(values.items(), sizes, strict=True):
            require_finite(f"the gradient of {name}", size, "Lower lr, or scale X")
            self.calibrations[name].measure(float(value), size, reference_size)
