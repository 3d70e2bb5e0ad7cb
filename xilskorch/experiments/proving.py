"""Evidence from a spec's test rows, which get their marks from the training rows' if they have too few."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.reading import as_rows
from ..data.split import Split
from ..data.text_masks import Spans, Words
from ..evaluation.context import examining
from ..evaluation.proof import FEWEST_ROWS, Evidence, gather
from ..refills.spreading import Spreader


class ProofRows(NamedTuple):
    rows: Split
    doubt: str = ""  # why they lack marks, as a sentence after a space

    def evidence(self, net: Any, most_refilled: int) -> Evidence:
        has_marks = len(self.rows.marked) > 0
        with examining(net, self.rows.with_masks if has_marks else self.rows.X, self.rows.y) as context:
            return gather(context, most_rows=most_refilled)


def main_score(net: Any, rows: Split) -> float:
    """Accuracy or R². Of several labels it is the mean accuracy, as in a proof, and not that of getting all right."""
    if rows.task == "multi_label":
        return float(np.mean(net.predict(rows.X) == np.asarray(rows.y)))
    return net.score(rows.X, rows.y)


def proof_rows(train: Split, test: Split, spread: Any) -> ProofRows:
    """`spread` is the estimator's parameter. Marks are spread for the proof even if they were not for the fit."""
    if not len(train.marked):
        return ProofRows(test)
    kind = "reward_masks" if train.masks is None else "masks"
    if not train.modality.is_grid:
        if len(test.marked) >= min(FEWEST_ROWS, len(test)):
            return ProofRows(test)
        marks: Any = _marked_words(train, kind) if train.modality.kind == "text" else _marked_columns(train, kind)
        return ProofRows(replace(test, **{kind: marks}))
    source, target = (as_rows(part.with_masks) for part in (train, test))
    if not len(source.marked_by_hand(kind)) or len(target.marked_by_hand(kind)) >= min(FEWEST_ROWS, len(test)):
        return ProofRows(test)
    spreader = Spreader(source, kind, spread or "auto", train.modality)
    if not spreader.report.is_reliable:
        return ProofRows(test, " The marks do not show where the thing is in other rows. Mark more of them.")
    marks = spreader.masks_for(target)
    return ProofRows(replace(test, **{kind: marks}))


def _marked_words(train: Split, kind: str) -> Any:
    marks = getattr(train, kind)
    if not isinstance(marks, Spans):
        return marks
    phrases = {
        text[start:end] for text, spans in zip(train.X, marks.entries, strict=True) for start, end in spans or ()
    }
    return Words(sorted(phrase for phrase in phrases if phrase.strip()))


def _marked_columns(train: Split, kind: str) -> Any:
    return np.asarray(getattr(train[train.marked], kind)).any(0, keepdims=True)
