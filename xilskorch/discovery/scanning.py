"""From a model and its rows to suspects."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from .._utils.randomness import seeded
from ..data.pairs import TextPair
from ..data.task import TASKS
from ..data.task.deciding import task_shown_by
from ..evaluation.context import EvaluationContext
from .candidates import Candidate
from .columns import search_columns
from .effects import Effects
from .grids.canvas import MOST_POSITIONS
from .grids.searching import search_grids
from .phrases import search_phrases
from .pictures import as_html
from .questions import Question, questions_of
from .reading import frame_of, keys_of, looking_at, read_like, texts_of, with_features, word_vectors
from .sample import Sample, TooFewRows
from .sides import search_sides
from .suspects import Suspect, Suspects

_MOST_TEXTS, _MOST_TABLE_ROWS, _MOST_GRIDS, _MOST_GRID_POSITIONS = 20_000, 6000, 4000, 2**22
Tell = Callable[[str], None]


def scan(net: Any, X: Any, y: Any = None, masks: Any = None, *, random_state: int = 0) -> Suspects:
    """Find what gives the label away, and whether the model follows it. It needs no masks.

    Parameters
    ----------
    net : estimator, nn.Module or None
        As in `audit`: anything with `predict_proba` will do. With None, the data alone is scanned.
    X : any X of `XILClassifier`, with N rows
        Usually the training rows.
    y : array of shape (N,) or (N, K), default=None
        The labels or numbers. Each column is scanned by itself. They may be left out if X is a Dataset that has them.
    masks : array, dict or rule, default=None
        What is already marked. Marked columns and regions are passed over, so that what they hide comes up: a
        column's proxies, or a second thing that roams.
    random_state : int, default=0

    Returns
    -------
    suspects : Suspects
        A sequence of `Suspect`, the strongest first.

    Examples
    --------
    >>> from xilskorch.datasets import load_decoy_digits
    >>> train, test = load_decoy_digits()
    >>> suspect = scan(None, train.X, train.y)[0]
    >>> suspect.name, suspect.association
    ('patches along the edges', 1.0)
    """
    with progress_line() as tell:
        return Scan(net, X, y, masks, random_state, tell=tell).suspects(net, tell)


class Scan:
    """The search of the data, which is done once and then serves any model.

    For rows from files, `order` has each one's place there, and `cells` a table's cells as they were written.
    """

    def __init__(
        self,
        net: Any,
        X: Any,
        y: Any,
        masks: Any = None,
        seed: int = 0,
        order: np.ndarray | None = None,
        cells: pd.DataFrame | None = None,
        tell: Tell = lambda stage: None,
    ) -> None:
        self.X, self.y, self.seed = with_features(net, X), y, seed
        self.cells = frame_of(X) if cells is None else cells
        with looking_at(net, self.X, y, masks) as context, seeded(seed), torch.inference_mode(False), torch.no_grad():
            self.rows, self.modality = context.rows, context.network.traits.modality
            self.read = partial(read_like, net)
            task = (
                context.task if net is not None else TASKS[task_shown_by(context.labels, None)](self.rows.label_columns)
            )
            self.written = np.array(task.written(context.labels), object)
            self.samples: dict[Any, tuple[Question, Sample]] = {}  # by the column of y, or under None
            self.candidates: list[Candidate] = []
            for question, sample in self._sampled(questions_of(self.rows, task)):
                self.samples[question.label] = question, sample
                found = self._search(context, sample, order, tell)
                self.candidates += (
                    found if question.label is None else [_of_label(one, question.label) for one in found]
                )

    def suspects(self, net: Any, tell: Tell = lambda stage: None) -> Suspects:
        effects: list[Any] = [None] * len(self.candidates)
        if net is not None and self.candidates:
            with looking_at(net, self.X, self.y) as context:
                rng = np.random.default_rng(self.seed)
                measures = {label: Effects(context, *asked, rng) for label, asked in self.samples.items()}
                for number, candidate in enumerate(self.candidates):
                    tell(f"the model's answers, {number + 1} of {len(effects)}")
                    effects[number] = measures[candidate.label].of(candidate)
        found = [Suspect(*pair, self.rows, self.read) for pair in zip(self.candidates, effects, strict=True)]
        return Suspects(found, self.as_html)

    def as_html(self, suspects: Sequence[Suspect]) -> str:
        return as_html(suspects, self.rows, self.written, self.modality, self.cells)

    def _sampled(self, questions: list[Question]) -> list[tuple[Question, Sample]]:
        """A label that too few rows have is passed over, if there are others."""
        sampled, refusal = [], None
        for question in questions:
            try:
                sampled.append((question, self._sample(question.classes)))
            except TooFewRows as error:
                refusal = error
        if refusal and not sampled:
            raise refusal
        return sampled

    def _sample(self, y: np.ndarray) -> Sample:
        rng = np.random.default_rng(self.seed)
        if self.modality.kind == "table":
            return Sample.of(y, _MOST_TABLE_ROWS, rng)
        if self.modality.kind == "volume":
            raise ValueError(
                f"A scan takes images, series, tables and texts, but not rows of shape {self.rows.shape[1:]}."
            )
        most = _MOST_TEXTS
        if self.modality.is_grid:
            n_positions = math.prod(self.modality.to_channels_first(self.rows.batch([0]).x).shape[2:])
            most = min(_MOST_GRID_POSITIONS // min(n_positions, MOST_POSITIONS), _MOST_GRIDS)
        sample = Sample.of(y, most, rng)
        return sample.without_copies(keys_of(self.rows.subset(sample.positions)))

    def _search(
        self, context: EvaluationContext, sample: Sample, order: np.ndarray | None, tell: Tell
    ) -> list[Candidate]:
        positions = sample.positions
        rows = self.rows.subset(positions)
        if self.modality.is_grid:
            return search_grids(rows, sample, self.modality, tell)
        if self.modality.kind == "text":
            tell("words")
            texts, are_ids = texts_of(rows, context.network)
            pairs = [text for text in texts if isinstance(text, TextPair)]
            sides = search_sides(pairs, sample) if len(pairs) == len(texts) else ()
            return [*search_phrases(texts, sample, word_vectors(context), are_ids), *sides]
        tell("columns")
        table = frame_of(self.X)
        is_as_read = table is not None and table.shape == self.rows.shape
        is_missing = table.iloc[positions].isna().to_numpy() if table is not None and is_as_read else None
        sources = table.attrs.get("sources", {}) if table is not None else {}
        return search_columns(rows, sample, sources, is_missing, positions if order is None else order[positions])


def _of_label(candidate: Candidate, label: Any) -> Candidate:
    return replace(candidate, name=f"{candidate.name}, for {label}", label=label)


@contextmanager
def progress_line() -> Iterator[Tell]:
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    with tqdm(bar_format="Scanning {desc} {elapsed}", leave=False, disable=not is_watched) as bar:
        yield bar.set_description_str
