"""What lasts for one fit: the loss, the rows that its terms draw from, and the care of a pretrained module."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import torch

from .._utils.modules import evaluating
from ..augment import Augment, as_steps, augmented
from ..data.batch import Batch
from ..data.fingerprints import distinctive
from ..data.rows import Rows
from ..methods import Method
from ..probe import Network
from ..refills.refiller import masks_of
from ..training.active import ActiveTerms
from ..training.completing import with_feedback_for
from ..training.loss import XILLoss
from ..training.losses import Losses
from ..training.pacing import Pace, Retreat, peak_for
from ..training.paired import PairedStep
from ..training.prior import PriorTraining
from ..training.processes import Processes
from ..training.sampling import FeedbackSampler, kinds_for
from ..training.step import Step
from ..training.terms import Term, is_auto
from ..training.weighting import TermWeights


class FitState:
    """It holds the training rows, so it is never pickled. `net` is an estimator that is ready for its first step."""

    def __init__(self, net: Any, xil: Any, train: Rows, prior: PriorTraining, batch_size: int) -> None:
        self.prior, self.network, self.processes = prior, prior.network, Processes(prior.network.parallel)
        # One draw whatever the terms, so that they never shift the stream that shuffles and drops out.
        seed = int(torch.randint(2**31, ())) + self.processes.rank
        self.loss = XILLoss(self.network.eager, [], feedback_batch_size=net.feedback_batch_size)
        modality = self.network.traits.modality
        self.rows, self.spread = with_feedback_for(xil, train, net.feedback_batch_size, net.spread, modality)
        self.sampler = FeedbackSampler(
            self.network,
            self.rows,
            np.random.default_rng(seed),
            size=net.feedback_batch_size,
            batch_size=batch_size,
            class_weight=net.class_weight_,
            augment=partial(_augmented_in_training, self.network, as_steps(net.augment)),
            may_replace=True,
        )
        self.rescales = net.rescale
        self.set_terms(xil)
        self.pace: Pace | None = None
        self.retreat: Retreat | None = None
        self.step: tuple[Batch, Step | PairedStep] | None = None  # from `infer` to `get_loss`
        self.unread: list[Losses] | None = None  # if it is a list, `get_loss` leaves its losses here
        self.first_epoch: list[np.ndarray] | None = []  # the fingerprints of its rows, until it ends

    @property
    def methods(self) -> dict[str, Method]:
        return self.terms.methods

    @property
    def drawable_kinds(self) -> list[str | None]:
        return self.sampler.drawable_kinds(self.methods.values())

    def set_terms(self, xil: Any) -> None:
        """A term that does not suit the rows or the module is refused here, before any training."""
        given = self.sampler.annotated
        weights = TermWeights([] if is_auto(xil) and "masks" not in given else xil, self.rescales)
        for name, (method, _) in weights.terms.items():
            if method.feedback not in given:
                raise ValueError(
                    f"{name} needs {method.feedback}, but none were given. Call fit(X, y, {method.feedback}=...), "
                    "or pass xil=[] for plain training."
                )
        weights.begin(self.prior, self.processes, self.prior.tally(self.sampler.class_weight))
        self.loss.weights, self.terms = weights, ActiveTerms(weights, self.sampler)
        if self.drawable_kinds:
            with evaluating(self.network.eager):
                self.loss.run(self.terms, self.network, self.sampler.draw(self.drawable_kinds, 2), False).values()

    def terms_as_given(self) -> list[tuple[Any, float]]:
        return [Term(method, float(self.terms.lam(name))).as_given() for name, method in self.methods.items()]

    def report_blank_masks(self, is_first_fit: bool) -> None:
        """A later part of a stream may have no marks, so there that is only a warning."""
        for kind in kinds_for(self.methods.values()):
            if kind in self.drawable_kinds:
                continue
            count = len(self.rows)
            if self.rows.tokenizer is None:
                cause = f"The {kind} are zero in all {count} training rows"
            else:
                cause = f"In all {count} training texts, the {kind} are zero or lie past where the text is truncated"
            remedy = "Mark what the model reads, or pass xil=[] for plain training."
            message = f"{cause}, so they would teach nothing. {remedy}"
            if is_first_fit:
                raise ValueError(message)
            warnings.warn(message, stacklevel=2)

    def refuse_whole_masks(self) -> None:
        """Refills would replace all of each marked row, and so teach that the label has nothing to do with X."""
        annotated = self.sampler.refiller.annotated
        if not (self.loss.weights.is_auto and len(annotated)):
            return
        batch = self.sampler.refiller.read(annotated[:: len(annotated) // 32 + 1])
        is_covered = masks_of(batch) == 1 if batch.present is None else (masks_of(batch) == 1) | ~batch.present
        if is_covered.all():
            raise ValueError(
                "The masks cover the whole of each marked row, which leaves the model nothing to go by. Mark only "
                "what must not matter."
            )

    def protect_learning(self, n_steps: int | None, last_epoch: int) -> None:
        """Plan the precautions of `lr="auto"`. Without `n_steps`, the rate is left to a scheduler."""
        is_revision = self.processes.agree(self.prior.does_task)
        if n_steps is not None:
            self.pace = Pace(n_steps, peak_for(self.network.eager, bool(self.drawable_kinds), is_revision))
        revises_backgrounds = is_revision and "masks" in self.drawable_kinds and self.sampler.refiller.marks_backgrounds
        if self.processes.agree(revises_backgrounds):
            self.retreat = Retreat(self.network, self.rows, last_epoch)

    def end_first_epoch(self) -> np.ndarray | None:
        """The fingerprints of the rows that all processes trained on. After later epochs it gives None."""
        own, self.first_epoch = self.first_epoch, None
        if not own:
            return None
        seen = np.concatenate(self.processes.gather(np.concatenate(own)))
        return distinctive(seen, is_table=self.network.traits.modality.kind == "table")


def _augmented_in_training(network: Network, steps: list[Augment], batch: Batch) -> Batch:
    return augmented(batch, steps, network.traits.modality) if network.eager.training else batch
