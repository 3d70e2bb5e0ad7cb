"""What the terms come to for the feedback at hand."""

from dataclasses import replace
from functools import cached_property

from torch import Tensor

from ..methods.base import Coverage
from .sampling import FeedbackSampler
from .weighting import TermWeights

Lam = float | Tensor  # a calibrated λ stays on the device


class ActiveTerms:
    """It lasts as long as its `sampler`: for a fit, or for one batch of a stream.

    Attributes
    ----------
    methods : dict of Method
    share_one_pass : bool
        Whether the rows of a training step and their refills run together.
    """

    def __init__(self, weights: TermWeights, sampler: FeedbackSampler) -> None:
        self.weights, self.sampler = weights, sampler
        self.methods = {name: term.method for name, term in weights.terms.items()}
        revises_backgrounds = weights.is_fine_tuned and sampler.refiller.marks_backgrounds
        if weights.is_auto and revises_backgrounds:
            del self.methods["consistency"]  # it would also pull the answers on real photos towards those on composites
        # Composites must not set a fine-tuned module's batch statistics.
        self.share_one_pass = sampler.can_pair(self.methods.values()) and not revises_backgrounds

    def lam(self, name: str) -> Lam:
        if name in self.weights.calibrations:
            return self.weights.calibrated_lam(name)
        method, lam = self.weights.terms[name]
        if lam == "auto":
            # The prediction loss is a mean over all outputs, and a term over those that the masks hold for.
            lam = (method.auto_lam(self._coverage) or 0) * self.sampler.held_share
        return float(lam) * self.weights.scale(name)

    @cached_property
    def _coverage(self) -> Coverage:
        return replace(self.sampler.coverage, replaces_rows=self.sampler.may_replace and self.share_one_pass)
