"""How much a model's answers follow a suspect, measured by changing it in held-out rows."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data.batch import Batch
from ..data.masks import Rule
from ..data.pairs import TextPair
from ..data.reading import as_rows
from ..data.rows import Rows
from ..data.texts import Texts
from ..evaluation.context import EvaluationContext
from .candidates import Candidate
from .questions import Question
from .sample import Sample

_MOST_ROWS, _FEWEST_ROWS, _ROWS_WITH_WORDS = 192, 32, 32


class Effects:
    """An effect is the probability that moves to the class that the changed part suggests, from 0 to 1.

    Merely hiding a part of the subject also changes answers, but not in that direction.
    """

    def __init__(
        self, context: EvaluationContext, question: Question, sample: Sample, rng: np.random.Generator
    ) -> None:
        self.context, self.sample, self.rng = context, sample, rng
        self.chances, self.outputs = question.chances, question.columns_of(sample.labels, context)
        self.places = sample.held_out[
            : np.clip(len(context.rows) // 6, max(_FEWEST_ROWS, 2 * sample.n_classes), _MOST_ROWS)
        ]
        classes = sample.classes[self.places]
        self.donors = np.array([rng.choice(np.flatnonzero(classes != own)) for own in classes])

    def of(self, candidate: Candidate) -> float:
        if candidate.favoured is not None:
            return self._of_words(candidate, candidate.favoured)
        if candidate.side is not None:
            return self._of_side(candidate.side)
        if candidate.masks_of is None and candidate.change is None:  # the model cannot see it
            return 0.0
        trial, donors = self._trial, iter(self.donors)
        if candidate.masks_of is not None:
            trial = self._with_masks(trial, candidate)
        refiller = trial.network.refiller(trial.rows, self.rng)
        refiller.pick_donors = lambda candidates, count: np.fromiter(donors, int, count)
        rows = iter(range(len(self.places)))

        def exchanged(batch: Batch) -> Batch:
            if candidate.change is None:
                return refiller.refill(batch, "swap")
            own, theirs = np.fromiter(rows, int, len(batch)), np.fromiter(donors, int, len(batch))
            x = candidate.change(batch.x.cpu(), trial.rows.batch(theirs).x, self.places[own], self.places[theirs])
            return replace(batch, x=x.to(batch.x))

        everyone = np.arange(len(self.places))
        gains = self._gains(trial.probabilities(everyone, exchanged))
        is_given = np.isin(self.donors, refiller.annotated) if candidate.masks_of else np.ones(len(everyone), bool)
        return max(float(gains[is_given].mean()), 0.0) if is_given.any() else 0.0

    @cached_property
    def _trial(self) -> EvaluationContext:
        return self._on(self.places)

    def _gains(self, answers: np.ndarray) -> np.ndarray:
        """For each tested row, how much more these answers give to its donor's class than its own answers do."""
        shifts = self.chances(answers) - self.chances(self._trial.answers)
        return shifts[np.arange(len(shifts)), self.outputs[self.sample.classes[self.places][self.donors]]]

    def _of_side(self, side: int) -> float:
        source: Any = self._trial.rows.source
        exchanged = []
        for own, donor in zip(source.strings, self.donors, strict=True):
            texts = [*own.texts]
            texts[side] = source.strings[donor].texts[side]
            exchanged.append(TextPair(*texts))
        trial = replace(self._trial, rows=as_rows(exchanged, tokenizer=self._trial.rows.tokenizer))
        return max(float(self._gains(trial.answers).mean()), 0.0)

    def _of_words(self, candidate: Candidate, favoured: np.ndarray) -> float:
        """They are left out of texts that have them, and put into texts of other classes. The larger shift counts."""
        held_out, has_it = self.sample.held_out, favoured >= 0
        count = np.clip(len(self.context.rows) // 50, 8, _ROWS_WITH_WORDS)
        having = held_out[has_it[held_out]][:count]
        lacking = held_out[~has_it[held_out] & ~np.isin(self.sample.classes[held_out], favoured[having])][:count]
        trial = self._with_masks(self._on(np.concatenate([having, lacking])), candidate)
        refiller, outputs = trial.network.refiller(trial.rows, self.rng), self.outputs[favoured[having]]
        if not len(refiller.annotated):  # they lie past what the model reads
            return 0.0
        first, others = np.split(np.arange(len(trial.rows)), [len(having)])
        as_they_are = self.chances(trial.answers)
        without = self.chances(trial.probabilities(first, lambda batch: refiller.refill(batch, "neutral")))
        shifts = [(as_they_are[first] - without)[first, outputs]]
        if len(others):
            lenders: list[int] = []

            def lent(batch: Batch) -> Batch:
                changed = refiller.lend(batch)
                lenders.extend(refiller.last_donors)
                return changed

            gains = self.chances(trial.probabilities(others, lent)) - as_they_are[others]
            shifts.append(gains[np.arange(len(others)), outputs[np.minimum(lenders, len(outputs) - 1)]])
        return max(0.0, *(float(shift.mean()) for shift in shifts))

    def _on(self, places: np.ndarray) -> EvaluationContext:
        """Some rows of the sample by themselves, without any masks that they came with."""
        rows = self.context.rows.subset(self.sample.positions[places])
        if isinstance(rows.source, Texts):
            X: Any = [rows.source.strings[row] for row in rows.index]
        else:
            X = replace(rows.batch(np.arange(len(rows))), masks=None, reward_masks=None)
        return replace(self.context, rows=as_rows(X, tokenizer=rows.tokenizer), verbose=False)

    def _with_masks(self, trial: EvaluationContext, candidate: Candidate) -> EvaluationContext:
        rows = trial.rows
        masks = (candidate.tested_masks_of or candidate.masks_of)(rows)  # type: ignore[misc]
        if isinstance(masks, Rule):
            with warnings.catch_warnings(action="ignore"):  # of words past the truncation
                masks = masks.resolve(rows.source, rows.tokenizer, must_match=False)
        return replace(trial, rows=Rows(rows.source, {"masks": masks}, rows.key))
