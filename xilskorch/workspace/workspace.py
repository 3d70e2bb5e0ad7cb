"""Opening a spec with the models that it has so far, and adding to them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from .._utils.pausing import pausing_between_layers
from ..data.split import Split
from ..experiments.build import build_net, importing_from, spec_errors_at
from ..experiments.data import Data, notes_on_strays, require_test_rows
from ..experiments.spec import Run, Spec
from ..experiments.table_defaults import is_tuned
from ..files.holdout import KnownTestRows
from ..interaction import FeedbackLoop, Marking
from .models import Advance, Models
from .revisions import Revisions
from .scores import Scores
from .settings import settings_of, weights_stamp

_RUN = "annotate"


class Workspace:
    """It uses a spec's own `data`, `model` and `train`, and its first seed. Bad settings fail when it is made.

    Attributes
    ----------
    changes : list of str
        What has changed since the stored models were trained, in sentences. If they no longer fit the rows at all,
        there is no current model.
    """

    def __init__(self, spec: Spec, path: Path, revisions: Revisions) -> None:
        self.spec, self.path, self.seed = spec.model_copy(update={"runs": {_RUN: Run()}}), path, spec.seeds[0]
        self.data, self.revisions, self.changes = Data(self.spec), revisions, list[str]()
        with importing_from(path.resolve().parent):
            if not (self.has_model and self._goes_on()):
                revisions.forget()
                self._take(*self.data.splits(_RUN, self.seed))
        self.loop = FeedbackLoop(
            self.models.untrained,
            self.train.with_masks,
            self.train.y,
            feedback=self.data.feedback,
            random_state=self.seed,
        )
        self.loop.masks_hold_for = self.train.only_for
        self.marking = self.loop.marking
        self.marking.names = self.train.names
        self.test_marking = Marking(self.data.feedback, self.test.X, self.test.names)
        self.scores = Scores(self.models, self.test, self.marking, self.test_marking, self.spec.evaluate.rows)

    @classmethod
    def open(cls, spec: Spec, path: Path, folder: Path) -> Self:
        spec.refuse_weights_in(folder)
        return cls(spec, path, Revisions(folder, settings_of(spec)))

    def reopened(self, anew: bool = False) -> Self:
        """With the files as they are now, and if `anew`, without the models so far."""
        index = self.revisions.index
        if anew:
            self.revisions.forget()
        try:
            return type(self)(self.spec, self.path, self.revisions)
        except Exception:
            self.revisions.index = index
            raise

    @property
    def has_model(self) -> bool:
        return bool(self.revisions.index.revisions)

    def strays(self) -> Iterator[str]:
        return notes_on_strays(self.data.feedback, [self.marking, self.test_marking])

    def train_first(self, advance: Advance) -> None:
        """A model with `weights` is taken as it is."""
        if weights_stamp(self.spec) is None:
            net = self.models.train_plainly(advance, is_tuned(self.spec.settings(_RUN), self.train))
        else:
            net = self.models.untrained
        index = self.revisions.index
        index.classes = _classes_of(self.train)
        if self.train.preprocessing is not None:
            index.test_keys, index.test_names = self.test_marking.row_format.keys(), [*self.test.names]
            index.test_labels = [*self.test.written]
        self.models.add(net, self.scores.of_first(net))
        self.changes = []

    def revise(self, epochs: int, advance: Advance) -> None:
        parent, annotations = self.revisions.index.current, len(self.data.feedback)
        self.loop.net = before = self.models.get()
        with pausing_between_layers():
            after = self.loop.revise(max_epochs=epochs, callbacks=self.models.callbacks(epochs, advance)).net
        self.loop.earlier.clear()
        revision = self.scores.of_revision(before, after)
        self.models.add(after, revision.model_copy(update={"parent": parent, "annotations": annotations}))
        self.loop.net = self.models.get()  # without the optimizer's state

    def _take(self, train: Split, test: Split) -> None:
        require_test_rows(test)
        if train.preprocessing is None:  # bundled masks would leave nothing to mark, so they serve the scores only
            train = replace(train, masks=None, reward_masks=None)
        self.train, self.test = train, test
        fresh = build_net(self.spec, _RUN, self.seed, train)
        with spec_errors_at("model"):
            self.models = Models(fresh, train, self.revisions)

    def _goes_on(self) -> bool:
        """Whether the stored models still work. They keep their test rows and their preprocessing."""
        index, keys = self.revisions.index, self.revisions.changed_keys
        if keys:
            self.changes.append(f"The spec's {', '.join(keys)} changed since the first model was trained.")
        is_bundled = index.test_keys is None  # then the settings decide which rows are for the test
        if any(key.startswith(("model.", "data.", "seed") if is_bundled else "model.") for key in keys):
            return False
        known = None if index.test_keys is None else KnownTestRows(index.test_keys, index.test_names, index.test_labels)
        try:
            train, test = self.data.splits(_RUN, self.seed, known, self.revisions.path(0))
            if _classes_of(train) != index.classes:
                raise ValueError(f"They know the classes {', '.join(index.classes[:20])}.")
            if not len(test):
                raise ValueError("None of their test rows is left.")
            self._take(train, test)
            self.models.get()
        except ValueError as error:
            self.changes.append(f"The models so far cannot be used. {error}")
            return False
        self.changes += self._changes_in_the_files()
        return True

    def _changes_in_the_files(self) -> Iterator[str]:
        n_known = len(self.revisions.index.test_keys or ())
        if 2 * len(self.test) < n_known:
            yield f"Only {len(self.test)} of the models' {n_known} test rows are left as they were."
        if self.train.modality.kind == "table":
            with suppress(ValueError):  # the file can be read as the models read it, but not afresh
                now, used = (part.X.attrs["sources"].values() for part in (self.data.splits(_RUN, 0)[0], self.train))
                for columns, change in (({*now} - {*used}, "do not use"), ({*used} - {*now}, "still use")):
                    if columns:
                        yield f"The models so far {change} the column {', '.join(map(repr, sorted(columns)))}."


def _classes_of(train: Split) -> list[str]:
    if train.task == "classification":
        return [*map(str, np.unique(train.y))]
    return [f"({train.task})", *getattr(train.y, "columns", ())]
