"""Each model's scores, which are always those of the test rows as they are now."""

from functools import cached_property

import numpy as np
import pandas as pd

from ..data.split import Split
from ..estimators.with_terms import XILEstimator
from ..evaluation.proof import comparison
from ..experiments.data import marked
from ..experiments.proving import main_score, proof_rows
from ..files.keys import key_of
from ..interaction import Marking
from .models import Advance, Models
from .revisions import Revision

_SHOWN = "accuracy", "r2", "reliance", "counterfactual_accuracy", "counterfactual_r2"


class Scores:
    """What was stored with a model stays as it is. Scores that were taken later are kept in memory."""

    def __init__(self, models: Models, test: Split, marking: Marking, test_marking: Marking, most_rows: int) -> None:
        self.models, self.test, self.most_rows = models, test, most_rows
        self.marking, self.test_marking = marking, test_marking
        self.later: dict[int, Revision] = {}
        self.have_changed = False  # the test rows, since a model was scored

    def of(self, number: int) -> Revision:
        """It has no scores while they are out of date."""
        stored = self.models.revisions.index.revisions[number]
        if number in self.later or stored.test_fingerprint == self._fingerprint:
            return self.later.get(number, stored)
        return Revision(parent=stored.parent, annotations=stored.annotations, summary="It is not scored yet.")

    def of_first(self, net: XILEstimator) -> Revision:
        return Revision(test_fingerprint=self._fingerprint, after={net.task.main_score: main_score(net, self.test)})

    def of_revision(self, before: XILEstimator, after: XILEstimator) -> Revision:
        train, test = marked(self.models.train, self.marking), marked(self.test, self.test_marking)
        held_out = proof_rows(train, test, after.spread)
        evidence = [held_out.evidence(net, self.most_rows) for net in (before, after)]
        table = comparison(*evidence, doubt=held_out.doubt)
        return Revision(
            test_fingerprint=self._fingerprint,
            measured_on=f"{evidence[1].is_tested.sum()} test rows",
            **table.filter(_SHOWN, axis=0)[["before", "after"]].to_dict(),
            **table.attrs,
        )

    def catch_up(self, advance: Advance) -> None:
        """Score all models whose scores are out of date, the current one first."""
        index = self.models.revisions.index
        for number in sorted(range(len(index.revisions)), key=lambda number: number != index.current):
            stored = index.revisions[number]
            if not self.of(number).after:
                # One that does not say which rows it was scored on shows that by its accuracy.
                if not stored.test_fingerprint and self._accuracy(number) == round(stored.after["accuracy"], 6):
                    self.later[number] = stored
                else:
                    self.take_again(number)
                    self.have_changed = True
            advance(1 / len(index.revisions))

    def take_again(self, number: int) -> None:
        stored, net = self.models.revisions.index.revisions[number], self.models.get(number)
        found = self.of_first(net) if stored.parent is None else self.of_revision(self.models.get(stored.parent), net)
        self.later[number] = found.model_copy(update={"parent": stored.parent, "annotations": stored.annotations})

    def _accuracy(self, number: int) -> float:
        return round(main_score(self.models.get(number), self.test), 6)

    @cached_property
    def _fingerprint(self) -> str:
        """The key of a table's row may be its id alone."""
        X = self.test.X
        keys = pd.util.hash_pandas_object(X) if isinstance(X, pd.DataFrame) else self.test_marking.row_format.keys()
        labels = np.asarray(self.test.y).tolist()
        return key_of("".join(sorted(f"{key}{label}" for key, label in zip(keys, labels, strict=True))).encode())
